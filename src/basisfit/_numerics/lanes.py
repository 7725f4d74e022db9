"""Vector instructions for kernels, each a plain function until numba is taught its machine code.

numba vectorises long loops, but not a few neighbouring elements at a computed address.
Arrays must be contiguous, and no bound is checked.
"""

import functools
import math
from typing import Any

import numpy as np

from basisfit._types import Floats

# Eight doubles fill a cache line, and the widest vector register (AVX-512).
LANES = 8
# This many sums of `LANES`, and what they multiply, just fill the sixteen registers of AVX2.
TILE = 6


def aligned_zeros(*shape: int) -> Floats:
    """An array that starts a cache line: a vector that straddles two is much slower to use."""
    size = math.prod(shape)
    room = np.zeros(size + LANES)
    start = -room.ctypes.data // 8 % LANES
    return room[start : start + size].reshape(shape)


def add_lanes(totals: Any, at: int, scale: float, lanes: tuple[float, ...]) -> None:
    """Add a multiple of a tuple to neighbouring elements."""
    totals.flat[at : at + len(lanes)] += scale * np.array(lanes)


def turn_lanes(u: Any, u_at: int, x: Any, x_at: int, turn: tuple[float, float, float]) -> None:
    """Apply one rotation to `LANES` neighbouring elements of two arrays."""
    us, xs = slice(u_at, u_at + LANES), slice(x_at, x_at + LANES)
    (a, b, c), old, new = turn, u.flat[us], x.flat[xs]
    x.flat[xs], u.flat[us] = new + a * old, b * old + c * new


def add_tile(totals: Any, matrix: Any, i: int, j: int) -> None:
    """Add to ``totals`` the `TILE` by `LANES` elements of matrixᵀmatrix that start at (i, j)."""
    rows, columns = slice(i, i + TILE), slice(j, j + LANES)
    totals[rows, columns] += matrix[:, rows].T @ matrix[:, columns]


def prefetch(array: Any, at: int) -> None:
    """Start to fetch an element's cache line from memory. Any place is safe, even past the end."""


@functools.cache
def teach_numba() -> None:
    """Register the types and the code of each instruction."""
    from numba import types
    from numba.extending import lower_builtin, type_callable

    def adding(totals: Any, at: Any, scale: Any, lanes: Any) -> Any:
        return types.void(totals, types.intp, types.float64, lanes)

    def turning(u: Any, u_at: Any, x: Any, x_at: Any, turn: Any) -> Any:
        return types.void(u, types.intp, x, types.intp, turn)

    def tiling(totals: Any, matrix: Any, i: Any, j: Any) -> Any:
        return types.void(totals, matrix, types.intp, types.intp)

    def fetching(array: Any, at: Any) -> Any:
        return types.void(array, types.intp)

    type_callable(add_lanes)(lambda _: adding)
    type_callable(turn_lanes)(lambda _: turning)
    type_callable(add_tile)(lambda _: tiling)
    type_callable(prefetch)(lambda _: fetching)
    lower_builtin(add_lanes, types.VarArg(types.Any))(_adding_code)
    lower_builtin(turn_lanes, types.VarArg(types.Any))(_turning_code)
    lower_builtin(add_tile, types.VarArg(types.Any))(_tiling_code)
    lower_builtin(prefetch, types.VarArg(types.Any))(_fetching_code)


def _adding_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (array, offset, factor, values), count = arguments, signature.args[3].count
    packed = _packed(builder, [builder.extract_value(values, i) for i in range(count)])
    view = context.make_array(signature.args[0])(context, builder, array)
    address = _address(builder, view, offset, count)
    total = _plus_product(builder, builder.load(address, align=8), factor, packed)
    builder.store(total, address, align=8)
    return context.get_dummy_value()


def _turning_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    u, x = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2))
    u_address = _address(builder, u, arguments[1], LANES)
    x_address = _address(builder, x, arguments[3], LANES)
    old, new = builder.load(u_address, align=8), builder.load(x_address, align=8)
    a, b, c = (builder.extract_value(arguments[4], i) for i in range(3))
    kept = builder.fmul(old, _packed(builder, [b] * LANES))
    builder.store(_plus_product(builder, kept, c, new), u_address, align=8)
    builder.store(_plus_product(builder, new, a, old), x_address, align=8)
    return context.get_dummy_value()


def _tiling_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    from numba.core import cgutils

    totals, matrix = (
        context.make_array(signature.args[k])(context, builder, arguments[k]) for k in (0, 1)
    )
    (count, stride), (i, j) = cgutils.unpack_tuple(builder, matrix.shape), arguments[2:]
    places = [builder.add(i, i.type(k)) for k in range(TILE)]
    zeros = _address(builder, matrix, j, LANES).type.pointee(None)
    sums = [cgutils.alloca_once_value(builder, zeros) for _ in places]
    with cgutils.for_range(builder, count) as loop:
        row = builder.mul(loop.index, stride)
        lanes = builder.load(_address(builder, matrix, builder.add(row, j), LANES), align=8)
        for place, total in zip(places, sums, strict=True):
            factor = builder.load(builder.gep(matrix.data, [builder.add(row, place)]))
            builder.store(_plus_product(builder, builder.load(total), factor, lanes), total)
    for place, total in zip(places, sums, strict=True):
        row = builder.mul(place, builder.extract_value(totals.shape, 1))
        address = _address(builder, totals, builder.add(row, j), LANES)
        more = builder.fadd(builder.load(address, align=8), builder.load(total))
        builder.store(more, address, align=8)
    return context.get_dummy_value()


def _fetching_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    from llvmlite import ir

    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    address, flag = builder.gep(array.data, [arguments[1]]), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
    fetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
    builder.call(fetch, [address, flag(0), flag(3), flag(1)])  # to read, to keep, as data
    return context.get_dummy_value()


def _address(builder: Any, array: Any, offset: Any, lanes: int) -> Any:
    from llvmlite import ir

    pointer = ir.VectorType(ir.DoubleType(), lanes).as_pointer()
    return builder.bitcast(builder.gep(array.data, [offset]), pointer)


def _packed(builder: Any, values: list[Any]) -> Any:
    from llvmlite import ir

    vector = ir.Constant(ir.VectorType(ir.DoubleType(), len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.Constant(ir.IntType(32), lane))
    return vector


def _plus_product(builder: Any, total: Any, factor: Any, vector: Any) -> Any:
    product = builder.fmul(
        vector, _packed(builder, [factor] * vector.type.count), flags=["contract"]
    )
    return builder.fadd(total, product, flags=["contract"])
