"""GC-MC on the live graph: cached embeddings, and the decoder for the pairs that are asked."""

import numpy as np
import torch

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.edits import Edits, degrees, edited_rows
from tastegraph.models.data.graph import RatingGraph, Rows, Side
from tastegraph.models.data.history import STORED, Overlay
from tastegraph.models.data.node_cache import NodeCache
from tastegraph.models.data.node_sums import NodeSums
from tastegraph.models.data.scale import Scale
from tastegraph.models.gcmc.encoder import Encoder
from tastegraph.models.gcmc.network import GCMC
from tastegraph.models.kernels.compiling import loose_kernel
from tastegraph.models.member import Scorer


class GCMCScorer(Scorer):
    def __init__(self, network: GCMC, graph: RatingGraph, scale: Scale) -> None:
        self._users = _embeddings(network.user_encoder, graph.users)
        self._items = _embeddings(network.item_encoder, graph.items)
        self._bases = network.bases.numpy(force=True)
        self._graph, self._comp = graph, network.comp.numpy(force=True)
        self.ratings = network.levels.ratings + network.shift

    def predict(self, users: Ints, items: Ints, overlay: Overlay = STORED) -> Floats:
        """NaN where the user or the item has no ratings."""
        expectation: Floats = self.ratings @ self.chances(users, items, overlay)
        return expectation

    def distribution(self, user: int, item: int) -> tuple[Floats, Floats] | None:
        if not (self._graph.users.rows.degree[user] and self._graph.items.rows.degree[item]):
            return None
        return self.ratings, self.chances(np.array([user]), np.array([item]))[:, 0]

    def chances(self, users: Ints, items: Ints, overlay: Overlay = STORED) -> Floats:
        """[levels, pairs]."""
        embeddings = *self._users.lookup(users, overlay), *self._items.lookup(items, overlay)
        return _decode(*embeddings, *overlay.degrees(self._graph, users, items), self._bases, self._comp)


@loose_kernel
def _decode(
    left: Floats,
    users: Ints,
    right: Floats,
    items: Ints,
    user_degrees: Ints,
    item_degrees: Ints,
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
        highest, odds = logits.max(), 0.0 if user_degrees[pair] and item_degrees[pair] else np.nan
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
    def encode(nodes: Ints, edits: Edits) -> Floats:
        # Only a mean is a plain sum once it is multiplied by the degree.
        if encoder.config.normalisation == "left":
            hidden = sums.of(nodes, edits) / degrees(side.rows, edits, nodes)[:, None].clip(1)
        else:
            hidden = convolved(*edited_rows(side.rows, edits, nodes))
        embeddings = encoder.finish(torch.from_numpy(hidden).to(messages), encoder.features(side, nodes))
        return embeddings.numpy(force=True)

    return NodeCache(side, np.zeros(encoder.config.embedding), encode)
