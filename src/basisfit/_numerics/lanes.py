"""A vector instruction for kernels. Importing this loads numba, so import it late.

numba vectorises long loops, but not four neighbouring additions at a computed address.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic
def add_lanes(typing_context: Any, totals: Any, at: Any, scale: Any, lanes: Any) -> Any:
    """``totals[at : at + len(lanes)] += scale * lanes``, unchecked, for a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, offset, factor, values = arguments
        vector = ir.VectorType(ir.DoubleType(), lanes.count)
        packed = spread = ir.Constant(vector, ir.Undefined)
        for lane in range(lanes.count):
            index = ir.Constant(ir.IntType(32), lane)
            packed = builder.insert_element(packed, builder.extract_value(values, lane), index)
            spread = builder.insert_element(spread, factor, index)
        start = context.make_array(totals)(context, builder, array).data
        address = builder.bitcast(builder.gep(start, [offset]), vector.as_pointer())
        product = builder.fmul(packed, spread, flags=["contract"])
        total = builder.fadd(builder.load(address, align=8), product, flags=["contract"])
        builder.store(total, address, align=8)

    return types.void(totals, types.intp, types.float64, lanes), generate
