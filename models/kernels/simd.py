"""Processor instructions that numba has no word for.

Against plain loops, `add_scaled` makes IGMC 1.3 times as fast. `prefetch` makes it 1.5 times as fast at scoring and
1.25 at training on ten million ratings, and is not used on a graph that fits the cache.
"""

from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_MOST_LANES = 64


@cache
def lanes_for(width: int) -> tuple[bool, ...]:
    """A tuple's length is part of its type, so the kernel is compiled for this many floats at once."""
    return (True,) * max(count for count in range(1, _MOST_LANES + 1) if width % count == 0)


@intrinsic  # type: ignore[untyped-decorator]
def add_scaled(typing: Any, out: Any, at: Any, source: Any, start: Any, weight: Any, lanes: Any) -> Any:
    """`out.flat[at:at + n] += weight * source.flat[start:start + n]` on contiguous float32, as vector instructions.

    numba's own loop would check for overlap and for a remainder on every edge, which costs more than the sum.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), lanes.count)
        target, given = (
            builder.bitcast(
                builder.gep(context.make_array(kind)(context, builder, array).data, [offset]), vector.as_pointer()
            )
            for kind, array, offset in ((out, *values[:2]), (source, *values[2:4]))
        )
        first = builder.insert_element(ir.Constant(vector, None), values[4], ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), lanes.count), None))
        scaled = builder.fmul(builder.load(given, align=4), spread, flags=["contract"])
        builder.store(builder.fadd(builder.load(target, align=4), scaled, flags=["contract"]), target, align=4)

    if not all(array.dtype == types.float32 and array.layout == "C" for array in (out, source)):
        return None
    return types.void(out, types.int64, source, types.int64, types.float32, lanes), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start loading an element into the cache. It never faults, wherever `at` points."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address, number = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        # For reading, into every level, as data.
        builder.call(function, [address, number(0), number(3), number(1)])

    return types.void(array, types.int64), generate
