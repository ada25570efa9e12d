"""A weighted list of edges times a dense matrix.

A subgraph is used once, so sorting its edges into rows would cost more than the product does.
"""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.kernels.simd import add_scaled, lanes_for

Dense = TypeVar("Dense", Tensor, Floats)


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


@kernel
def _scatter(out: Floats, rows: Ints, columns: Ints, weights: Floats, dense: Floats, lanes: tuple[bool, ...]) -> None:
    width = dense.shape[1]
    for start in range(0, width, len(lanes)):
        for edge in range(len(rows)):
            add_scaled(out, rows[edge] * width + start, dense, columns[edge] * width + start, weights[edge], lanes)
