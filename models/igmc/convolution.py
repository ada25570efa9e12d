"""One R-GCN layer over a batch of subgraphs, with its gradients.

On a CPU, the per-level sums of a few subgraphs at a time go straight into the dense product, so that they never leave
the cache. Elsewhere it is stock torch.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.kernels.scatter import Dense, Edges
from tastegraph.models.kernels.simd import add_scaled, lanes_for

_BLOCK_NODES = 128
_LINE = 16
"""Floats in a cache line. A vector that straddles two takes twice as long to add to."""
_NOTHING = np.zeros((0, 0), np.float32)


@dataclass
class Adjacency:
    """Each rating once, with a weight for each direction. A node's last relation is to itself."""

    starts: Ints
    """[subgraphs + 1, 2]: each one's first node and first edge."""
    links: Ints
    """[3, edges or more]: user, item and level. Nodes count from their subgraph's first."""
    weights: Floats
    """[2, edges or more]: of the message to the user, and of that to the item."""
    relations: int

    def layer(self, x: Dense, matrix: Dense, bias: Dense, targets: Any) -> tuple[Dense, Dense]:
        """`tanh(sums @ matrix + bias)`, where `sums` is [nodes, relations * in]; and its rows `targets`."""
        if isinstance(x, np.ndarray):
            out, _ = self.in_blocks(x, matrix, bias, _NOTHING)
            return np.tanh(out, out=out), out.take(targets, 0)
        if not x.is_cpu:
            return self.portable_layer(x, matrix, bias, targets)
        return _Layer.apply(x, matrix, bias, targets, self)  # type: ignore[no-untyped-call, no-any-return]

    def portable_layer(self, x: Tensor, matrix: Tensor, bias: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        out = torch.addmm(bias, self.directed.portable_product(x).view(len(x), -1), matrix).tanh()
        return out, out.index_select(0, targets)

    @cached_property
    def directed(self) -> Edges:
        """Row `node * relations + level` gathers that node's neighbours of that level."""
        (size, count), relations = self.starts[-1].tolist(), self.relations
        ends = self.links[:2, :count] + np.repeat(self.starts[:-1, 0].astype(np.uint32), np.diff(self.starts[:, 1]))
        nodes = np.arange(size, dtype=np.uint32)
        return Edges(
            np.append(ends * relations + self.links[2, :count], (nodes + 1) * relations - 1),
            np.append(ends[::-1], nodes),
            np.append(self.weights[:, :count], np.ones(size, np.float32)),
            size * relations,
        )

    def in_blocks(
        self, source: Floats, matrix: Floats, bias: Floats, other: Floats, *, transposed: bool = False
    ) -> tuple[Floats, Floats]:
        """`sums @ matrix + bias` and `sums.T @ other`, for the sums of `source`. Either may be left out as empty."""
        graph = self.starts, self.links, self.weights, transposed, self.relations
        return _in_blocks(*graph, source, matrix, bias, other, lanes_for(source.shape[1]))


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, matrix: Tensor, bias: Tensor, targets: Tensor, adjacency: Adjacency
    ) -> tuple[Tensor, Tensor]:
        out, taken = map(torch.from_numpy, adjacency.layer(_array(x), _array(matrix), _array(bias), _array(targets)))
        ctx.adjacency = adjacency
        ctx.save_for_backward(x, matrix, targets, out, taken)
        return out, taken

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None, None]:
        (x, matrix, targets, *results), adjacency = ctx.saved_tensors, ctx.adjacency
        gradient, of_taken = map(torch.ops.aten.tanh_backward, gradients, results)
        for_bias, no_bias = gradient.index_add_(0, targets, of_taken).sum(0), np.zeros(0, np.float32)
        if not ctx.needs_input_grad[0]:
            _, for_matrix = adjacency.in_blocks(_array(x), _NOTHING, no_bias, _array(gradient))
            return None, torch.from_numpy(for_matrix), for_bias, None, None

        def each_transposed(stacked: Tensor) -> Tensor:
            return stacked.view(adjacency.relations, -1, stacked.shape[1]).mT.flatten(0, 1)

        # Summing the gradient along the reversed edges serves both results, so the forward sums need not be kept.
        backwards = _array(each_transposed(matrix))
        for_x, for_matrix = adjacency.in_blocks(_array(gradient), backwards, no_bias, _array(x), transposed=True)
        return torch.from_numpy(for_x), each_transposed(torch.from_numpy(for_matrix)), for_bias, None, None


def _array(tensor: Tensor) -> Any:
    return tensor.detach().contiguous().numpy()


@kernel
def _in_blocks(
    starts: Ints,
    links: Ints,
    weights: Floats,
    transposed: bool,
    relations: int,
    source: Floats,
    matrix: Floats,
    bias: Floats,
    other: Floats,
    lanes: tuple[bool, ...],
) -> tuple[Floats, Floats]:
    to_users, to_items, largest = weights[int(transposed)], weights[int(not transposed)], 0
    for subgraph in range(len(starts) - 1):
        largest = max(largest, starts[subgraph + 1, 0] - starts[subgraph, 0])
    sums, low = _aligned(largest + _BLOCK_NODES, relations * source.shape[1]), 0
    out, total = _aligned(len(source), matrix.shape[1]), np.zeros((sums.shape[1], other.shape[1]), np.float32)
    for subgraph in range(len(starts) - 1):
        first, end, own = (
            starts[subgraph, 0],
            starts[subgraph + 1, 0],
            slice(starts[subgraph, 1], starts[subgraph + 1, 1]),
        )
        edges = links[0][own], links[1][own], links[2][own], to_users[own], to_items[own]
        _sum_by_level(sums[first - low : end - low], source[first:end], *edges, lanes)
        if end - low >= _BLOCK_NODES or end == len(source):
            if matrix.size:
                _add_to_rows(np.dot(sums[: end - low], matrix, out[low:end]), bias)
            if other.size:
                total += np.dot(sums[: end - low].T, other[low:end])
            low = end
    return out, total


@kernel
def _sum_by_level(
    sums: Floats,
    x: Floats,
    users: Ints,
    items: Ints,
    levels: Ints,
    to_users: Floats,
    to_items: Floats,
    lanes: tuple[bool, ...],
) -> None:
    width, row = x.shape[1], sums.shape[1]
    sums.reshape(-1)[:] = 0
    for start in range(0, width, len(lanes)):
        for node in range(len(x)):
            add_scaled(sums, (node + 1) * row - width + start, x, node * width + start, np.float32(1), lanes)
        for edge in range(len(users)):
            user, item, place = np.int64(users[edge]), np.int64(items[edge]), np.int64(levels[edge]) * width + start
            add_scaled(sums, user * row + place, x, item * width + start, to_users[edge], lanes)
            add_scaled(sums, item * row + place, x, user * width + start, to_items[edge], lanes)


@kernel
def _add_to_rows(rows: Floats, bias: Floats) -> None:
    for row in range(len(rows)):
        for column in range(len(bias)):
            rows[row, column] += bias[column]


@kernel
def _aligned(height: int, width: int) -> Floats:
    room = np.empty(height * width + _LINE, np.float32)
    start = -np.int64(room.ctypes.data // 4) % _LINE
    return room[start : start + height * width].reshape(height, width)
