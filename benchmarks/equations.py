"""Equations beside scipy's curve_fit: speed, memory, digits, coverage, and the optimum found.

python benchmarks/equations.py [speed] [memory] [nist] [coverage] [optima] [--scale 0.1]
"""

import argparse
import json
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import curve_fit
from scipy.stats import t as student

import basisfit as bf
from basisfit.formula.arithmetic import parse_expression

NIST = Path(__file__).resolve().parents[2] / "shared" / "data" / "nist-nonlinear"
TWO_DECAYS = "y = a*exp(-t/fast) + b*exp(-t/slow) + c"
START = {"a": 1, "fast": 1, "b": 1, "slow": 8, "c": 0}


def two_decays(t, a, fast, b, slow, c):
    return a * np.exp(-t / fast) + b * np.exp(-t / slow) + c


def decay_rows(count):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 20, count)
    return {"t": t, "y": two_decays(t, 2, 0.7, 3, 4, 1) + rng.normal(0, 0.05, count)}


def best_time(work):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def speed(scale):
    rows = decay_rows(int(1e6 * scale))
    ours, fit = best_time(lambda: bf.fit(TWO_DECAYS, rows, start=START))
    unaided, _ = best_time(lambda: bf.fit(TWO_DECAYS, rows))
    theirs, (found, _) = best_time(
        lambda: curve_fit(two_decays, rows["t"], rows["y"], list(START.values()))
    )
    gap = np.abs((fit.coef - found) / fit.stderr).max()
    print(f"Two decays and an offset, {fit.n:,} rows; the answers differ by {gap:.1g} errors")
    print(f"  curve_fit {theirs:.3f} s; from the same start {ours:.3f} s, {theirs / ours:.1f}x")
    print(f"  with no start {unaided:.3f} s, {theirs / unaided:.1f}x")


def memory(scale):
    print("Peak of the arrays allocated, in MB, the rows themselves apart")
    for count in (int(1e6 * scale), int(4e6 * scale), int(16e6 * scale)):
        rows, start = decay_rows(count), list(START.values())
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "rows.parquet"
            pl.DataFrame(rows).write_parquet(path)
            ours = [
                peak_megabytes(lambda data=data: bf.fit(TWO_DECAYS, data, start=START))
                for data in (rows, path)
            ]
        theirs = peak_megabytes(lambda r=rows, s=start: curve_fit(two_decays, r["t"], r["y"], s))
        print(
            f"  {count:>10,} rows: arrays {ours[0]:.0f}, file {ours[1]:.0f}, curve_fit {theirs:.0f}"
        )


def peer_fit(text, rows, targets, start):
    """curve_fit's parameters and sum of squares; NaN where it gives up."""
    tree = parse_expression(text)

    def curve(_, *values):
        return tree.evaluate({**rows, **dict(zip(start, values, strict=True))})

    try:
        found = curve_fit(curve, None, targets, list(start.values()))[0]
    except RuntimeError:
        found = np.full(len(start), np.nan)
    return found, np.sum((curve(None, *found) - targets) ** 2)


def digits(found, certified):
    """Of the worst value. Like components may swap, so both are taken in order of size."""
    return -np.log10(np.abs(np.sort(found) / np.sort(certified) - 1).max() + 1e-16)


def nist(_):
    ours, theirs, errors = [], [], []
    for name, case in json.loads((NIST / "certified.json").read_text()).items():
        rows = {column.name: column.to_numpy() for column in pl.read_csv(NIST / f"{name}.csv")}
        targets = parse_expression(case["response"]).evaluate(rows)
        for key in ("start1", "start2"):
            start = {f"b{j}": value for j, value in enumerate(case[key], 1)}
            fit = bf.fit(f"{case['response']} = {case['model']}", rows, start=start)
            ours.append(digits(fit.coef, case["certified"]))
            errors += [digits(fit.stderr, case["stderr"])] * (name != "Lanczos1")
            theirs.append(
                digits(peer_fit(case["model"], rows, targets, start)[0], case["certified"])
            )
    eight = [int((np.array(each) >= 8).sum()) for each in (ours, theirs)]
    print(f"NIST, runs of {len(ours)} with 8 digits: {eight[0]}, curve_fit {eight[1]}")
    print(f"  fewest digits {min(ours):.1f}; in errors, Lanczos1 apart, {min(errors):.1f}")


def coverage(scale):
    rng, trials = np.random.default_rng(0), int(2000 * scale)
    print(f"95% intervals for a time constant, {trials} trials each")
    for count, noise in ((12, 0.05), (40, 0.2), (400, 0.5)):
        t, covered = np.linspace(0, 20, count), 0
        for _ in range(trials):
            y = 3 * np.exp(-t / 4) + 1 + rng.normal(0, noise, count)
            fit = bf.fit("y = a*exp(-t/tau) + c", {"t": t, "y": y})
            covered += abs(fit.coef[1] - 4) <= student.ppf(0.975, count - 3) * fit.stderr[1]
        print(f"  {count} rows, noise {noise}: {covered / trials:.1%}")


def problems(rng):
    """Equations, each with true values for an x from 0 to 1, and the power of x's unit in each."""

    def between(low, high):
        return low * (high / low) ** rng.random()

    place, width = (rng.uniform(0.1, 0.9), 1), (between(0.01, 0.2), 1)
    fast, one = between(0.02, 0.1), (1, 0)
    return {
        "a*exp(-x/tau) + c": {"a": one, "tau": (between(0.02, 2), 1), "c": one},
        "a*exp(-x/u) + b*exp(-x/v)": {"a": one, "u": (fast, 1), "b": one, "v": (8 * fast, 1)},
        "a*exp(-(x - m)^2/(2*s^2)) + c": {"a": one, "m": place, "s": width, "c": one},
        "a/(1 + ((x - m)/s)^2) + c": {"a": one, "m": place, "s": width, "c": one},
        "a/(1 + exp(-(x - m)/s)) + c": {"a": one, "m": place, "s": width, "c": one},
        "a/(1 + (x/m)^h) + c": {"a": one, "m": width, "h": (between(0.5, 4), 0), "c": one},
        "a*exp(-(x/m)^h)": {"a": one, "m": place, "h": (between(0.4, 3), 0)},
        "a*x/(k + x)": {"a": one, "k": (between(0.01, 1), 1)},
        "a*sin(w*x + p) + c": {"a": one, "w": (between(4, 400), -1), "p": (2, 0), "c": one},
        "a*abs(x - m) + b*x + c": {"a": (2, -1), "m": place, "b": (1, -1), "c": one},
    }


def optima(scale):
    rng, trials, tally = np.random.default_rng(0), int(200 * scale), {}
    for _ in range(trials):
        for text, truth in problems(rng).items():
            unit, count = 10 ** rng.uniform(-9, 9), rng.choice([100, 400, 3000])
            values = {name: value * unit**power for name, (value, power) in truth.items()}
            rows = {"x": rng.uniform(0, unit, count)}
            y = parse_expression(text).evaluate(rows | values) + rng.normal(0, 0.1, count)
            began = time.process_time()
            fit = bf.fit(f"y = {text}", {**rows, "y": y})
            spent = time.process_time() - began
            is_worse = fit.rss > peer_fit(text, rows, y, values)[1] * (1 + 1e-6)
            tally[text] = tally.get(text, 0) + np.array([not is_worse, spent])
    print(f"With no start, as good as curve_fit from the truth; {trials} trials, in any units")
    for text, (found, spent) in tally.items():
        print(f"  {text:32} {found / trials:6.1%}  {1000 * spent / trials:4.0f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, memory, nist, coverage, optima)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--scale", type=float, default=1.0, help="of the rows and the trials")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        parts[part](arguments.scale)
