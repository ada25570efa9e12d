"""GC-MC: van den Berg, Kipf and Welling, "Graph Convolutional Matrix Completion", 2017."""

from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.side_information import Vocabulary
from tastegraph.models.gcmc.config import GCMCConfig
from tastegraph.models.gcmc.encoder import Encoder, EncoderInput
from tastegraph.models.kernels.sparse import SparseRows
from tastegraph.models.member import Member


class GCMC(Member):
    """Two encoders and a bilinear decoder. For a user's and an item's embeddings `z_u` and `z_v`, both [embedding]:

        p(level r | u, v) = softmax_r(z_u^T Q_r z_v)        Q_r = sum_b comp[r, b] bases[b]
        prediction = sum_r p(level r | u, v) rating_r + shift

    `bases` is [num_bases, embedding, embedding] and `comp` is [levels, num_bases].
    """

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
    def untrained(cls, graph: RatingGraph, levels: Levels) -> Self:
        return cls.for_graph(GCMCConfig(), levels, graph)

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
        return self.comp @ torch.stack([pairs.sampled(users @ basis, items) for basis in self.bases])
