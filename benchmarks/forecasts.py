"""Forecasts of real series beside Prophet's: error, coverage and time, all in one run.

    python benchmarks/forecasts.py [--peer PYTHON] [SERIES ...]

Each is fitted up to each cutoff, and forecasts the next horizon with a 95% band. The series are
those of ../shared/data/series, if that is there, and some that statsmodels ships. PYTHON is an
interpreter that has prophet and pandas; by default this one.
"""

import argparse
import json
import logging
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

MODEL = "y ~ trend(ds) + season(ds)"


def shared_series(folder):
    for name, known in json.loads((folder / "forecasts.json").read_text()).items():
        rows = pd.read_csv(folder / f"{name}.csv", parse_dates=["ds"])
        yield name, rows, known["horizon_days"], pd.to_datetime(known["cutoffs"])


def shipped_series():
    from statsmodels.datasets import elec_equip, elnino, macrodata, nile, sunspots

    macro = macrodata.load_pandas().data
    for name, start, step, values, days in [
        ("elnino", "1950", "MS", elnino.load_pandas().data.to_numpy()[:, 1:].ravel(), 365),
        ("elec_equip", "1995", "MS", elec_equip.load_pandas().data.iloc[:, 0], 365),
        ("realgdp", "1959", "QS", macro.realgdp, 730),
        ("unemp", "1959", "QS", macro.unemp, 730),
        ("nile", "1871", "YS", nile.load_pandas().data.volume, 1826),
        ("sunspots", "1720", "YS", sunspots.load_pandas().data.SUNACTIVITY[20:], 1826),
    ]:
        dates = pd.date_range(start, periods=len(values), freq=step)
        rows = pd.DataFrame({"ds": dates, "y": np.asarray(values, dtype=float)})
        yield name, rows, days, dates[-1] - pd.to_timedelta(days * np.arange(4, 0, -1), "D")


def ours(before, after):
    import basisfit as bf

    found = bf.fit(MODEL, before).predictive(after)
    return found.mean, *found.interval()


def prophet(before, after):
    from prophet import Prophet

    found = Prophet(interval_width=0.95).fit(before).predict(after[["ds"]])
    return (found[name].to_numpy() for name in ("yhat", "yhat_lower", "yhat_upper"))


def scores(forecast, cases):
    """For each series: the RMS error, the coverage, and the seconds that one forecast takes."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    first = cases[0][1]
    forecast(first[:60], first[60:70])  # the imports are not timed
    found = []
    for _, rows, days, cutoffs in cases:
        errors, inside, seconds = [], [], []
        for cutoff in cutoffs:
            before = rows[rows.ds <= cutoff]
            after = rows[(rows.ds > cutoff) & (rows.ds <= cutoff + pd.Timedelta(days=days))]
            start = time.perf_counter()
            mean, lower, upper = forecast(before, after)
            seconds.append(time.perf_counter() - start)
            errors += list(after.y - mean)
            inside += list((lower <= after.y) & (after.y <= upper))
        found.append([np.sqrt(np.mean(np.square(errors))), np.mean(inside), np.mean(seconds)])
    return found


def report(title, cases, own, theirs):
    print(f"{title:24} error ratio  coverage  Prophet's  seconds  times as fast")
    errors, speeds = own[:, 0] / theirs[:, 0], theirs[:, 2] / own[:, 2]
    columns = [errors, own[:, 1], theirs[:, 1], own[:, 2], speeds]
    means = [c.mean() if k in (1, 2) else np.exp(np.log(c).mean()) for k, c in enumerate(columns)]
    for line in [*zip((case[0] for case in cases), *columns, strict=True), ("mean", *means)]:
        print("{:24} {:11.2f} {:9.1%} {:10.1%} {:8.3f} {:14.1f}".format(*line))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("series", nargs="*")
    parser.add_argument("--peer", default=sys.executable)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    options = parser.parse_args()
    folder = options.data / "series"
    groups = {"shared": shared_series(folder) if folder.is_dir() else []}
    for title, series in (groups | {"statsmodels": shipped_series()}).items():
        if cases := [case for case in series if case[0] in (options.series or case[:1])]:
            sent = [
                (name, list(map(str, rows.ds)), list(rows.y), days, list(map(str, cutoffs)))
                for name, rows, days, cutoffs in cases
            ]
            call = [options.peer, __file__, "--as-peer"]
            theirs = json.loads(subprocess.check_output(call, input=json.dumps(sent), text=True))
            report(title, cases, np.array(scores(ours, cases)), np.array(theirs))


def as_peer():
    cases = [
        (name, pd.DataFrame({"ds": pd.to_datetime(ds), "y": y}), days, pd.to_datetime(cutoffs))
        for name, ds, y, days, cutoffs in json.load(sys.stdin)
    ]
    print(json.dumps(scores(prophet, cases)))


if __name__ == "__main__":
    as_peer() if sys.argv[1:] == ["--as-peer"] else main()
