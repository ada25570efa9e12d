"""GC-MC: van den Berg, Kipf and Welling, "Graph Convolutional Matrix Completion", 2017."""

import numpy as np
import torch
from torch import Tensor, nn

from tastegraph.models.arrays import Flags, Floats, Ints, kernel, mix, padded
from tastegraph.models.config import GCMCConfig
from tastegraph.models.graph import RatingGraph, Rows, Side, lower_bound
from tastegraph.models.levels import Levels, level_of
from tastegraph.models.sparse import SparseRows


class Encoder(nn.Module):
    """Embeds one side's nodes from their ratings: `dense(relu(stack_r sum_{j in N_r(i)} W_r[j] / c_i))`.

    Inputs are one-hot, so `W_r x_j` is a row of `messages` and the convolution is one sparse product. A node
    has no weights of its own, which is why a new or changed one needs no retraining.
    """

    def __init__(self, config: GCMCConfig, levels: Levels, sources: int) -> None:
        super().__init__()
        self.config, self._bounds = config, levels.bounds
        width = max(config.hidden // len(levels), 1)
        bound = (6 / (sources + config.hidden)) ** 0.5
        self.messages = nn.Parameter(torch.empty(sources, len(levels), width).uniform_(-bound, bound))
        self.dense = nn.Linear(len(levels) * width, config.embedding, bias=False)
        nn.init.xavier_uniform_(self.dense.weight)

    def adjacency(self, side: Side, nodes: Ints, silent: Flags | None = None) -> SparseRows:
        """The normalised [nodes * levels, sources * levels] matrix, without the `silent` sources."""
        sources, levels, _ = self.messages.shape
        silent = np.zeros(sources, np.bool_) if silent is None else silent
        offsets, columns, weights = _adjacency(side.rows, nodes, self._bounds, silent)
        return SparseRows(offsets, columns, sources * levels, self.messages.device, weights)

    def forward(self, adjacency: SparseRows) -> Tensor:
        hidden = (adjacency @ self.messages.flatten(0, 1)).view(-1, self.dense.in_features).relu()
        if self.training and self.config.dropout:
            hidden = hidden * _dropout_mask(hidden, self.config.dropout)
        embeddings: Tensor = self.dense(hidden)
        return embeddings


class GCMC(nn.Module):
    """Two encoders and a bilinear decoder: a softmax over levels of `u^T Q_r v`, `Q_r = sum_b comp_rb P_b`."""

    def __init__(self, config: GCMCConfig, levels: Levels, num_users: int, num_items: int) -> None:
        super().__init__()
        self.config, self.levels = config, levels
        self.num_users, self.num_items = num_users, num_items
        self.user_encoder = Encoder(config, levels, num_items)
        self.item_encoder = Encoder(config, levels, num_users)
        self.bases = nn.Parameter(torch.empty(config.num_bases, config.embedding, config.embedding))
        self.comp = nn.Parameter(torch.empty(len(levels), config.num_bases))
        for basis in self.bases.data:
            nn.init.orthogonal_(basis, gain=1.1)
        nn.init.xavier_uniform_(self.comp)

    def forward(self, user_adjacency: SparseRows, item_adjacency: SparseRows, pairs: SparseRows) -> Tensor:
        """Logits, [levels, pairs], for the entries of a [users, items] pattern over the encoded nodes."""
        users, items = self.user_encoder(user_adjacency), self.item_encoder(item_adjacency)
        return self.comp @ torch.stack([pairs.sampled(users @ basis, items) for basis in self.bases])

    def scorer(self, graph: RatingGraph) -> "GCMCScorer":
        return GCMCScorer(self, graph)


class GCMCScorer:
    def __init__(self, network: GCMC, graph: RatingGraph) -> None:
        bases = network.bases.detach()
        self._users = _Embeddings(network.user_encoder, graph.users, bases.transpose(0, 1).flatten(1))
        self._items = _Embeddings(network.item_encoder, graph.items, torch.eye(bases.shape[1]).to(bases))
        self._comp = network.comp.numpy(force=True)
        self._ratings = network.levels.ratings

    def predict(self, users: Ints, items: Ints) -> Floats:
        left, right = self._users.of(users), self._items.of(items)
        left = left.reshape(len(users), self._comp.shape[1], right.shape[1])
        logits = self._comp @ np.einsum("pbd,pd->bp", left, right)
        odds = np.exp(logits - logits.max(0))
        expectation: Floats = self._ratings @ odds / odds.sum(0)
        return expectation


class _Embeddings:
    """One side's embeddings times `projection`, encoded on first use and again after a node's ratings change."""

    def __init__(self, encoder: Encoder, side: Side, projection: Tensor) -> None:
        self._encoder, self._side, self._projection = encoder, side, projection
        self._table = np.zeros((side.size, projection.shape[1]), np.float32)
        self._current_below = np.zeros(side.size, np.int64)

    def of(self, nodes: Ints) -> Floats:
        self._table = padded(self._table, self._side.size)
        self._current_below = padded(self._current_below, self._side.size)
        stale = self._side.writes[nodes] >= self._current_below[nodes]
        if stale.any():
            redo = np.unique(nodes[stale])
            with torch.inference_mode():
                embeddings = self._encoder(self._encoder.adjacency(self._side, redo)) @ self._projection
            self._table[redo] = embeddings.cpu().numpy()
            self._current_below[redo] = self._side.writes[redo] + 1
        return self._table[nodes]


def _dropout_mask(like: Tensor, rate: float) -> Tensor:
    """A scaled dropout mask. Hashing is far faster on a CPU than torch's generator."""
    mask = _hashed_mask(like.numel(), rate, int(torch.randint(2**31, ())))
    return torch.from_numpy(mask).to(like.device).view_as(like)


@kernel
def _hashed_mask(size: int, rate: float, seed: int) -> Floats:
    mask = np.empty(size, np.float32)
    bar, kept = int(rate * 2**31), np.float32(1 / (1 - rate))
    for index in range(size):
        mask[index] = kept * (mix(seed, index) >= bar)
    return mask


@kernel
def _adjacency(rows: Rows, nodes: Ints, bounds: Floats, silent: Flags) -> tuple[Ints, Ints, Floats]:
    """Neighbours past the end of `silent` came after training. They have no weights, and are left out too."""
    levels, most, longest = len(bounds) + 1, 0, 0
    for node in nodes:
        most += rows.degree[node]
        longest = max(longest, rows.degree[node])
    offsets = np.zeros(len(nodes) * levels + 1, np.int32)
    columns, weights = np.empty(most, np.int32), np.empty(most, np.float32)
    heard, heard_levels = np.empty(longest + 1, np.uint64), np.empty(longest, np.uint64)
    for index, node in enumerate(nodes):
        start, count = rows.start[node], 0
        for at in range(start, lower_bound(rows.neighbours, start, start + rows.degree[node], len(silent))):
            heard[np.uint64(count)] = at
            count += not silent[np.uint32(rows.neighbours[np.uint64(at)])]
        ends = offsets[index * levels + 1 : (index + 1) * levels + 1]
        for edge in range(count):
            heard_levels[edge] = level_of(bounds, rows.values[heard[edge]])
            ends[heard_levels[edge]] += 1
        filled = offsets[index * levels]
        for level in range(levels):
            ends[level], filled = filled, filled + ends[level]
        for edge in range(count):
            slot = np.uint32(ends[heard_levels[edge]])
            ends[heard_levels[edge]] += 1
            columns[slot] = rows.neighbours[heard[edge]] * levels + np.int64(heard_levels[edge])
            weights[slot] = 1 / count
    return offsets, columns[: offsets[-1]], weights[: offsets[-1]]
