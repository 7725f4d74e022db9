"""`auto()` beside an Explainable Boosting Machine and default LightGBM: error, coverage and time.

    python benchmarks/auto.py [--peer PYTHON] [--data FOLDER] [TABLE ...]

A quarter of each table's rows is held out, three times over if it has under 2,000. Times are CPU
seconds on one thread. PYTHON is an interpreter that has interpret-core, lightgbm and pandas; by
default this one. Then `auto()` meets noise and a straight line, where the true model is known.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BASISFIT_THREADS"], "1")

import numpy as np
import pandas as pd

TABLES = ["yacht", "concrete", "insurance", "power_plant", "bike", "kin8nm", "diamonds", "ames"]
SHAPES = [(200, 5), (1000, 10), (5000, 20)]


def splits(folder, name):
    path = folder / "diamonds.csv" if name == "diamonds" else folder / "tables" / f"{name}.csv"
    rows = pd.read_csv(path, keep_default_na=False)
    y = rows.pop("price" if name == "diamonds" else rows.columns[-1])
    for seed in range(3 if len(rows) < 2000 else 1):
        test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 4])
        yield rows.iloc[train], y.iloc[train], rows.iloc[test], y.iloc[test]


def ours():
    import scipy.optimize  # noqa: F401  (the first small fit does not reach this import)

    import basisfit as bf

    return lambda x, y: bf.fit(bf.Auto(), x, y)


def ebm():
    from interpret.glassbox import ExplainableBoostingRegressor

    return lambda x, y: ExplainableBoostingRegressor(outer_bags=2, n_jobs=1).fit(x, y)


def lightgbm():
    from lightgbm import LGBMRegressor

    return lambda x, y: LGBMRegressor(n_jobs=1, verbose=-1).fit(x, y)


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def measured(learner, folder, name):
    """The mean error, time and coverage over the splits."""
    results = []
    for x, y, new, truth in splits(folder, name):
        if learner is not ours:
            text = x.select_dtypes(exclude="number")
            kinds = {c: pd.CategoricalDtype(sorted({*x[c], *new[c]})) for c in text}
            x, new = x.astype(kinds), new.astype(kinds)
        fit = learner()
        fit(x.iloc[:60, :2], y[:60])  # so that no import is timed
        start = time.process_time()
        model = fit(x, y)
        seconds, covered = time.process_time() - start, np.nan
        if learner is ours:
            lower, upper = model.predictive(new).interval(0.9)
            covered = np.mean((lower <= truth) & (truth <= upper))
        results.append([rms(model.predict(new) - truth), seconds, covered])
    return np.mean(results, axis=0).tolist()


def on_tables(options):
    print("Error and time over the EBM's, and the coverage of 90% intervals")
    print(f"{'':12}{'error':>7}{'time':>7}{'covered':>9}{'seconds':>9}  LightGBM's error, time")
    ratios = []
    for name in options.tables or TABLES:
        command = [options.peer, __file__, "--peers-only", "--data", str(options.data), name]
        base, trees = np.array(json.loads(subprocess.check_output(command)))[:, :2]
        *own, covered = measured(ours, options.data, name)
        ratios.append(np.r_[own / base, trees / base])
        line = "{:12}{:7.3f}{:7.2f}{:9.1%}{:9.1f}{:18.3f}{:7.3f}"
        print(line.format(name, *ratios[-1][:2], covered, own[1], *ratios[-1][2:]), flush=True)
    print(
        "{:12}{:7.3f}{:7.2f}{:36.3f}{:7.3f}".format("geom. mean", *np.exp(np.log(ratios).mean(0)))
    )


def on_known_models(seeds):
    print("\nError over the true model's, as the mean and the worst of", seeds, "tables")
    for name, slopes in (("noise", []), ("linear", [2, -1, 0.5])):
        for length, width in SHAPES:
            ratios = []
            for rng in map(np.random.default_rng, range(seeds)):
                x, noise = rng.normal(size=(length + 5000, width)), rng.normal(size=length + 5000)
                y = x[:, : len(slopes)] @ slopes + noise
                fit = ours()(x[:length], y[:length])
                ratios.append(rms(fit.predict(x[length:]) - y[length:]) / rms(noise[length:]))
            print(f"{name:7}{length:6} rows of {width:2}: {np.mean(ratios):.3f} {max(ratios):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--peer", default=sys.executable)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--peers-only", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.peers_only:
        print(json.dumps([measured(p, options.data, *options.tables) for p in (ebm, lightgbm)]))
        return
    if options.data.exists():
        on_tables(options)
    on_known_models(options.seeds)


if __name__ == "__main__":
    main()
