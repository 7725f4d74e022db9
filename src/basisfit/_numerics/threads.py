"""Threads over fixed blocks, merged in a fixed order, so that their number changes no result."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from basisfit._errors import BasisfitError

Item = TypeVar("Item")
Result = TypeVar("Result")

_serial = ContextVar("serial", default=False)


def thread_count() -> int:
    """``BASISFIT_THREADS``, or else the cores that this process may use."""
    if _serial.get():
        return 1
    if setting := os.environ.get("BASISFIT_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise BasisfitError(f"BASISFIT_THREADS must be 1 or more, not {setting!r}")
        return int(setting)
    return len(_cores()) or os.cpu_count() or 1


def _cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


@contextmanager
def serial() -> Iterator[None]:
    """Start no threads inside: for work that is already one of many, as on a cluster."""
    token = _serial.set(True)
    try:
        with single_threaded_blas():
            yield
    finally:
        _serial.reset(token)


@functools.cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """The limit is process-wide, so the first thread in sets it and the last out restores it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.before: list[tuple[Any, int]] = []  # each library, and the threads that it had

    def __enter__(self) -> None:
        with self.lock:
            if self.holders == 0:
                self.before = [(own, own.get_num_threads()) for own in _blas_libraries()]
                for library, _ in self.before:
                    library.set_num_threads(1)
            self.holders += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders = max(self.holders - 1, 0)
            if self.holders == 0:
                for library, threads in self.before:
                    library.set_num_threads(threads)


_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.reset)


def single_threaded_blas() -> AbstractContextManager[None]:
    """Keep BLAS from competing with our threads, and from spinning on small matrices."""
    return _limit


def blocks(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most ``size`` that cover ``range(length)``."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def even_blocks(length: int, size: int) -> list[slice]:
    """Like `blocks`, but equal and, if more than one, even in number: no thread waits long."""
    count = 1 if length <= size else 2 * -(-length // (2 * size))
    return blocks(length, max(-(-length // count), 1))


def _start_worker(cores: list[int]) -> None:
    """Take a core: a job can be over before the scheduler spreads threads that share one."""
    _serial.set(True)
    with suppress(IndexError, OSError):
        os.sched_setaffinity(0, [cores.pop()])


def ordered_map(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like ``map``, on threads, with few results waiting at a time."""
    threads = min(thread_count(), len(items))
    if threads <= 1:
        yield from map(work, items)
        return
    cores = _cores() if threads == len(_cores()) else []
    # A pool per call leaves no thread behind to break a later fork.
    with (
        single_threaded_blas(),
        ThreadPoolExecutor(threads, initializer=_start_worker, initargs=(cores,)) as pool,
    ):
        yield from _in_order(pool, work, items, waiting=2 * threads)


def run_all(work: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Run ``work`` on every item, on threads, for what it writes."""
    deque(ordered_map(work, items), maxlen=0)


def map_ahead(work: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[Result]:
    """Like ``map``, but working on later items while the caller is busy with this one."""
    if thread_count() == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(2) as pool:
        yield from _in_order(pool, work, items, waiting=4)


def _in_order(
    pool: ThreadPoolExecutor, work: Callable[[Item], Result], items: Iterable[Item], waiting: int
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(work, item))
        if len(pending) > waiting:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
