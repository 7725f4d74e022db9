"""Rates that are constant in stretches, by the taut string."""

from typing import Any

import numpy as np

from basisfit._numerics.band_loops import is_long
from basisfit._numerics.kernel import kernel, uniform
from basisfit._types import Floats


def fused_rates(counts: Floats, exposures: Floats, costs: Floats) -> Floats:
    """The r that minimises Σ (exposureᵢ · rᵢ − countᵢ · ln rᵢ) + Σ costᵢ · |ln rᵢ₊₁ − ln rᵢ|.

    They are the slopes of a string pulled taut within ±``costs`` of the summed counts, against the
    summed exposures. The sums start again at each corner, as exposures may differ by 10³⁰.
    """
    rates, rooms = np.empty(len(counts)), np.append(costs, 0.0)
    if is_long(len(counts)):
        _compiled_pull(uniform(counts), uniform(exposures), uniform(rooms), rates)
    else:
        _pull(counts.tolist(), exposures.tolist(), rooms.tolist(), rates)
    return rates


def _pull(counts: Any, exposures: Any, rooms: Any, rates: Floats) -> None:
    start, offset, last = 0, 0.0, len(rates) - 1
    while start <= last:
        rise, run, least, most, floor_at, ceiling_at = offset, 0.0, -np.inf, np.inf, start, start
        for place in range(start, last + 1):
            rise, run, room = rise + counts[place], run + exposures[place], rooms[place]
            low, high = (rise - room) / run, (rise + room) / run
            if low > most:
                end, rate, offset = ceiling_at, most, -rooms[ceiling_at]
                break
            if high < least:
                end, rate, offset = floor_at, least, rooms[floor_at]
                break
            if low >= least:
                least, floor_at = low, place
            if high <= most:
                most, ceiling_at = high, place
        else:
            end, rate = last, low
        rates[start : end + 1], start = rate, end + 1


_compiled_pull = kernel(_pull)
