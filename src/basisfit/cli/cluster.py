"""``--scheduler`` and ``--workers``: a Dask cluster whose workers read the files themselves."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from basisfit import __version__
from basisfit._errors import BasisfitError
from basisfit.cli.console import say
from basisfit.io.file import File
from basisfit.rows.cluster.file_parts import FileParts
from basisfit.rows.cluster.parquet_parts import ParquetParts
from basisfit.rows.cluster.partitioned import Partitioned
from basisfit.rows.files.text import FileSource
from basisfit.rows.source import Source
from basisfit.rows.subset import Subset, SubsetSource

CONNECT_SECONDS = 10  # a third of Dask's own wait, as a person is watching
WORKER_SECONDS = 60  # time for a new process to import NumPy from a slow disk
_MOST_WORKERS = 256  # more processes than one machine has cores is a slip of the keys


@contextmanager
def on_cluster(
    source: Source, file: Any, scheduler: str | None, workers: int | None
) -> Iterator[Source]:
    """The rows of ``source``, which is ``file`` opened here, as partitions on a cluster."""
    if isinstance(source, SubsetSource) and isinstance(file, Subset):
        with on_cluster(source.whole, file.data, scheduler, workers) as whole:
            yield SubsetSource(whole, source.test)
        return
    if (scheduler is None) == (workers is None):
        raise BasisfitError("give either --scheduler, to join a cluster, or --workers")
    if workers is not None and not 1 <= workers <= _MOST_WORKERS:
        raise BasisfitError(f"--workers must be from 1 to {_MOST_WORKERS}, not {workers}")
    if file.path == "-" or not source.repeatable:
        raise BasisfitError("workers cannot read a pipe; save the rows to a file first")
    try:
        import distributed
        import pyarrow  # noqa: F401
    except ImportError:
        raise BasisfitError("a cluster needs Dask: pip install 'basisfit[dask]'") from None

    with ExitStack() as stack:
        # Dask logs every lost connection with a traceback; what matters comes back as an error.
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        if scheduler is not None:
            _require_workers(stack.enter_context(_connect(scheduler)), scheduler)
        else:
            stack.enter_context(local_client(workers or 1))
        try:
            parts = _in_parts(source, file)
            if len(parts.parts) == 1:
                say("note: one worker reads all the data, which is small or cannot be split")
            yield parts
        except distributed.KilledWorker:
            raise BasisfitError(
                "one part of the data stopped every worker that took it; give them more memory"
            ) from None
        except (distributed.comm.CommClosedError, CancelledError):
            raise BasisfitError("the scheduler was lost during the fit; see its log") from None


@contextmanager
def local_client(workers: int) -> Iterator[Any]:
    """Worker processes of one thread each, which listen on loopback only, with no dashboard."""
    import dask
    from distributed import Client, LocalCluster

    # Without these addresses, each process would serve its status on every interface.
    status = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    # Dask has malloc give back every block that is freed, and the next then faults in afresh.
    untrimmed = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
    with (
        dask.config.set(untrimmed),
        LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            memory_limit=1 / workers,
            host="127.0.0.1",
            scheduler_kwargs=status,
            silence_logs=logging.CRITICAL,
            env={"POLARS_MAX_THREADS": "1"},
        ) as cluster,
    ):
        cluster.new_spec["options"].update(status)
        cluster.scale(workers)
        with Client(cluster) as client:
            try:
                client.wait_for_workers(workers, timeout=WORKER_SECONDS)
            except TimeoutError:
                raise BasisfitError(f"{workers} workers did not start; ask for fewer") from None
            yield client


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError):
        raise BasisfitError(
            f"no Dask scheduler answers at {address!r}; check that it runs, and that the address "
            "is like tcp://host:8786"
        ) from None


def _require_workers(client: Any, address: str) -> None:
    def version() -> str:  # nested, so that it is sent whole to a worker that lacks this module
        try:
            import basisfit
        except ImportError:
            return "no basisfit"
        return f"basisfit {basisfit.__version__}"

    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise BasisfitError(f"the scheduler at {address!r} has no workers; start some") from None
    for worker, found in client.run(version).items():
        if found != f"basisfit {__version__}":
            raise BasisfitError(f"worker {worker} has {found}; install basisfit {__version__}")


def _in_parts(source: Source, file: File) -> Partitioned:

    if isinstance(source, FileSource):
        return FileParts(source)
    return ParquetParts(source, file)
