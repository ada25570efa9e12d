"""A weighted list of edges times a dense matrix, and the vector instruction that it rests on.

A subgraph is used once, so sorting its edges into rows would cost more than the product does.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from torch import Tensor

from tastegraph.models.arrays import Floats, Ints, kernel

Dense = TypeVar("Dense", Tensor, Floats)

_MOST_LANES = 64


@dataclass
class Edges:
    """A sparse matrix by its entries, in any order."""

    rows: Ints
    columns: Ints
    weights: Floats
    height: int
    _copies: dict[torch.device, list[Tensor]] = field(default_factory=dict, init=False)

    def __matmul__(self, dense: Dense) -> Dense:
        """On a CPU this is compiled. Elsewhere it is stock torch."""
        if isinstance(dense, np.ndarray):
            product = np.zeros((self.height, dense.shape[1]), np.float32)
            _scatter(product, self.rows, self.columns, self.weights, dense, lanes_for(dense.shape[1]))
            return product
        return _Product.apply(dense, self) if dense.is_cpu else self.portable_product(dense)  # type: ignore[no-untyped-call]

    def portable_product(self, dense: Tensor) -> Tensor:
        if dense.device not in self._copies:
            arrays = self.rows.view(np.int32), self.columns.view(np.int32), self.weights
            self._copies[dense.device] = [torch.from_numpy(each).to(dense.device) for each in arrays]
        rows, columns, weights = self._copies[dense.device]
        messages = dense.index_select(0, columns) * weights[:, None]
        return dense.new_zeros(self.height, dense.shape[1]).index_add_(0, rows, messages)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, edges: Edges) -> Tensor:
        ctx.transposed = Edges(edges.columns, edges.rows, edges.weights, len(dense))
        return torch.from_numpy(edges @ dense.detach().contiguous().numpy())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(ctx.transposed @ gradients[0].contiguous().numpy()), None


@cache
def lanes_for(width: int) -> tuple[bool, ...]:
    """A tuple's length is part of its type, so the kernel is compiled for this many floats at once."""
    return (True,) * max(count for count in range(1, _MOST_LANES + 1) if width % count == 0)


@kernel
def _scatter(out: Floats, rows: Ints, columns: Ints, weights: Floats, dense: Floats, lanes: tuple[bool, ...]) -> None:
    width = dense.shape[1]
    for start in range(0, width, len(lanes)):
        for edge in range(len(rows)):
            add_scaled(out, rows[edge] * width + start, dense, columns[edge] * width + start, weights[edge], lanes)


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
