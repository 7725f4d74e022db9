"""Race basisfit against its peers, each job in a process of its own, and print Markdown tables.

Run: uv run --group bench python benchmarks/speed.py [JOB ...]
The additive job needs Rscript with mgcv, and the file jobs about 4 GB of temporary disk.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
import tracemalloc

import processes
from workloads import WORKLOADS

ADDRESS_SPACE = 18 << 30
TIMEOUT = 600


def best_time(call, budget=2.0):
    """The least of at least two timings, and the last result."""
    times = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 30):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def race(name, scale):
    """Runs in the child. At a larger scale the peer is left out, as it may not fit in memory."""
    contest = WORKLOADS[name].build(WORKLOADS[name].rows * scale)
    contest.ours()
    seconds, ours = best_time(contest.ours)
    tracemalloc.start()
    contest.ours()
    found = {"ours": seconds, "megabytes": tracemalloc.get_traced_memory()[1] / 1e6}
    tracemalloc.stop()
    if scale == 1:
        found["peer"], theirs = (
            contest.peer() if contest.peer_times_itself else best_time(contest.peer)
        )
        found["gap"] = contest.gap(ours, theirs)
        found["agree"] = found["gap"] <= contest.tolerance
    return found


def in_child(name, scale):
    finished = subprocess.run(
        [sys.executable, __file__, name, "--child", str(scale)],
        stdout=subprocess.PIPE,
        timeout=TIMEOUT,
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE)),
    )
    return json.loads(finished.stdout)


def table(names, tenfold):
    """Print a row for each job, and say whether every answer agreed and every target was met."""
    print("| Job | Rows | Peer | Ours | Peer's | Ratio | Differ by | Memory | 10× the rows |")
    print("|---|--:|---|--:|--:|--:|--:|--:|--:|")
    passed = True
    for name in names:
        work, found = WORKLOADS[name], in_child(name, 1)
        ratio, larger = found["peer"] / found["ours"], ""
        if tenfold:
            more = in_child(name, 10)
            larger = f"{more['ours'] * 1e3:,.0f} ms, {more['megabytes']:.0f} MB"
        print(
            f"| {work.job} | {work.rows:,} | {work.peer} | {found['ours'] * 1e3:,.1f} ms "
            f"| {found['peer'] * 1e3:,.0f} ms | {ratio:.1f}× "
            f"| {found['gap']:.0e}{' (DISAGREE)' * (not found['agree'])} "
            f"| {found['megabytes']:.0f} MB | {larger} |",
            flush=True,
        )
        passed &= processes.holds(ratio >= (work.target or 0), f"{work.job}, {work.target}×")
        passed &= found["agree"]
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    everything = [*WORKLOADS, *processes.SUITES]
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(everything)}; by default all")
    parser.add_argument("--quick", action="store_true", help="leave out ten times the rows")
    parser.add_argument("--child", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(everything):
        parser.error(f"no such job: {', '.join(unknown)}")
    if arguments.child:
        print(json.dumps(race(arguments.jobs[0], arguments.child)))
        return 0
    # Children inherit this: OpenBLAS may use the processor's own kernels, and Python its cache.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    jobs = arguments.jobs or everything
    races = [job for job in jobs if job in WORKLOADS]
    passed = [table(races, not arguments.quick)] if races else []
    passed += [processes.SUITES[job]() for job in jobs if job in processes.SUITES]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
