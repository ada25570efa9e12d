"""GC-MC's encoder for one side of the graph."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from tastegraph.models.arrays import Flags, Floats, Ints
from tastegraph.models.data.graph import Rows, Side
from tastegraph.models.data.levels import Levels, level_of
from tastegraph.models.data.side_information import Vocabulary, as_rows
from tastegraph.models.gcmc.config import GCMCConfig
from tastegraph.models.gcmc.dropout import relu_dropout_linear
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.kernels.sparse import SparseRows


@dataclass(frozen=True)
class EncoderInput:
    adjacency: SparseRows
    """Normalised. Column `source * levels + level`; a row for each node or, to stack, for each node and level."""
    features: sparse.csr_array | None


class Encoder(nn.Module):
    """`dense(relu(accumulate_r sum_{j in N_r(i)} W_r[j] / c_ij))`, plus side information at the dense layer.

    Inputs are one-hot, so `W_r x_j` is a row of `messages` and the convolution is one sparse product. A node has
    no weights of its own, which is why a new or changed one needs no retraining. For the same reason, symmetric
    normalisation takes a source's degree as it was in training.
    """

    source_degree: Tensor

    def __init__(self, config: GCMCConfig, levels: Levels, sources: int, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocabulary, self._bounds = config, vocabulary, levels.bounds
        self._rows_a_node = len(levels) if config.accumulate == "stack" else 1
        width = max(config.hidden // self._rows_a_node, 1)
        bound = (6 / (sources + config.hidden)) ** 0.5
        self.messages = nn.Parameter(torch.empty(sources, len(levels), width).uniform_(-bound, bound))
        self.register_buffer("source_degree", torch.ones(sources))
        side_width = config.feature_hidden if vocabulary.width else 0
        self.side = _FeatureLayer(vocabulary.width, side_width) if side_width else None
        self.dense = nn.Linear(self._rows_a_node * width + side_width, config.embedding, bias=False)
        nn.init.xavier_uniform_(self.dense.weight)
        self._settled: Tensor | None = None

    def features(self, side: Side, nodes: Ints) -> sparse.csr_array | None:
        return self.vocabulary.encode(side.information, nodes) if self.side else None

    def input(
        self, side: Side, nodes: Ints, features: sparse.csr_array | None, dropped: Flags | None = None
    ) -> EncoderInput:
        """`dropped` sources send no messages, and the normalisation is that of the neighbours that remain."""
        return EncoderInput(self.adjacency(side.rows, nodes, dropped), features)

    def adjacency(self, rows: Rows, nodes: Ints, dropped: Flags | None = None) -> SparseRows:
        (sources, levels, _), device = self.messages.shape, self.messages.device
        degree, symmetric = self.source_degree.numpy(force=True), self.config.normalisation == "symmetric"
        flags = np.zeros(1, np.bool_) if dropped is None else dropped
        offsets, columns, weights = _adjacency(rows, nodes, self._bounds, degree, flags, symmetric)
        offsets = np.ascontiguousarray(offsets[:: levels // self._rows_a_node])
        return SparseRows(offsets, columns, sources * levels, device, weights)

    def level_messages(self) -> Tensor:
        """Every `W_r`, as [sources * levels, width]. Ordinal sharing makes it a running sum over levels."""
        return (self.messages.cumsum(1) if self.config.ordinal_sharing else self.messages).flatten(0, 1)

    def serving_messages(self) -> Tensor:
        """`level_messages`, then those of an average source, which stands in for any that training did not see."""
        if self._settled is not None:
            return self._settled
        given = self.messages.detach()
        average = self.source_degree @ given.flatten(1) / self.source_degree.sum()
        messages = torch.cat([given, average.view(1, *given.shape[1:])])
        return (messages.cumsum_(1) if self.config.ordinal_sharing else messages).flatten(0, 1)

    def settle(self) -> None:
        """Keep the messages in their serving form alone, which halves their memory."""
        self._settled = self.serving_messages()
        self.messages.data = self._settled.view(-1, *self.messages.shape[1:])[:-1]
        self.config = replace(self.config, ordinal_sharing=False)

    def forward(self, given: EncoderInput) -> Tensor:
        return self.finish(self.convolve(given.adjacency, self.level_messages()), given.features)

    def convolve(self, adjacency: SparseRows, messages: Tensor) -> Tensor:
        """[nodes, hidden], from `messages` of [sources * levels, width]."""
        return (adjacency @ messages).view(-1, self._rows_a_node * messages.shape[1])

    def finish(self, hidden: Tensor, features: sparse.csr_array | None) -> Tensor:
        """[nodes, embedding]: `dropout(relu([hidden, features W_f + b])) W`."""
        if self.side and features is not None:
            hidden = torch.cat([hidden, self.side(as_rows(features, hidden.device))], 1)
        return relu_dropout_linear(hidden, (self.config.dropout or 0.0) * self.training, self.dense.weight.T)


class _FeatureLayer(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width, hidden)))
        self.bias = nn.Parameter(torch.zeros(hidden))

    def forward(self, features: SparseRows) -> Tensor:
        return features @ self.weight + self.bias


@kernel
def _adjacency(
    rows: Rows, nodes: Ints, bounds: Floats, source_degree: Floats, dropped: Flags, symmetric: bool
) -> tuple[Ints, Ints, Floats]:
    """A source that training did not see gets the columns after the last, and the flag of the last."""
    sources, last = len(source_degree), len(dropped) - 1
    levels, most, longest = len(bounds) + 1, 0, 0
    for node in nodes:
        most += rows.degree[node]
        longest = max(longest, rows.degree[node])
    offsets = np.zeros(len(nodes) * levels + 1, np.int32)
    columns, weights = np.empty(most, np.int32), np.empty(most, np.float32)
    kept, kept_levels = np.empty(longest + 1, np.uint64), np.empty(longest, np.uint64)
    for index, node in enumerate(nodes):
        start, degree, count = rows.start[node], rows.degree[node], 0
        for at in range(start, start + degree):
            kept[np.uint64(count)] = at
            count += not dropped[np.uint32(min(rows.neighbours[np.uint64(at)], last))]
        ends = offsets[index * levels + 1 : (index + 1) * levels + 1]
        for edge in range(count):
            kept_levels[edge] = level_of(bounds, rows.values[kept[edge]])
            ends[kept_levels[edge]] += 1
        filled = offsets[index * levels]
        for level in range(levels):
            ends[level], filled = filled, filled + ends[level]
        for edge in range(count):
            source, slot = rows.neighbours[kept[edge]], np.uint32(ends[kept_levels[edge]])
            ends[kept_levels[edge]] += 1
            seen = source_degree[source] if source < sources else 0
            columns[slot] = (source if seen else sources) * levels + np.int64(kept_levels[edge])
            weights[slot] = (np.sqrt(degree / (seen or degree)) if symmetric else 1) / count
    return offsets, columns[: offsets[-1]], weights[: offsets[-1]]
