"""The compiled loops that add each row's powers to the totals of its segment.

Totals hold powers in groups of four, which one vector instruction adds.
"""

from basisfit._numerics.kernel import kernel
from basisfit._numerics.lanes import add_lanes
from basisfit._types import Floats, Integers


@kernel
def weigh_column(
    values: Floats, shift: float, weights: Floats, weighted: Floats, squares: Floats
) -> None:
    """For B = [1 | values − shift], write (wB)ᵀ and add BᵀwB. No ``weights`` stands for ones."""
    for start in range(0, len(values), 4096):  # a sum of short sums loses less to rounding
        part, w = values[start : start + 4096], weights[start:]
        constant, column = weighted[0, start:], weighted[1, start:]
        count = total = square = 0.0
        for i in range(len(part)):
            weight, value = w[i] if len(weights) else 1.0, part[i] - shift
            constant[i], column[i] = weight, weight * value
            count, total = count + weight, total + weight * value
            square += weight * value * value
        squares[0, 0] += count
        squares[0, 1] += total
        squares[1, 0] += total
        squares[1, 1] += square


@kernel
def add_moments(
    segments: Integers, u: Floats, weighted: Floats, powers: Floats, crosses: Floats
) -> None:
    """powers[s, p] += weighted[0] · uᵖ, and crosses[j, s, p] += weighted[1 + j] · uᵖ."""
    weights, first, done = weighted[0], weighted[1], 0
    if crosses.shape[2] == 4 and powers.shape[1] == 8:  # a cubic, with one column in the same loop
        own, done = crosses[0], 2
        for i in range(len(u)):
            s, v, w = segments[i], u[i], weights[i]
            lanes = (1.0, v, v * v, v * v * v)
            add_lanes(powers, 8 * s, w, lanes)
            add_lanes(powers, 8 * s + 4, w * ((v * v) * (v * v)), lanes)
            add_lanes(own, 4 * s, first[i], lanes)
    for column in range(done, len(weighted)):
        totals, values = powers if column == 0 else crosses[column - 1], weighted[column]
        count = totals.shape[1]
        if count == 1:
            for i in range(len(u)):
                add_lanes(totals, segments[i], values[i], (1.0,))
        elif count == 4:
            for i in range(len(u)):
                v = u[i]
                add_lanes(totals, 4 * segments[i], values[i], (1.0, v, v * v, v * v * v))
        else:
            for i in range(len(u)):
                v, value = u[i], values[i]
                for p in range(0, count, 4):
                    add_lanes(totals, count * segments[i] + p, value, (1.0, v, v * v, v * v * v))
                    value *= (v * v) * (v * v)


@kernel
def add_pair_moments(
    first: Integers, u: Floats, second: Integers, v: Floats, weights: Floats, moments: Floats
) -> None:
    """moments[s, t, p, q] += weight · uᵖvᵠ."""
    _, stride, u_powers, v_powers = moments.shape
    if u_powers == 4 and v_powers == 4:
        for i in range(len(u)):
            at, value, a, b = 16 * (first[i] * stride + second[i]), weights[i], u[i], v[i]
            lanes = (1.0, b, b * b, b * b * b)
            for p in range(4):
                add_lanes(moments, at + 4 * p, value, lanes)
                value *= a
        return
    for i in range(len(u)):
        at, outer = (first[i] * stride + second[i]) * u_powers * v_powers, weights[i]
        for _ in range(u_powers):
            value = outer
            for _ in range(v_powers):
                add_lanes(moments, at, value, (1.0,))
                at, value = at + 1, value * v[i]
            outer *= u[i]
