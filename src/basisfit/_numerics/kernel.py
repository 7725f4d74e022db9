"""Loops that numba compiles on their first call."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

# Loading numba costs some tenths of a second, which fewer rows than this do not repay.
COMPILE_FROM_ROWS = 100_000


def worth_compiling(rows: int, columns: int = 0) -> bool:
    """Whether a job should take the compiled path. Past 100 columns, fewer rows repay it."""
    return rows * min(max(columns / 100, 1) ** 2, 5) >= COMPILE_FROM_ROWS


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop, lazily, to run without the GIL. A kernel cannot call another.

    Sums may be reordered, so that they vectorise; comparisons with NaN keep their meaning.
    """

    @functools.cache
    def compiled() -> Callable[..., Any]:
        import numba

        options: dict[str, Any] = {
            "nogil": True,
            "error_model": "numpy",
            "fastmath": {"reassoc", "contract"},
        }
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # no writable folder for the cache
            return numba.njit(**options)(function)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled()(*arguments)

    return call


def uniform(values: np.ndarray) -> np.ndarray:
    """A contiguous read-only view or copy: numba compiles again for any other layout."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view
