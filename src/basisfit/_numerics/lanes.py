"""Vector instructions for kernels. Importing this loads numba, so import it late.

numba vectorises long loops, but not a few neighbouring elements at a computed address.
Arrays must be contiguous, and no bound is checked.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic

# Eight doubles fill a cache line, and the widest vector register (AVX-512).
TURNED_LANES = 8


def _instruction_for(meaning: Callable[..., None]) -> Any:
    """An intrinsic that does what ``meaning`` does, which runs in its place if numba is off."""
    return (lambda _: meaning) if config.DISABLE_JIT else intrinsic  # type: ignore[attr-defined]


def _add(totals: Any, at: int, scale: float, lanes: tuple[float, ...]) -> None:
    totals.flat[at : at + len(lanes)] += scale * np.array(lanes)


def _turn(u: Any, u_at: int, x: Any, x_at: int, turn: tuple[float, float, float]) -> None:
    us, xs = slice(u_at, u_at + TURNED_LANES), slice(x_at, x_at + TURNED_LANES)
    (a, b, c), old, new = turn, u.flat[us], x.flat[xs]
    x.flat[xs], u.flat[us] = new + a * old, b * old + c * new


@_instruction_for(_add)
def add_lanes(typing_context: Any, totals: Any, at: Any, scale: Any, lanes: Any) -> Any:
    """Add a multiple of a tuple to neighbouring elements."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, offset, factor, values = arguments
        packed = _packed(builder, [builder.extract_value(values, i) for i in range(lanes.count)])
        view = context.make_array(totals)(context, builder, array)
        address = _address(builder, view, offset, lanes.count)
        total = _plus_product(builder, builder.load(address, align=8), factor, packed)
        builder.store(total, address, align=8)

    return types.void(totals, types.intp, types.float64, lanes), generate


@_instruction_for(_turn)
def turn_lanes(typing_context: Any, u: Any, u_at: Any, x: Any, x_at: Any, turn: Any) -> Any:
    """Apply one rotation to `TURNED_LANES` neighbouring elements of two arrays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        addresses = [
            _address(builder, context.make_array(kind)(context, builder, array), at, TURNED_LANES)
            for kind, array, at in ((u, *arguments[:2]), (x, *arguments[2:4]))
        ]
        old, new = (builder.load(address, align=8) for address in addresses)
        a, b, c = (builder.extract_value(arguments[4], i) for i in range(3))
        kept = builder.fmul(old, _packed(builder, [b] * TURNED_LANES))
        builder.store(_plus_product(builder, kept, c, new), addresses[0], align=8)
        builder.store(_plus_product(builder, new, a, old), addresses[1], align=8)

    return types.void(u, types.intp, x, types.intp, turn), generate


def _address(builder: Any, array: Any, offset: Any, lanes: int) -> Any:
    pointer = ir.VectorType(ir.DoubleType(), lanes).as_pointer()
    return builder.bitcast(builder.gep(array.data, [offset]), pointer)


def _packed(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(ir.DoubleType(), len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.Constant(ir.IntType(32), lane))
    return vector


def _plus_product(builder: Any, total: Any, factor: Any, vector: Any) -> Any:
    product = builder.fmul(
        vector, _packed(builder, [factor] * vector.type.count), flags=["contract"]
    )
    return builder.fadd(total, product, flags=["contract"])
