"""Simulated data whose faults are known. Each scenario takes a generator and a number of rows."""

from functools import partial

import numpy as np

import basisfit as bf


def wave(x):
    return np.sin(2 * np.pi * x)


def gaussian(rng, x):
    return rng.normal(size=len(x))


def flat(rng, x):
    return rng.uniform(-1.7, 1.7, len(x))


def skewed(rng, x):
    return (rng.gamma(6, size=len(x)) - 6) / 6**0.5


def ar1(rng, x, rho=0.7):
    noise = rng.normal(size=len(x))
    for row in range(1, len(x)):
        noise[row] = rho * noise[row - 1] + (1 - rho**2) ** 0.5 * noise[row]
    return noise


def fan(rng, x):
    return gaussian(rng, x) * (0.3 + 1.7 * x)


def burst(rng, x):
    return gaussian(rng, x) * np.where(np.abs(x - 0.5) < 0.17, 2, 0.2)


def spoiled(rng, x, noise=gaussian, signs=(-1, 1)):
    values, count = noise(rng, x), max(len(x) // 20, 1)
    values[rng.choice(len(x), count, replace=False)] = rng.choice(signs, count) * rng.uniform(
        8, 20, count
    )
    return values


def two_branches(rng, x):
    return (rng.choice([-0.5, 0.5], len(x)) + 0.05 * gaussian(rng, x)) / 0.2


def one_input(
    rng,
    n,
    term="spline(x)",
    curve=wave,
    noise=gaussian,
    layout="sorted",
    remedy="constant",
    **options,
):
    """y = curve(x) + 0.2 · noise, which is drawn in the order of x."""
    x = np.linspace(0, 1, n) if layout in ("even", "even, shuffled") else np.sort(rng.random(n))
    if layout == "tied":
        x = np.round(x * 11) / 11
    y = curve(x) + 0.2 * noise(rng, x)
    order = rng.permutation(n) if "shuffled" in layout else np.arange(n)
    return bf.fit(f"y ~ {term}", {"x": x[order], "y": y[order]}, noise=remedy, **options)


def several_inputs(rng, n, extra=lambda data: 0, noise=gaussian, along="b"):
    data = {"a": rng.random(n), "b": rng.random(n), "c": rng.normal(size=n)}
    data["g"] = rng.choice(["p", "q", "r"], n)
    mean = wave(data["a"]) + data["b"] + 0.5 * data["c"] + (data["g"] == "q") + extra(data)
    level = data["g"] == "r" if along == "g" else data[along]
    return bf.fit("y ~ spline(a) + b + c + g", {**data, "y": mean + 0.2 * noise(rng, level)})


def rounded(rng, n, step=0.5):
    x = rng.random(n)
    return bf.fit("y ~ x", {"x": x, "y": step * np.round((2 * x + 0.2 * gaussian(rng, x)) / step)})


def weighted(rng, n):
    x = rng.random(n)
    weights = np.exp(4 * x + rng.normal(size=n))
    y = wave(x) + gaussian(rng, x) / np.sqrt(weights)
    return bf.fit("y ~ spline(x)", {"x": x, "y": y}, weights=weights)


def counted(rng, n):
    x = rng.random(n)
    data = {"x": x, "y": wave(x) + 0.2 * gaussian(rng, x)}
    return bf.fit("y ~ spline(x)", data, counts=rng.integers(1, 6, n))


def tabulated(rng, n):
    x = rng.integers(0, 8, 10 * n)
    pairs, counts = np.unique([x, np.round(x + 2 * gaussian(rng, x))], axis=1, return_counts=True)
    return bf.fit("y ~ x", {"x": pairs[0], "y": pairs[1]}, counts=counts)


def lasso(rng, n, width=30):
    x = rng.normal(size=(n, width))
    y = x[:, :3] @ [2, -1, 1] + rng.normal(size=n)
    return bf.fit(bf.Linear(), x, y, penalty=bf.Lasso(0.6 * n))


def outputs(rng, n, count=12, noise=gaussian):
    x = np.sort(rng.random(n))
    y = x[:, None] * np.arange(count) + rng.normal(size=(n, count))
    y[:, 7] = x + noise(rng, x)
    return bf.fit(bf.Linear(), x, y)


def seasonal(rng, n, term="t + fourier(t, period=12, harmonics=2)", noise=gaussian):
    t = np.arange(float(n))
    y = t / n + wave(t / 12) + 0.4 * wave(t / 6) + 0.2 * noise(rng, t)
    return bf.fit(f"y ~ {term}", {"t": t, "y": y})


def inverse_problem(rng, n):
    t = rng.random(n)
    x = t + 0.3 * wave(t) + rng.uniform(-0.1, 0.1, n)
    return bf.fit("t ~ spline(x)", {"x": x, "t": t})


def panel(
    rng, n, terms="t + treated", level=1.0, slope=0.0, rho=0.0, length=6, order=None, **options
):
    """Subjects measured at ``length`` times, each with its own level, slope and series of noise."""
    count = n // length
    subject, t = np.repeat(np.arange(count), length), np.tile(np.arange(float(length)), count)
    noise = np.concatenate([ar1(rng, t[:length], rho) for _ in range(count)])
    levels, slopes = rng.normal(size=(2, count))[:, subject]
    y = 0.5 * t + subject % 2 + level * levels + slope * slopes * t + noise
    data = {"t": t, "treated": np.where(subject % 2, "yes", "no"), "y": y}
    data["subject"] = np.char.add("s", subject.astype(str))
    rows = {"shuffled": rng.permutation(len(t)), "by time": np.argsort(t, kind="stable")}
    data = {name: column[rows.get(order, slice(None))] for name, column in data.items()}
    return bf.fit(f"y ~ {terms}", data, **options)


def idle_columns(rng, n, noise=gaussian):
    """Beside columns that the formula leaves out, and that say nothing of the target."""
    t = np.arange(n)
    data = {"t": t, "y": t / n + noise(rng, t), "month": t // 30, "weekday": t % 7}
    return bf.fit("y ~ t", data | {"site": rng.choice(list("abcdefgh"), n)})


def devices(rng, n, curve=lambda x: x):
    x, device = rng.random(8 * n), np.repeat(np.arange(8), n)
    y = (1 + device) * (curve(x) + 0.1 * gaussian(rng, x))
    return bf.fit("y ~ x", {"x": x, "y": y, "device": device}, by="device")


def stated(rng, n, model="y ~ spline(x)", curve=wave, noise=gaussian, **options):
    """With a known uncertainty for each row."""
    x, u = rng.random(n), 0.1 * np.exp(rng.uniform(-1, 1, n))
    return bf.fit(model, {"x": x, "u": u, "y": curve(x) + u * noise(rng, x)}, sigma="u", **options)


def decay(rng, n, floor=0.0):
    x = np.sort(rng.random(n))
    y = floor + 2 * np.exp(-x / 0.3) + 0.03 * gaussian(rng, x)
    return bf.fit("y = a*exp(-x/tau)", {"x": x, "y": y}, start={"tau": 1})


def events(rng, n, rate=lambda x: 20 + 15 * wave(5 * x)):
    x = rng.random(n)
    return bf.fit("y ~ spline(x)", {"x": x, "y": rng.poisson(rate(x))})


def growth(rng, n, term="spline(x)"):
    x = rng.random(n)
    return bf.fit(f"y ~ {term}", {"x": x, "y": np.exp(1 + 3 * x + 0.3 * gaussian(rng, x))})


def spike(x):
    return wave(x) + 2 * np.exp(-(((x - 0.43) / 0.012) ** 2) / 2)


def parabola(x):
    return 6 * (x - 0.4) ** 2


def ripples(x):
    return wave(3 * x)


line = partial(one_input, term="x", curve=lambda x: 2 * x)
missed = partial(one_input, term="x", curve=parabola)

CLEAN = {
    "line": line,
    "spline, sorted": one_input,
    "spline, shuffled": partial(one_input, layout="shuffled"),
    "sharp peak": partial(one_input, curve=lambda x: 2 * np.exp(-200 * (x - 0.5) ** 2)),
    "polynomial": partial(one_input, term="poly(x, 7)", layout="even"),
    "tied x": partial(one_input, layout="tied"),
    "uniform noise": partial(one_input, noise=flat),
    "skewed noise": partial(one_input, noise=skewed),
    "rounded": rounded,
    "several inputs": several_inputs,
    "weights": weighted,
    "counts": counted,
    "frequency table": tabulated,
    "lasso": lasso,
    "twelve outputs": outputs,
    "seasonal": seasonal,
}

RANDOM, SERIES = "t + treated + random(subject)", "ar1(t, within=subject)"
CLEAN_IN_GROUPS = {
    "random": partial(panel, terms=RANDOM),
    "random, pairs": partial(panel, terms=RANDOM, length=2),
    "random, long": partial(panel, terms=RANDOM, length=20, level=3),
    "random, shuffled": partial(panel, terms=RANDOM, order="shuffled", level=0.4),
    "random slopes": partial(panel, terms=f"{RANDOM} + random(subject, t)", slope=0.5),
    "fixed levels": partial(panel, terms="t + subject"),
    "ar1 within": partial(panel, level=0, rho=0.7, noise=SERIES),
    "ar1 within, by time": partial(panel, level=0, rho=0.7, noise=SERIES, order="by time"),
    "random and ar1": partial(panel, terms=RANDOM, rho=0.6, length=10, noise=SERIES),
    "idle columns": idle_columns,
    "by": devices,
}
CLEAN_IN_THE_LABORATORY = {
    "sigma": stated,
    "equation": decay,
    "increasing": partial(one_input, term="spline(x, shape='increasing')", curve=lambda x: x**4),
    "through": partial(line, through=[{"x": 0, "y": 0}]),
    "bounds": partial(line, bounds={"x": (None, 2)}),
}

FAULTY = {
    "missed peak": (
        partial(one_input, term="spline(x, size=12)", curve=spike, layout="even"),
        "basis-too-small",
    ),
    "counts": (events, "uneven-noise"),
    "growth": (growth, "uneven-noise"),
    "subjects left out": (panel, "clustered"),
    "subjects left out, shuffled": (partial(panel, order="shuffled"), "clustered"),
    "slopes left out": (partial(panel, terms=RANDOM, slope=0.5), "clustered"),
    "ar1 in subjects": (partial(panel, terms=RANDOM, rho=0.6, length=15), "autocorrelated"),
    "ar1, idle columns": (partial(idle_columns, noise=ar1), "autocorrelated"),
    "by, a curve": (partial(devices, curve=parabola), "basis-too-small"),
    "sigma, wild rows": (partial(stated, noise=spoiled), "outliers"),
    "sigma, a curve": (partial(stated, model="y ~ x"), "basis-too-small"),
    "equation, no floor": (partial(decay, floor=0.4), "basis-too-small"),
    "wrong point": (partial(line, through=[{"x": 0, "y": 1}]), "basis-too-small"),
    "wrong shape": (partial(one_input, term="spline(x, shape='convex')"), "basis-too-small"),
    "two branches": (partial(one_input, noise=two_branches), "multimodal"),
    "inverse problem": (inverse_problem, "multimodal"),
    "branches, several inputs": (partial(several_inputs, noise=two_branches), "multimodal"),
    "fan": (partial(one_input, noise=fan), "uneven-noise"),
    "burst": (partial(one_input, noise=burst), "uneven-noise"),
    "noisy category": (partial(several_inputs, noise=fan, along="g"), "uneven-noise"),
    "one of twelve outputs": (partial(outputs, noise=fan), "uneven-noise"),
    "ar1, line": (partial(line, noise=ar1), "autocorrelated"),
    "ar1, chased": (partial(one_input, noise=ar1, layout="even"), "autocorrelated"),
    "ar1, shuffled": (partial(line, noise=ar1, layout="even, shuffled"), "autocorrelated"),
    "ar1, several inputs": (partial(several_inputs, noise=ar1), "autocorrelated"),
    "ar1, seasonal": (partial(seasonal, noise=ar1), "autocorrelated"),
    "5% wild": (partial(one_input, noise=spoiled), "outliers"),
    "5% wild, one side": (partial(line, noise=partial(spoiled, signs=[1])), "outliers"),
    "line through a parabola": (missed, "basis-too-small"),
    "small spline": (
        partial(one_input, term="spline(x, size=5)", curve=ripples),
        "basis-too-small",
    ),
    "step": (
        partial(one_input, term="poly(x, 3)", curve=lambda x: 3.0 * (x > 0.4)),
        "basis-too-small",
    ),
    "curve in one of several": (
        partial(several_inputs, extra=lambda data: parabola(data["b"])),
        "basis-too-small",
    ),
    "interaction": (
        partial(several_inputs, extra=lambda data: data["b"] * data["c"]),
        "basis-too-small",
    ),
    "few harmonics": (
        partial(seasonal, term="t + fourier(t, period=12, harmonics=1)"),
        "basis-too-small",
    ),
    "no season": (partial(seasonal, term="t"), "basis-too-small"),
    "curve and fan": (partial(missed, noise=fan), "basis-too-small", "uneven-noise"),
    "curve and wild rows": (partial(missed, noise=spoiled), "basis-too-small", "outliers"),
    "curve and ar1": (partial(missed, noise=ar1), "basis-too-small", "autocorrelated"),
    "fan and wild rows": (
        partial(one_input, noise=partial(spoiled, noise=fan)),
        "uneven-noise",
        "outliers",
    ),
    "ar1 and wild rows": (
        partial(line, noise=partial(spoiled, noise=ar1)),
        "autocorrelated",
        "outliers",
    ),
}
