"""Vector instructions for kernels. Importing this loads numba, so import it late.

numba vectorises long loops, but not a few neighbouring elements at a computed address.
Arrays must be contiguous, and no bound is checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

TURNED_LANES = 8


@intrinsic
def add_lanes(typing_context: Any, totals: Any, at: Any, scale: Any, lanes: Any) -> Any:
    """``totals[at : at + len(lanes)] += scale * lanes``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, offset, factor, values = arguments
        packed = _packed(builder, [builder.extract_value(values, i) for i in range(lanes.count)])
        view = context.make_array(totals)(context, builder, array)
        address = _address(builder, view, offset, lanes.count)
        total = _plus_product(builder, builder.load(address, align=8), factor, packed)
        builder.store(total, address, align=8)

    return types.void(totals, types.intp, types.float64, lanes), generate


@intrinsic
def turn_lanes(typing_context: Any, u: Any, u_at: Any, x: Any, x_at: Any, turn: Any) -> Any:
    """``x, u = x + a * u, b * u + c * x`` in `TURNED_LANES` places; ``turn`` is (a, b, c)."""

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
