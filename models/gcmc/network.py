"""GC-MC: van den Berg, Kipf and Welling, "Graph Convolutional Matrix Completion", 2017."""

from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.config import GCMCConfig
from tastegraph.models.data.graph import RatingGraph, Rows, Side
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.node_cache import NodeCache
from tastegraph.models.data.node_sums import NodeSums
from tastegraph.models.data.scale import Scale
from tastegraph.models.data.side_information import Vocabulary
from tastegraph.models.gcmc.encoder import Encoder, EncoderInput
from tastegraph.models.kernels.compiling import loose_kernel
from tastegraph.models.kernels.dense import product
from tastegraph.models.kernels.sparse import SparseRows


class GCMC(nn.Module):
    """Two encoders and a bilinear decoder: a softmax over levels of `u^T Q_r v`, `Q_r = sum_b comp_rb P_b`."""

    def __init__(
        self, config: GCMCConfig, levels: Levels, sizes: tuple[int, int], vocabularies: tuple[Vocabulary, Vocabulary]
    ) -> None:
        """`sizes` and `vocabularies` are the users', then the items'."""
        super().__init__()
        self.config, self.levels, self.sizes = config, levels, sizes
        self.shift = 0.0
        """Added to every prediction."""
        self.user_encoder = Encoder(config, levels, sizes[1], vocabularies[0])
        self.item_encoder = Encoder(config, levels, sizes[0], vocabularies[1])
        self.bases = nn.Parameter(torch.empty(config.num_bases, config.embedding, config.embedding))
        self.comp = nn.Parameter(torch.empty(len(levels), config.num_bases))
        for basis in self.bases.data:
            nn.init.orthogonal_(basis, gain=1.1)
        nn.init.xavier_uniform_(self.comp)

    @classmethod
    def for_graph(cls, config: GCMCConfig, levels: Levels, graph: RatingGraph) -> Self:
        """A new network, narrowed if its weights would not fit the limit, and with less dropout on dense data."""
        sizes = graph.users.size, graph.items.size
        copies = sum(sizes) * (len(levels) if config.accumulate == "sum" else 1)
        hidden = min(config.hidden, max(config.max_message_weights // copies, 4 * len(levels)))
        config = replace(config, hidden=hidden, embedding=min(config.embedding, hidden))
        usual = float(np.clip(0.7 - 0.2 * np.log(graph.count / sum(sizes) / 30), 0.3, 0.7))
        config = replace(config, **{name: usual for name in ("node_dropout", "dropout") if vars(config)[name] is None})  # type: ignore[arg-type]
        users, items = (
            Vocabulary.fit(side.information) if config.feature_hidden else Vocabulary()
            for side in (graph.users, graph.items)
        )
        network = cls(config, levels, sizes, (users, items))
        network.learn_degrees(graph)
        return network

    @classmethod
    def from_description(cls, described: dict[str, Any]) -> Self:
        users, items = (Vocabulary(**vocabulary) for vocabulary in described["vocabularies"])
        num_users, num_items = described["sizes"]
        network = cls(
            GCMCConfig(**described["config"]), Levels(**described["levels"]), (num_users, num_items), (users, items)
        )
        network.shift = described.get("shift", 0.0)
        return network

    def description(self) -> dict[str, Any]:
        vocabularies = [asdict(encoder.vocabulary) for encoder in (self.user_encoder, self.item_encoder)]
        return {
            "config": asdict(self.config),
            "levels": asdict(self.levels),
            "sizes": self.sizes,
            "vocabularies": vocabularies,
            "shift": self.shift,
        }

    def learn_degrees(self, graph: RatingGraph) -> None:
        self.user_encoder.source_degree.copy_(torch.from_numpy(graph.items.degree))
        self.item_encoder.source_degree.copy_(torch.from_numpy(graph.users.degree))

    def settle(self) -> None:
        """Become an equal network that takes less memory to serve, and is not fit to train on."""
        self.user_encoder.settle()
        self.item_encoder.settle()
        self.config = self.user_encoder.config

    def forward(self, user_input: EncoderInput, item_input: EncoderInput, pairs: SparseRows) -> Tensor:
        """Logits, [levels, pairs], for the entries of a [users, items] pattern over the encoded nodes."""
        users, items = self.user_encoder(user_input), self.item_encoder(item_input)
        return self.comp @ torch.stack([pairs.sampled(product(users, basis), items) for basis in self.bases])

    def scorer(self, graph: RatingGraph, scale: Scale) -> "GCMCScorer":
        return GCMCScorer(self, graph)


class GCMCScorer:
    def __init__(self, network: GCMC, graph: RatingGraph) -> None:
        self._users = _embeddings(network.user_encoder, graph.users)
        self._items = _embeddings(network.item_encoder, graph.items)
        self._bases = network.bases.numpy(force=True)
        self._graph, self._comp = graph, network.comp.numpy(force=True)
        self.ratings = network.levels.ratings + network.shift

    def predict(self, users: Ints, items: Ints) -> Floats:
        """NaN where the user or the item has no ratings."""
        expectation: Floats = self.ratings @ self.chances(users, items)
        return expectation

    def chances(self, users: Ints, items: Ints) -> Floats:
        """[levels, pairs]."""
        degrees = self._graph.users.rows.degree, self._graph.items.rows.degree
        tables = self._users.table(users), self._items.table(items)
        return _decode(*tables, users, items, *degrees, self._bases, self._comp)


@loose_kernel
def _decode(
    left: Floats,
    right: Floats,
    users: Ints,
    items: Ints,
    user_degree: Ints,
    item_degree: Ints,
    bases: Floats,
    comp: Floats,
) -> Floats:
    chances, width = np.zeros((len(comp), len(users))), right.shape[1]
    projected = np.empty((len(bases), width), np.float32)
    for pair in range(len(users)):
        if not pair or users[pair] != users[pair - 1]:
            for basis in range(len(bases)):
                np.dot(left[users[pair]], bases[basis], projected[basis])
        logits, item = chances[:, pair], right[items[pair]]
        for basis in range(comp.shape[1]):
            total = np.float32(0)
            for k in range(width):
                total += projected[basis, k] * item[k]
            for level in range(len(comp)):
                logits[level] += comp[level, basis] * total
        highest, odds = logits.max(), 0.0 if user_degree[users[pair]] and item_degree[items[pair]] else np.nan
        for level in range(len(comp)):
            logits[level] = np.exp(logits[level] - highest)
            odds += logits[level]
        logits /= odds
    return chances


def _embeddings(encoder: Encoder, side: Side) -> NodeCache:
    messages = encoder.serving_messages()

    def convolved(rows: Rows, nodes: Ints) -> Floats:
        return encoder.convolve(encoder.adjacency(rows, nodes), messages).numpy(force=True)

    sums = NodeSums(side, lambda rows, nodes: convolved(rows, nodes) * rows.degree[nodes, None])

    @torch.inference_mode()
    def encode(nodes: Ints) -> Floats:
        # Only a mean is a plain sum once it is multiplied by the degree.
        is_mean = encoder.config.normalisation == "left"
        hidden = sums.of(nodes) / side.degree[nodes, None].clip(1) if is_mean else convolved(side.rows, nodes)
        embeddings = encoder.finish(torch.from_numpy(hidden).to(messages), encoder.features(side, nodes))
        return embeddings.numpy(force=True)

    return NodeCache(side, np.zeros(encoder.config.embedding), encode)
