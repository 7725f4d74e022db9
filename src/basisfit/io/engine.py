"""polars, as ``pl``: imported at its first use, since a small fit never repays loading it."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from basisfit._errors import BasisfitError


class _Polars:
    _process: int | None = None

    def __getattr__(self, name: str) -> Any:
        # A fork copies none of polars' threads, and it would wait for them for ever.
        self._process = self._process or os.getpid()
        if self._process != os.getpid():
            raise BasisfitError(
                "a forked process cannot read Parquet or large text once its parent has; start it "
                "with multiprocessing.get_context('spawn') or 'forkserver', or pass it the rows"
            )
        return getattr(_imported(), name)


@cache
def _imported() -> Any:
    import polars

    if os.name == "posix":  # polars' handler of Ctrl-C would resume a wait for standard input
        signal.siginterrupt(signal.SIGINT, True)
    return polars


if TYPE_CHECKING:
    import polars as pl
else:
    pl = _Polars()


@contextmanager
def polars_errors(owner: str) -> Iterator[None]:
    """Report a failure inside polars as our own error."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise BasisfitError(f"cannot read {owner}: {reason}") from None
