"""Whole processes, timed from outside: large files, start-up, and small fits."""

import json
import subprocess
import sys
import tempfile
import timeit
from itertools import islice
from pathlib import Path

import numpy as np

COMMAND = str(Path(sys.executable).with_name("basisfit"))
SPLINE = "y ~ spline(x)"
WITH_DOMAIN = "y ~ spline(x, size=64, domain=(0, 1))"
# A child's peak includes its parent's size at the fork, so a bare interpreter starts it.
# An alarm ends a hang, since waiting with a timeout would round the time up by as much as 50 ms.
MEASURE = """
import resource, signal, subprocess, sys, time
resource.setrlimit(resource.RLIMIT_AS, (18 << 30, 18 << 30))
limit = lambda: signal.alarm(300)
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL, preexec_fn=limit)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
IMPORTED = f"""
import timeit, basisfit, polars
path = {{path!r}}
calls = lambda: basisfit.fit({SPLINE!r}, path), lambda: polars.read_csv(path)
turns = [[timeit.timeit(call, number=1) for call in calls] for _ in range(6)]
print(list(map(min, zip(*turns))))
"""
# The least that the command could do with these libraries: no model, and one pass over the rows.
BARE = """
import gc; gc.disable()
import numba, polars, scipy.linalg, typer

@numba.njit(cache=True)
def total(values):
    return values.sum()

def main(path: str):
    print(total(polars.read_csv(path)["x"].head().to_numpy()))
    gc.freeze()

typer.run(main)
"""
FEW_ROWS = 200_000


def holds(met, target):
    """Name a missed target on stderr, so that the tables can go into the docs as they are."""
    if not met:
        print(f"missed: {target}", file=sys.stderr)
    return met


def run(*command, repeats=3):
    """The least seconds, the greatest resident megabytes, and what the command printed."""
    found = []
    for _ in range(repeats):
        printed = subprocess.check_output(
            [sys.executable, "-c", MEASURE, *map(str, command)], text=True
        )
        output, _, figures = printed.rstrip().rpartition("\n")
        found.append([float(figure) for figure in figures.split()])
    return min(seconds for seconds, _ in found), max(peak for _, peak in found), output


def python(code, repeats=3):
    return run(sys.executable, "-c", code, repeats=repeats)


def append_rows(path, rows):
    import polars as pl

    rng = np.random.default_rng(rows)
    with open(path, "ab") as file:
        for _ in range(rows // 1_000_000):
            x = rng.uniform(size=1_000_000)
            frame = pl.DataFrame({"x": x, "y": np.sin(12 * x) + rng.normal(0, 0.1, len(x))})
            frame.write_csv(file, include_header=file.tell() == 0, float_precision=9)


def fit_file(path, formula, rows, repeats):
    seconds, peak, output = run(COMMAND, "fit", path, formula, "--json", repeats=repeats)
    fit = json.loads(output)
    if fit["n"] != rows or abs(fit["sigma"] - 0.1) > 1e-4:
        raise SystemExit(f"wrong answer for {formula}: n = {fit['n']}, sigma = {fit['sigma']}")
    return seconds, peak


def files():
    """A spline from a CSV against reading it alone, and then memory as the file grows."""
    print("\n| CSV rows | Formula | Time | Times `read_csv` | Peak memory |")
    print("|--:|---|--:|--:|--:|")
    passed, allowed = True, 1.7
    with tempfile.TemporaryDirectory() as folder:
        append_rows(path := Path(folder, "rows.csv"), rows := 20_000_000)
        (bare := Path(folder, "bare.py")).write_text(BARE)
        # They take turns, so that a slow spell of the machine falls on all.
        turns = [
            [
                python(f"import polars; polars.read_csv({str(path)!r})", repeats=1)[:2],
                run(sys.executable, bare, path, repeats=1)[:2],
                *(fit_file(path, formula, rows, repeats=1) for formula in (SPLINE, WITH_DOMAIN)),
            ]
            for _ in range(7)
        ]
        (reading, least, *times), peaks = np.min(turns, 0)[:, 0], np.max(turns, 0)[2:, 1]
        for formula, seconds, peak in zip((SPLINE, WITH_DOMAIN), times, peaks, strict=True):
            met = holds(seconds <= allowed * reading, f"{formula} from a file, {allowed}×")
            print(
                f"| {rows:,} | `{formula}` | {seconds:.2f} s | {seconds / reading:.2f}× of "
                f"{reading:.2f} s | {peak:.0f} MB |"
            )
            passed &= met
        print(
            f"| {rows:,} | none: the libraries' imports, and `read_csv` | {least:.2f} s | "
            f"{least / reading:.2f}× of {reading:.2f} s | |"
        )
        seconds, alone = json.loads(python(IMPORTED.format(path=str(path)), repeats=1)[2])
        met = holds(seconds <= allowed * alone, f"a file, both imported, {allowed}×")
        print(
            f"| {rows:,} | `{SPLINE}`, both imported already | {seconds:.2f} s | "
            f"{seconds / alone:.2f}× of {alone:.2f} s | |"
        )
        passed &= met
        # Enough rows to load polars and numba, and so the cost of starting, whatever the file.
        with path.open() as whole, open(start := Path(folder, "start.csv"), "w") as part:
            part.writelines(islice(whole, 1 + FEW_ROWS))
        seconds, peak, _ = run(COMMAND, "fit", start, SPLINE, "--json", repeats=5)
        print(
            f"| {FEW_ROWS:,} | `{SPLINE}` | {seconds:.2f} s | {seconds / reading:.2f}× of "
            f"{reading:.2f} s, for {rows:,} | {peak:.0f} MB |"
        )
        for more in (10_000_000, 60_000_000):
            append_rows(path, more)
            seconds, peak = fit_file(path, SPLINE, rows := rows + more, repeats=1)
            print(f"| {rows:,} | `{SPLINE}` | {seconds:.2f} s | | {peak:.0f} MB |")
            passed &= holds(peak < 700, "under 700 MB")
    return passed


def bare_cubic(x, y):
    """Only the arithmetic of our fit: Chebyshev columns, QR, SVD, and the change to powers."""
    low, high = x.min(), x.max()
    slope, offset = 2 / (high - low), (high + low) / (low - high)
    block = np.ones((5, len(x)))
    block[1], block[4] = x * slope + offset, y
    powers = np.zeros((4, 4))
    powers[0, 0], powers[1, :2] = 1, (offset, slope)
    for k in (2, 3):
        block[k] = 2 * block[1] * block[k - 1] - block[k - 2]
        powers[k] = 2 * np.convolve(powers[k - 1, :3], powers[1, :2]) - powers[k - 2]
    shift = block[1:].mean(1)
    block[1:] -= shift[:, None]
    powers[1:, 0] -= shift[:3]
    factor = np.linalg.qr(block.T, "r")
    left, values, right = np.linalg.svd(factor[:4, :4])
    root = powers.T @ right.T / values
    coef = root @ (left.T @ factor[:4, 4])
    coef[0] += shift[3]
    return coef, np.linalg.norm(root, axis=1) * abs(factor[4, 4]) / np.sqrt(len(x) - 4)


def cubic(x, y):
    """A cubic and its errors, against statsmodels with the matrix of powers made beforehand."""
    from statsmodels.regression.linear_model import OLS

    import basisfit as bf

    powers = np.vander(x, 4, increasing=True)
    calls = (
        lambda: bf.fit("y ~ poly(x, 3)", {"x": x, "y": y}).stderr,
        lambda: bare_cubic(x, y)[1],
        lambda: OLS(y, powers).fit().bse,
    )
    for call in calls[:-1]:
        np.testing.assert_allclose(call(), calls[-1](), rtol=1e-9)
    turns = [[timeit.timeit(call, number=10) / 10 for call in calls] for _ in range(50)]
    ours, bare, theirs = np.min(turns, axis=0)
    many = {"x": np.tile(x, 1000), "y": np.tile(y, 1000), "curve": np.arange(1000).repeat(len(x))}
    at_once = timeit.repeat(
        lambda: bf.fit("y ~ poly(x, 3)", many, by="curve").coefficients(), number=1, repeat=5
    )
    for job, seconds in (
        ("A cubic and its errors, 100 rows, imported", ours),
        ("Its arithmetic alone, in bare NumPy", bare),
        ("Each of 1,000 such cubics, with `by=`", min(at_once) / 1000),
    ):
        print(
            f"| {job} | {seconds * 1e3:.2f} ms | statsmodels `OLS`, {theirs * 1e3:.2f} ms "
            f"| {theirs / seconds:.2f}× as fast |"
        )
    return holds(theirs >= 0.33 * ours, "a cubic, 0.33×")


def small():
    """Start-up against bare imports, and fits of a hundred rows."""
    import basisfit as bf

    x = np.linspace(0, 1, 100)
    y = np.sin(6 * x) + np.random.default_rng(0).normal(0, 0.1, 100)
    print("\n| Small job | Ours | Compared with | Ratio |\n|---|--:|---|--:|")
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(
            path := Path(folder, "rows.csv"), np.c_[x, y], "%g", ",", header="x,y", comments=""
        )
        for job, arguments, imports, allowed in (
            ("`basisfit --help`", ["--help"], "typer, rich.console", 1),
            ("`basisfit fit`, 100 rows", ["fit", path, SPLINE], "numpy, scipy.linalg, polars", 2),
        ):
            # They take turns, so that a slow spell of the machine falls on both.
            turns = [
                (run(COMMAND, *arguments, repeats=1)[0], python(f"import {imports}", 1)[0])
                for _ in range(20)
            ]
            ours, bare = np.min(turns, axis=0)
            met = holds(ours <= allowed * bare, f"{job}, {allowed}×")
            print(
                f"| {job} | {ours * 1e3:.0f} ms | `import {imports}`, {bare * 1e3:.0f} ms "
                f"| {ours / bare:.2f}× |"
            )
            passed &= met
    passed &= cubic(x, y)
    for formula in ("y ~ spline(x, size=20)", SPLINE):
        times = timeit.repeat(lambda f=formula: bf.fit(f, {"x": x, "y": y}), number=1, repeat=50)
        print(f"| `{formula}`, 100 rows, imported | {min(times) * 1e3:.1f} ms | | |")
    return passed


SUITES = {"files": files, "small": small}
