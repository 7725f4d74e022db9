"""Loops that numba compiles on their first call."""

import functools
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from basisfit._numerics.lanes import teach_numba

# Loading numba costs some tenths of a second, which fewer rows than this do not repay.
COMPILE_FROM_ROWS = 100_000


def worth_compiling(rows: int, columns: int = 0) -> bool:
    """Whether a job should take the compiled path. Past 100 columns, fewer rows repay it."""
    repays = rows * min(max(columns / 100, 1) ** 2, 25) >= COMPILE_FROM_ROWS
    return repays and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop, lazily, to run without the GIL. A kernel cannot call another.

    Sums may be reordered, so that they vectorise; comparisons with NaN keep their meaning.
    """
    compiled: Any = None

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        try:
            compiled = compiled or _jit(function, cache=True)
            return compiled(*arguments)
        except MemoryError:  # the one error that can come once the loop has begun to write
            raise
        except Exception:  # a cache on disk can be damaged, full or out of reach in many ways
            with suppress(Exception):
                _jit(function, cache=True).recompile()  # empties it for the next process
            compiled = _jit(function, cache=False)
        return compiled(*arguments)

    return call


def _jit(function: Callable[..., Any], cache: bool) -> Any:
    import numba

    teach_numba()
    options: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    return numba.njit(nogil=True, cache=cache, **options)(function)


def uniform(values: np.ndarray) -> np.ndarray:
    """A contiguous read-only view or copy: numba compiles again for any other layout."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view
