"""``spline(x, by=...)`` with no options against mgcv at its best k, where the truth is known.

Needs Rscript with mgcv. Run: uv run python benchmarks/by_group.py [--seeds N]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import basisfit as bf

ALLOWED = 1.05  # in root mean squared error


def bump(x):
    return 2 * np.exp(-(((x - 0.4) / 0.08) ** 2))


def sine(cycles):
    return lambda x: np.sin(2 * np.pi * cycles * x)


# The curve of each level, its share of the rows, and whether a number multiplies it instead.
DESIGNS = {
    "line and wave": ([lambda x: 2 * x, sine(2)], None, False),
    "flat, arch, quick wave": ([np.zeros_like, sine(0.5), sine(4)], None, False),
    "bump in a rare level": ([np.exp, bump], [0.8, 0.2], False),
    "four alike": ([lambda x, a=a: a * np.tanh(4 * x) for a in (1, 2, 3, 4)], None, False),
    "slope that swings": ([sine(1)], None, True),
    "slope with a bump": ([bump], None, True),
}


def simulated(design, count, seed):
    curves, shares, is_slope = DESIGNS[design]
    generator = np.random.default_rng([seed, count])
    x, level = generator.uniform(size=count), generator.choice(len(curves), count, p=shares)
    z = generator.normal(1, 1, count)
    truth = 5 + np.choose(level, [curve(x) for curve in curves]) * (z if is_slope else 1)
    columns = {"x": x, "g": [f"g{j}" for j in level], "z": z if is_slope else np.nan * z}
    y = truth + generator.normal(0, 0.4, count)
    return pl.DataFrame({**columns, "truth": truth, "y": y}, nan_to_null=True)


def mgcv_errors(frames):
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "sets.csv"), Path(folder, "errors.csv")
        pl.concat(f.with_columns(set=j) for j, f in enumerate(frames)).write_csv(given)
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), given, found], check=True)
        return pl.read_csv(found)


def our_error(design, frame):
    fit = bf.fit(f"y ~ spline(x, by={'z' if DESIGNS[design][2] else 'g'})", frame)
    return np.mean((fit.predict(frame) - frame["truth"].to_numpy()) ** 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 1000])
    options = parser.parse_args()
    cases = [(d, n, seed) for d in DESIGNS for n in options.rows for seed in range(options.seeds)]
    frames = [simulated(*case) for case in cases]
    ours = pl.DataFrame(
        [(j, d, n, our_error(d, frames[j])) for j, (d, n, _) in enumerate(cases)],
        schema=["set", "design", "rows", "ours"],
        orient="row",
    )
    means = ours.join(mgcv_errors(frames), on="set").group_by("design", "rows", "k").mean()
    best = means.sort("mse").unique(["design", "rows"], keep="first").sort("design", "rows")
    ratios = np.sqrt(best["ours"] / best["mse"]).to_numpy()
    print(bf.Table({**best.select("design", "rows", "k").to_dict(), "ours/mgcv": ratios.round(3)}))
    print(f"geometric mean {np.exp(np.log(ratios).mean()):.3f}, worst {ratios.max():.3f}")
    sys.exit(bool(ratios.max() > ALLOWED))


if __name__ == "__main__":
    main()
