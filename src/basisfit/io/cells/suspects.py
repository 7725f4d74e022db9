"""Numbers that are probably not data: a code for "missing", or a row of totals."""

import re
from collections.abc import Callable

import numpy as np

from basisfit._types import Floats
from basisfit.io.file import option
from basisfit.io.labels import number_text

# Nines, the ends of a 16-bit integer, and the overflow and fill values of SCPI and netCDF.
_CODE = re.compile(r"-1|-9[9.]*|99[9.]*|-3276[78]|32767|65535|-?(1|9\.9\d*)e\+(20|3\d)")


class Tally:
    """Follows a column of numbers through a pass: its sum, and its range without likely codes."""

    def __init__(self) -> None:
        self._low, self._high, self._sum = np.inf, -np.inf, 0.0
        self._codes: dict[float, str] = {}
        self._last: Floats = np.empty(0)

    def add(self, values: Floats, locate: Callable[[int], str]) -> None:
        """Take in the next rows."""
        with np.errstate(all="ignore"):
            self._sum += float(np.nansum(values) if np.isnan(total := values.sum()) else total)
        self._last = np.concatenate([self._last, values]) if len(values) < 100 else values
        ordinary = values
        while len(ordinary):
            low, high = float(np.fmin.reduce(ordinary)), float(np.fmax.reduce(ordinary))
            code = next((end for end in (low, high) if _CODE.fullmatch(f"{end:.12g}")), None)
            if code is None:
                self._low, self._high = min(self._low, low), max(self._high, high)
                return
            self._codes.setdefault(code, locate(int(np.argmax(values == code))))
            ordinary = ordinary[ordinary != code]

    def ends_in_sum(self) -> bool:
        """Whether the last value is the sum of the others."""
        last = float(self._last[-1])
        return abs(self._sum - 2 * last) < 1e-6 * abs(last) and last not in self._last[:-1]

    def warnings(self, name: str) -> dict[str, str]:
        """Name each code that lies far from the other values, or is the only negative one."""
        low, high = self._low, self._high
        return {
            f"{name} {code}": f"column {name!r}, {place}: {number_text(code)} is taken as a value, "
            f"though the others lie from {low:g} to {high:g}; if it means missing, set "
            f"{option('na').replace(' ', f'={number_text(code)} ', 1)}"
            for code, place in self._codes.items()
            if low < high
            and (code != -1 or high >= 100)
            and (max(low - code, code - high) > high - low or code < 0 <= low)
        }
