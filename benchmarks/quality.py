"""Untuned splines against mgcv at its best size, on curves whose truth is known.

Needs Rscript with mgcv. Run: uv run python benchmarks/quality.py [--seeds N]
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import basisfit as bf

ALLOWED = 1.08


def uniform(rng, rows):
    return rng.uniform(size=(rows, 1))


def additive(x):
    a, b, c = x.T
    return np.sin(np.pi * a) + np.exp(2 * b) / 3 + np.exp(-(((c - 0.3) / 0.12) ** 2))


# Name: how x is drawn, the curve, the noise's sd, and the numbers of rows.
CURVES = {
    "smooth": (uniform, lambda x: np.sin(2 * np.pi * x[:, 0]), 0.3, (30, 100, 1000, 5000)),
    "gentle": (uniform, lambda x: np.exp(2 * x[:, 0]), 0.5, (30, 300, 5000)),
    "straight": (uniform, lambda x: 1 + 2 * x[:, 0], 0.3, (30, 300, 5000)),
    "peaked": (uniform, lambda x: np.exp(-(((x[:, 0] - 0.4) / 0.03) ** 2)), 0.1, (100, 1000, 5000)),
    "oscillating": (uniform, lambda x: np.sin(20 * np.pi * x[:, 0]), 0.3, (100, 1000, 5000)),
    "chirp": (uniform, lambda x: np.sin(30 * x[:, 0] ** 2), 0.3, (300, 2000)),
    "step": (uniform, lambda x: np.tanh(25 * (x[:, 0] - 0.5)), 0.2, (50, 500)),
    "skewed x": (
        lambda rng, rows: rng.lognormal(size=(rows, 1)),
        lambda x: np.sin(2 * np.log(x[:, 0])),
        0.3,
        (100, 1000, 5000),
    ),
    "skewed x, smooth": (
        lambda rng, rows: rng.exponential(size=(rows, 1)),
        lambda x: np.sin(x[:, 0]),
        0.3,
        (50, 1000),
    ),
    "additive": (lambda rng, rows: rng.uniform(size=(rows, 3)), additive, 0.5, (100, 1000)),
}


def data_sets(seeds):
    """Yield (curve, rows, x, truth, y) for every case and seed."""
    for number, (name, (draw, curve, noise, lengths)) in enumerate(CURVES.items()):
        for rows in lengths:
            for seed in range(seeds):
                rng = np.random.default_rng([number, rows, seed])
                x = draw(rng, rows)
                yield name, rows, x, curve(x), curve(x) + rng.normal(0, noise, rows)


def mgcv_errors(sets):
    """Mean squared errors, in a table with the columns set, k and mse."""
    frames = [
        pl.DataFrame(
            {"set": number, "truth": truth, "y": y} | {f"x{j}": c for j, c in enumerate(x.T)}
        )
        for number, (_, _, x, truth, y) in enumerate(sets)
    ]
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "sets.csv"), Path(folder, "errors.csv")
        pl.concat(frames, how="diagonal").write_csv(given)
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), given, found], check=True)
        return pl.read_csv(found)


def our_errors(sets):
    """Mean squared errors, and the share of the truth inside the 95% band."""
    found = []
    for number, (name, rows, x, truth, y) in enumerate(sets):
        predicted = bf.fit(bf.Spline(), x, y).predictive(x)
        lower, upper = predicted.mean_interval(0.95)
        error, inside = np.mean((predicted.mean - truth) ** 2), (lower <= truth) & (truth <= upper)
        found.append((number, name, rows, error, inside.mean()))
    return pl.DataFrame(found, schema=["set", "curve", "rows", "ours", "cover"], orient="row")


def report(ours, theirs):
    """Print a line for each case, and say whether all are within the allowance."""
    by_size = ours.join(theirs, on="set").group_by("curve", "rows", "k").agg(pl.all().mean())
    best = by_size.sort("mse").unique(["curve", "rows"], keep="first").sort("set")
    best = best.with_columns(ratio=(pl.col("ours") / pl.col("mse")).sqrt())
    print("| Curve | Rows | Our RMS error | mgcv's best k | Ours / mgcv | 95% band covers |")
    print("|---|--:|--:|--:|--:|--:|")
    for row in best.iter_rows(named=True):
        print(
            f"| {row['curve']} | {row['rows']} | {row['ours'] ** 0.5:.4f} | {row['k']} "
            f"| {row['ratio']:.2f} | {row['cover']:.1%} |"
        )
    print(f"Worst ratio {best['ratio'].max():.2f}; mean coverage {best['cover'].mean():.1%}.")
    return best["ratio"].max() <= ALLOWED


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    cases = list(data_sets(parser.parse_args().seeds))
    raise SystemExit(not report(our_errors(cases), mgcv_errors(cases)))
