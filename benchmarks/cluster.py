"""One Dask worker and two against threads, and the bytes that each partition sends.

python benchmarks/cluster.py [--rows 30000000] [--formula 'y ~ spline(x, size=30)']
"""

import argparse
import pickle
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import basisfit as bf
from basisfit.cli.cluster import local_client, on_cluster
from basisfit.fitting.method import Method
from basisfit.fitting.pipeline import fit_request
from basisfit.fitting.request import as_formula, open_requests
from basisfit.rows.source import Source

BLOCK = 1_000_000


def write_rows(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, BLOCK):
            x = rng.uniform(0, 10, min(BLOCK, rows - start))
            block = pl.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.3, len(x))})
            block.write_csv(file, include_header=start == 0, float_precision=6)


class Weighed(Source):
    """Records, for each pass, the pickled size of the work and of each partition's result."""

    distributed = True

    def __init__(self, source: Source) -> None:
        self.source, self.names, self.passes = source, source.names, []

    def kind(self, name):
        return self.source.kind(name)

    def batches(self, names):
        raise RuntimeError("this fit would bring the rows to the client")

    def reduce(self, names, work, merge):
        def weighed(batches, number):
            result = work(batches, number)
            return result, [len(pickle.dumps(result, pickle.HIGHEST_PROTOCOL))]

        result, sizes = self.source.reduce(
            names, weighed, lambda first, later: (merge(first[0], later[0]), first[1] + later[1])
        )
        self.passes.append((type(result[0] if isinstance(result, list) else result), sizes))
        return result


def fit_on(address: str, path: Path, formula: str, wrap=lambda source: source):
    """As the command does it, from opening the file to the solution."""
    start = time.perf_counter()
    source, (request,) = open_requests([as_formula(formula)], path)
    with on_cluster(source, bf.File(path), address, None) as parts:
        parts = wrap(parts)
        return bf.Fit(*fit_request(request, parts, Method())), time.perf_counter() - start, parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--formula", default="y ~ spline(x, size=30)")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    grid = np.linspace(0, 10, 1001)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        write_rows(path, options.rows)
        size = path.stat().st_size
        print(f"{options.formula}: {options.rows:,} rows, {size / 1e6:,.0f} MB of CSV\n")
        print("| Run | Start-up, s | Fit, s | Rows a second | Of threads' | Largest difference |")
        print("|---|--:|--:|--:|--:|--:|")

        def show(label, start_up, seconds, fit):
            gap = np.abs(fit.predict(grid) - local.predict(grid)).max()
            print(
                f"| {label} | {start_up:.1f} | {seconds:.2f} | {options.rows / seconds:,.0f} "
                f"| {min(times) / seconds:.2f}× | {gap:.0e} |"
            )

        times = []
        for _ in range(options.repeats):
            start = time.perf_counter()
            local = bf.fit(options.formula, path)
            times.append(time.perf_counter() - start)
        show("Threads", 0, min(times), local)

        for workers in (1, 2):
            start = time.perf_counter()
            with local_client(workers) as client:
                start_up, address = time.perf_counter() - start, client.scheduler.address
                # This run is not timed, so it also lets the workers load their modules.
                weighed = fit_on(address, path, options.formula, Weighed)[2]
                runs = [fit_on(address, path, options.formula) for _ in range(options.repeats)]
            label = f"{workers} worker{'s' * (workers > 1)}"
            show(label, start_up, min(run[1] for run in runs), runs[0][0])

    count = len(weighed.passes[0][1])
    print(
        f"\n{count} partitions, each {options.rows // count:,} rows and {size // count:,} bytes\n"
    )
    print("| Pass | Bytes sent per partition, mean | Most |\n|---|---|---|")
    for kind, sizes in weighed.passes:
        print(f"| {kind.__name__} | {np.mean(sizes):,.0f} | {max(sizes):,} |")


if __name__ == "__main__":
    main()
