"""Constrained fits of curves that meet their constraints: error beside the free fit, and coverage.

Run: uv run python benchmarks/constraints.py [--seeds N]
"""

import argparse
import warnings

import numpy as np

import basisfit as bf

GRID = np.linspace(0.01, 0.99, 99)
ORIGIN = [{"x": 0, "y": 0}]

# Name: the curve on (0, 1), its shape, and points that it is known to pass through.
CURVES = {
    "sigmoid": (lambda x: 1 / (1 + np.exp(-20 * (x - 0.5))), "increasing", None),
    "stairs": (lambda x: x + np.sin(4 * np.pi * x) / (4 * np.pi), "increasing", None),
    "cubic": (lambda x: 4 * (x - 0.5) ** 3, "increasing", None),
    "level": (lambda x: 0 * x, "increasing", None),
    "decay": (lambda x: np.exp(-8 * x), ["decreasing", "convex", "positive"], None),
    "hinge": (lambda x: 2 * np.maximum(x - 0.5, 0), "convex", None),
    "saturation": (lambda x: x / (x + 0.1), ["increasing", "concave"], None),
    "peak": (lambda x: np.exp(-(((x - 0.4) / 0.08) ** 2)), "positive", None),
    "from the origin": (lambda x: 1 - np.exp(-4 * x), None, ORIGIN),
}
SETTINGS = ((50, 0.2), (500, 0.1), (500, 0.005))  # rows, and the noise's sd


def trial(curve, shape, through, rows, sd, seed):
    """For the free fit and the constrained one: squared error, coverage, and a false alarm."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=rows)
    data, truth = {"x": x, "y": curve(x) + rng.normal(0, sd, rows)}, curve(GRID)
    results = []
    for fit in (
        bf.fit("y ~ spline(x, adaptive=False)", data),  # as a shaped spline has one λ
        bf.fit(f"y ~ spline(x, shape={shape!r})", data, through=through),
    ):
        predicted = fit.predictive({"x": GRID})
        low, high = predicted.mean_interval(0.95)
        alarmed = any(note.code == "constraint-contradicted" for note in fit.notes)
        results.append(
            [
                np.mean((predicted.mean - truth) ** 2),
                np.mean((low <= truth) & (truth <= high)),
                alarmed,
            ]
        )
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    seeds = range(parser.parse_args().seeds)
    warnings.simplefilter("ignore", bf.BasisfitWarning)
    print(
        f"{'curve':16} {'rows':>5} {'sd':>6} error ratio  coverage: free  constrained  false alarms"
    )
    table = []
    for name, case in CURVES.items():
        for rows, sd in SETTINGS:
            free, held = np.mean([trial(*case, rows, sd, seed) for seed in seeds], axis=0)
            table.append([np.sqrt(held[0] / free[0]), free[1], held[1], held[2]])
            print(
                f"{name:16} {rows:5} {sd:6} "
                + "{:11.3f} {:15.1%} {:12.1%} {:13.1%}".format(*table[-1])
            )
    ratios, _, coverages, alarms = np.transpose(table)
    print(
        f"error ratio: geometric mean {np.exp(np.log(ratios).mean()):.3f}, worst {ratios.max():.3f}"
    )
    print(f"coverage: {coverages.mean():.1%}, from {coverages.min():.1%} to {coverages.max():.1%}")
    print(f"false alarms: {alarms.mean():.2%}")


if __name__ == "__main__":
    main()
