"""GC-MC's two sparse primitives, with their gradients.

Products run on `embedding_bag`, which is a CSR product by another name and the fastest one that torch has
on a CPU. Its own backward pass sorts the indices on every call, so ours multiplies by the transpose instead.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.kernels.compiling import kernel

# torch says once in a process that sparse CSR is in beta. Spending that here leaves the host's filters alone.
with warnings.catch_warnings(action="ignore"):
    torch.zeros(1, 1).to_sparse_csr()


@dataclass
class SparseRows:
    """A CSR matrix with int32 indices. Without `weights`, every entry is 1."""

    offsets: Ints
    columns: Ints
    width: int
    device: torch.device
    weights: Floats | None = None

    def __matmul__(self, dense: Tensor) -> Tensor:
        if dense.requires_grad and torch.is_grad_enabled():
            product: Tensor = _Product.apply(dense, self)  # type: ignore[no-untyped-call]
            return product
        return self.weighted(dense, self._weights)

    def sampled(self, left: Tensor, right: Tensor) -> Tensor:
        """The entries of `left @ right.T` at this matrix's positions, in its order."""
        entries: Tensor = _Sampled.apply(left, right, self)  # type: ignore[no-untyped-call]
        return entries

    def weighted(self, dense: Tensor, weights: Tensor | None) -> Tensor:
        offsets, columns = self.indices
        return embedding_bag(
            columns, dense.detach(), offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )

    @cached_property
    def indices(self) -> tuple[Tensor, Tensor]:
        return self._tensor(self.offsets), self._tensor(self.columns)

    @cached_property
    def transposed(self) -> "SparseRows":
        return self._transpose(self.weights)

    @cached_property
    def transposed_order(self) -> tuple["SparseRows", Tensor]:
        """The transposed pattern, and the position that each of its entries has here."""
        flipped = self._transpose(np.arange(len(self.columns), dtype=np.int32).view(np.float32))
        assert flipped.weights is not None
        return flipped, self._tensor(flipped.weights.view(np.int32))

    @cached_property
    def _weights(self) -> Tensor | None:
        return None if self.weights is None else self._tensor(self.weights)

    def _transpose(self, weights: Floats | None) -> "SparseRows":
        given = np.empty(0, np.float32) if weights is None else weights
        offsets, columns, moved = _transpose(self.offsets, self.columns, given, self.width)
        height = len(self.offsets) - 1
        return SparseRows(offsets, columns, height, self.device, None if weights is None else moved)

    def _tensor(self, array: Ints | Floats) -> Tensor:
        return torch.from_numpy(array).to(self.device)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: SparseRows) -> Tensor:
        ctx.matrix = matrix
        return matrix @ dense

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.transposed @ gradients[0].contiguous(), None


class _Sampled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, pattern: SparseRows) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(left, right)
        zeros = left.new_zeros(len(pattern.columns))
        mask = torch.sparse_csr_tensor(*pattern.indices, zeros, (len(left), len(right)), check_invariants=False)
        entries: Tensor = torch.sparse.sampled_addmm(mask, left, right.T).values()
        return entries

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        left, right = ctx.saved_tensors
        gradient = gradients[0].contiguous()
        flipped, order = ctx.pattern.transposed_order
        return (
            ctx.pattern.weighted(right, gradient),
            flipped.weighted(left, gradient.index_select(0, order)),
            None,
        )


@kernel
def _transpose(offsets: Ints, columns: Ints, weights: Floats, width: int) -> tuple[Ints, Ints, Floats]:
    ends = np.zeros(width + 2, np.int32)
    for entry in range(len(columns)):
        ends[np.uint32(columns[entry] + 2)] += 1
    for column in range(width):
        ends[column + 2] += ends[column + 1]
    rows = np.empty(len(columns), np.int32)
    moved = np.empty(len(weights), np.float32)
    for row in range(len(offsets) - 1):
        for entry in range(np.uint32(offsets[row]), np.uint32(offsets[row + 1])):
            slot = np.uint32(columns[entry] + 1)
            at = np.uint32(ends[slot])
            ends[slot] += 1
            rows[at] = row
            if len(weights):
                moved[at] = weights[entry]
    return ends[:-1], rows, moved
