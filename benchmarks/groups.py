"""Many levels: crossed random effects beside lmer, a million rows, and a wide category.

Run: uv run python benchmarks/groups.py [--only JOB] [--scale SHARE] [--insteval CSV]
The first job needs Rscript with lme4, and the InstEval ratings that come with it.
"""

import argparse
import shutil
import subprocess
import tempfile
import timeit
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl

import basisfit as bf

HERE = Path(__file__).resolve().parent
# What the dense solution of release 0.1 took for 4,000 levels, on the machine of the manual.
DENSE_SECONDS = 41


def seconds(job, repeats=3):
    """The least of a few runs, after one that loads any compiled code."""
    job()
    return min(timeit.repeat(job, number=1, repeat=repeats))


def grouped(rows, levels):
    rng = np.random.default_rng(0)
    g, x = rng.permutation(rows) % levels, rng.uniform(size=rows)
    return {"g": g, "x": x, "y": np.sin(6 * x) + rng.normal(size=levels)[g] + rng.normal(size=rows)}


def crossed(path):
    if not (path.exists() and shutil.which("Rscript")):
        print(f"insteval: skipped, for want of Rscript or of {path}")
        return
    printed = subprocess.check_output(["Rscript", HERE / "groups.R", path], text=True)
    theirs, *deviations = map(float, printed.split())
    formula, rows = "y ~ service + random(s) + random(d)", pl.read_csv(path)
    ours, fit = seconds(lambda: bf.fit(formula, rows)), bf.fit(formula, rows)
    apart = np.abs(np.array([*fit.group_sd.values(), fit.sigma]) / deviations - 1).max()
    print(
        f"insteval: {ours:.2f} s, lmer {theirs:.2f} s, {theirs / ours:.1f} times as fast "
        f"(target 4); standard deviations agree to {apart:.0e}"
    )


def million_rows(scale):
    rows = grouped(round(1_000_000 * scale), round(50_000 * scale))
    columns = np.random.default_rng(1).normal(size=(len(rows["y"]), 20))
    theirs = seconds(lambda: np.linalg.lstsq(columns, rows["y"]))
    ours = seconds(lambda: bf.fit("y ~ spline(x) + random(g)", rows))
    tracemalloc.start()
    fit = bf.fit("y ~ spline(x) + random(g)", rows)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(
        f"spline(x) + random(g), {fit.n:,} rows: {ours:.2f} s, lstsq {theirs:.2f} s, ratio "
        f"{ours / theirs:.2f} (target 2); {megabytes:.0f} MB allocated (target 300); "
        f"sd {fit.group_sd['random(g)']:.3f} (true 1)"
    )


def wide_category(levels):
    rows = grouped(10 * levels, levels)
    rows["g"] = np.char.add("level ", rows["g"].astype(str))
    fitting, fit = seconds(lambda: bf.fit("y ~ x + g", rows)), bf.fit("y ~ x + g", rows)
    mean, whole = seconds(lambda: fit.predict(rows)), seconds(lambda: fit.predictive(rows))
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder, "model.json"))
        size = Path(folder, "model.json").stat().st_size
    target = f" (target {DENSE_SECONDS / 50:.2f})" * (levels == 4000)
    print(
        f"x + g, {levels:,} levels of 10 rows: {fitting:.3f} s{target}; predictive {whole:.3f} s, "
        f"{whole / mean:.1f} times predict; file {size / levels:.0f} bytes a level"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = ["crossed", "million", "category"]
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--scale", type=float, default=1.0)
    shared = HERE.parents[1] / "shared" / "data" / "groups" / "insteval.csv"
    parser.add_argument("--insteval", type=Path, default=shared)
    options = parser.parse_args()
    if "crossed" in options.only:
        crossed(options.insteval)
    if "million" in options.only:
        million_rows(options.scale)
    if "category" in options.only:
        for levels in (1000, 4000, 16_000):
            wide_category(round(levels * options.scale))


if __name__ == "__main__":
    main()
