"""A fit for each device, and calibration: their speed, and the coverage of its intervals.

Run: uv run --group bench python benchmarks/laboratory.py [--quick]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from speed import best_time

import basisfit as bf

STANDARDS = np.repeat(np.linspace(1, 10, 6), 2)
# A formula, its true curve, and the options of the fit.
CURVES = {
    "line": ("y ~ x", lambda x: 3 + 2 * x, {}),
    "line, known sigma": ("y ~ x", lambda x: 3 + 2 * x, {"sigma": 0.2}),
    "cubic": ("y ~ poly(x, 3)", lambda x: 2 * x + 0.1 * x**2 - 0.008 * x**3, {}),
    "logarithm": ("y ~ poly(log(x), 2)", lambda x: 6 * np.log(x) + np.log(x) ** 2, {}),
    "spline": ("y ~ spline(x)", lambda x: 2 * x + np.sin(x / 2), {}),
}
NOISE = 0.2


def devices(count, budget):
    """Cubics of 100 rows each, with standard errors, from rows in no order."""
    rng = np.random.default_rng(0)
    device = rng.permutation(np.repeat(np.arange(count), 100))
    x, u = rng.uniform(0, 10, len(device)), rng.uniform(0.05, 0.2, len(device))
    y = np.einsum("ij,ij->i", rng.normal(size=(count, 4))[device], np.vander(x, 4))
    names = np.array([f"D{number:04}" for number in range(count)], dtype=object)[device]
    rows = pd.DataFrame({"device": names, "x": x, "y": y + u * rng.normal(size=len(x)), "u": u})

    def ours(sigma):
        table = bf.fit("y ~ poly(x, 3)", rows, by="device", sigma=sigma).coefficients()
        return np.array([table["estimate"], table["stderr"]])

    def peer(sigma):
        found = []
        for _, own in rows.groupby("device"):
            weights, cov = (1 / own[sigma].to_numpy(), "unscaled") if sigma else (None, True)
            coef, covariance = np.polyfit(own["x"], own["y"], 3, w=weights, cov=cov)
            found.append([coef[::-1], np.sqrt(np.diag(covariance))[::-1]])
        return np.hstack(found)

    print(f"| {count:,} devices | basisfit | groupby and polyfit | Speed-up | Largest gap |")
    print("|---|---|---|---|---|")
    for label, sigma in (("σ estimated", None), ("σ stated", "u")):
        (mine, a), (theirs, b) = (
            best_time(lambda f=f, s=sigma: f(s), budget) for f in (ours, peer)
        )
        gap = np.abs(a / b - 1).max()
        print(f"| {label} | {mine:.3f} s | {theirs:.3f} s | {theirs / mine:.1f} | {gap:.0e} |")


def fitted(name, rng):
    formula, curve, options = CURVES[name]
    noise = rng.normal(0, NOISE, len(STANDARDS))
    return bf.fit(formula, {"x": STANDARDS, "y": curve(STANDARDS) + noise}, **options), curve


def readings(count, budget):
    """`calibrate` against `predictive` on as many rows."""
    print(f"\n| {count:,} readings | calibrate | predictive | Ratio |\n|---|---|---|---|")
    for name in CURVES:
        rng = np.random.default_rng(0)
        (fit, curve), x = fitted(name, rng), rng.uniform(1, 10, count)
        y = curve(x) + rng.normal(0, NOISE, count)
        ours, _ = best_time(lambda fit=fit, y=y: fit.calibrate(y), budget)
        base, _ = best_time(lambda fit=fit, x=x: fit.predictive(x), budget)
        print(f"| {name} | {1e3 * ours:.1f} ms | {1e3 * base:.1f} ms | {ours / base:.1f} |")


def coverage(trials):
    """A fresh calibration in each trial. A reading with no interval counts as a miss."""
    print(
        f"\n| 95% intervals, {trials:,} calibrations | Inside | At the end standards | Mean of 3 |"
    )
    print("|---|---|---|---|")
    for name in CURVES:
        rng, covered = np.random.default_rng(1), np.zeros(3)
        for _ in range(trials):
            (fit, curve), x = fitted(name, rng), np.r_[rng.uniform(1, 10, 20), [1, 10] * 10]
            held = []
            for repeats in (1, 3):
                y = curve(x) + rng.normal(0, NOISE / np.sqrt(repeats), len(x))
                table = fit.calibrate(y, repeats)
                held.append((table["lower"] <= x) & (x <= table["upper"]))
            covered += held[0][:20].mean(), held[0][20:].mean(), held[1][:20].mean()
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in covered / trials)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    quick = parser.parse_args().quick
    with warnings.catch_warnings(action="ignore", category=bf.BasisfitWarning):
        devices(200 if quick else 2000, 0 if quick else 2)
        readings(10_000 if quick else 100_000, 0 if quick else 1)
        coverage(10 if quick else 500)
