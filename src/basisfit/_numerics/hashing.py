"""Pseudo-random numbers that depend on a position alone, not on what was drawn before."""

import numpy as np

from basisfit._types import Integers


def scramble(positions: Integers, salt: int) -> Integers:
    """A well-mixed 31-bit number for each position (with SplitMix64's multipliers)."""
    mixed = positions.astype(np.uint64) + np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(multiplier)
    return (mixed >> np.uint64(33)).astype(np.int64)
