"""`spline(x)` with no options on rows that are not smooth: peaks, jumps, batches and real tables.

Tables are read from ../shared/data, and skipped if it is absent.
Run: uv run python benchmarks/defaults.py [--seeds N] [--data FOLDER] [part ...]
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import basisfit as bf

PLACES = np.array([0.1, 0.13, 0.15, 0.23, 0.25, 0.4, 0.44, 0.65, 0.76, 0.78, 0.81])


def bumps(t):
    widths = [0.005, 0.005, 0.006, 0.01, 0.01, 0.03, 0.01, 0.01, 0.005, 0.008, 0.005]
    heights = [4, 5, 3, 4, 5, 4.2, 2.1, 4.3, 3.1, 5.1, 4.2]
    return (1 + np.abs(t[:, None] - PLACES) / widths) ** -4.0 @ heights


def blocks(t):
    jumps = [4, -5, 3, -4, 5, -4.2, 2.1, 4.3, -3.1, 2.1, -4.2]
    return (1 + np.sign(t[:, None] - PLACES)) / 2 @ jumps


# Donoho and Johnstone (1994), each with the error that is allowed.
SIGNALS = {
    "Doppler": (lambda t: np.sqrt(t * (1 - t)) * np.sin(2.1 * np.pi / (t + 0.05)), 0.33),
    "Bumps": (bumps, 0.42),
    "Blocks": (blocks, 0.40),
    "HeaviSine": (lambda t: 4 * np.sin(4 * np.pi * t) - np.sign(t - 0.3) - np.sign(0.72 - t), 0.25),
}


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def fitted(x, y, at=None):
    return bf.fit(bf.Spline(), x, y).predictive(x if at is None else at)


def signals(generators, _):
    t = np.arange(1, 2049) / 2048
    for name, (signal, allowed) in SIGNALS.items():
        truth = 7 * signal(t) / signal(t).std()
        errors = [fitted(t, truth + rng.normal(size=len(t))).mean - truth for rng in generators]
        yield f"{name}: RMS error", rms(errors), allowed


def line(generators, _):
    x, misses = np.linspace(0, 1000, 5000), []
    for rng in generators:
        centre = rng.uniform(200, 800)
        y = 1000 * np.exp(-(((x - centre) / 0.6) ** 2) / 2) + rng.normal(0, 5, len(x))
        misses.append(abs(fitted(x, y, [centre]).mean[0] / 1000 - 1))
    yield "Narrow line: worst relative error of its height", max(misses), 0.02


def cycles(generators, _):
    x = np.linspace(0, 1, 4000)
    truth = np.sin(400 * np.pi * x)
    errors = [fitted(x, truth + rng.normal(0, 0.3, len(x))).mean - truth for rng in generators]
    yield "200 cycles in noise of 0.3: RMS error", rms(errors), 0.2


def batches(generators, _):
    errors, widths = [], []
    for rng in generators:
        x = rng.uniform(size=60)
        y = (x**2 + rng.normal(0, 0.3, 60))[:, None] + rng.normal(0, 0.1, (60, 10))
        both = fitted(x.repeat(10), y.ravel(), x), fitted(x, y.mean(1))
        errors.append([found.mean - x**2 for found in both])
        widths.append([found.mean_sd for found in both])
    for name, values in (("error", np.array(errors)), ("band", np.array(widths))):
        yield (
            f"Batches: {name} over that of their means",
            rms(values[:, 0]) / rms(values[:, 1]),
            1.1,
        )


def concrete(_, folder):
    rows = pl.read_csv(folder / "tables/concrete.csv", infer_schema_length=None)
    values, members = np.unique(rows["cement"], return_inverse=True)
    shuffled = np.random.default_rng(0).permutation(len(values))
    for name, folds in (("in turn", members % 5), ("at random", shuffled[members] % 5)):
        errors = []
        for fold in range(5):
            train, test = rows.filter(folds != fold), rows.filter(folds == fold)
            fit = bf.fit("strength ~ spline(cement) + spline(water) + spline(age)", train)
            errors += list(fit.predict(test) - test["strength"].to_numpy())
        yield f"Concrete, cement values dealt to folds {name}: RMS error", rms(errors), 9.1


def tables(_, folder):
    peers = json.loads((folder / "tables/peers.json").read_text())
    for name in (name for name in peers if not name.startswith("_")):
        path = folder / ("diamonds.csv" if name == "diamonds" else f"tables/{name}.csv")
        rows, errors = pl.read_csv(path, infer_schema_length=None), []
        target = "price" if name == "diamonds" else rows.columns[-1]
        for seed in range(3 if len(rows) < 2000 else 1):
            order = np.random.default_rng(seed).permutation(len(rows))
            test, train = rows[order[: len(rows) // 4]], rows[order[len(rows) // 4 :]]
            # A level that the training rows lack cannot be predicted, so such columns are left out.
            terms = [
                f"spline({c.name})" if c.dtype.is_numeric() else c.name
                for c in train.drop(target)
                if c.dtype.is_numeric() or set(test[c.name]) <= set(c)
            ]
            fit = bf.fit(f"{target} ~ {' + '.join(terms)}", train)
            errors.append(rms(fit.predict(test) - test[target].to_numpy()))
        ratio = np.mean(errors) / peers[name]["linear"]["rmse"]
        yield f"{name}: test error over the linear model's", ratio, 1.1


if __name__ == "__main__":
    generated = {part.__name__: part for part in (signals, line, cycles, batches)}
    parts = generated | {part.__name__: part for part in (concrete, tables)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    given, missed = parser.parse_args(), False
    warnings.simplefilter("ignore", bf.BasisfitWarning)
    print("| Rows | Ours | At most |\n|---|--:|--:|")
    for name in given.parts or (parts if given.data.is_dir() else generated):
        generators = [np.random.default_rng(seed) for seed in range(given.seeds)]
        for label, found, allowed in parts[name](generators, given.data):
            print(f"| {label} | {found:.3f} | {allowed} |", flush=True)
            missed |= found > allowed
    raise SystemExit(missed)
