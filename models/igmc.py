"""IGMC: Zhang and Chen, "Inductive Matrix Completion Based on Graph Neural Networks", 2020."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import RGCNConv

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.config import IGMCConfig
from tastegraph.models.graph import RatingGraph
from tastegraph.models.levels import Levels
from tastegraph.models.node_inputs import STATISTICS
from tastegraph.models.scale import Scale
from tastegraph.models.sparse import SparseRows
from tastegraph.models.subgraph import Subgraphs, extract


class LevelConv(RGCNConv):  # type: ignore[misc]
    """`RGCNConv` as one sparse and one dense product.

    `out_i = x_i root + bias + scale_i sum_r (sum_{j in N_r(i)} x_j) W_r`, with `W_r = sum_b comp_rb weight_b`.
    The scale is `1 / sqrt(degree)` for `scaled_sum` and 1 for `sum`; `mean` averages each level instead.
    """

    def __init__(self, in_channels: int, out_channels: int, num_relations: int, num_bases: int) -> None:
        super().__init__(in_channels, out_channels, num_relations, num_bases, aggr="add")

    def level_weights(self) -> Tensor:
        """Every `W_r`, shaped [levels, in * out]."""
        weights: Tensor = self.comp @ self.weight.flatten(1)
        return weights

    def forward(self, sources: Tensor, heads: Tensor, edges: SparseRows, aggregate: str) -> Tensor:
        """`edges` is [heads * levels, sources]; the result is [heads, out]."""
        sums = edges @ sources
        if aggregate == "mean":
            sums = sums / edges.lengths.clamp(min=1)[:, None]
        sums, weights = sums.view(len(heads), -1), self.level_weights().view(-1, self.out_channels)
        own = torch.addmm(self.bias, heads, self.root)
        if aggregate != "scaled_sum":
            return own.addmm_(sums, weights)
        degree = edges.indices[0][:: self.num_relations].diff()
        return own.addcmul_(sums @ weights, degree.clamp(min=1).rsqrt()[:, None])


class SubgraphNetwork(nn.Module):
    """R-GCN layers over a pair's enclosing subgraph, then an MLP over every layer's state of its targets."""

    def __init__(self, config: IGMCConfig, num_levels: int) -> None:
        super().__init__()
        self.config = config
        widths = [2 * config.hops + 2 + STATISTICS * config.node_statistics] + [config.hidden] * config.layers
        self.convs = nn.ModuleList(
            LevelConv(width, config.hidden, num_levels, config.num_bases) for width in widths[:-1]
        )
        self.mlp = nn.Sequential(
            nn.Linear(2 * sum(widths), config.mlp_hidden),
            nn.ReLU(),
            nn.Dropout(config.mlp_dropout),
            nn.Linear(config.mlp_hidden, 1),
        )

    def forward(self, batch: Subgraphs) -> Tensor:
        """Each pair's rating in standard units."""
        x, states = batch.x, [batch.x.index_select(0, batch.targets)]
        *inner, last = self.convs
        for conv in inner:
            x = _tanh(conv(x, x, batch.edges, self.config.aggregate))
            states.append(x.index_select(0, batch.targets))
        # Nothing reads the last layer's state of the other nodes.
        states.append(_tanh(last(x, states[-1], batch.target_edges, self.config.aggregate)))
        ratings: Tensor = self.mlp(torch.cat(states, 1).view(len(batch.targets) // 2, -1))
        return ratings.squeeze(1)

    def subgraphs(self, graph: RatingGraph, levels: Levels, users: Ints, items: Ints, seed: int = 0) -> Subgraphs:
        return extract(
            graph,
            users,
            items,
            levels,
            cast(Tensor, self.mlp[0].weight).device,
            hops=self.config.hops,
            cap=self.config.max_nodes_per_hop,
            statistics=self.config.node_statistics,
            edge_dropout=self.config.edge_dropout if self.training else 0.0,
            seed=seed,
        )

    def adjacent_rating_penalty(self) -> Tensor:
        """ARR: the squared distance between the weights of neighbouring levels, over all layers."""
        convs = cast(Iterable[LevelConv], self.convs)
        return torch.cat([conv.level_weights() for conv in convs], 1).diff(dim=0).square().sum()


class IGMC(nn.Module):
    """The mean of one or more networks, and the rating levels that they know.

    A `foreign` one was trained on other ratings. It maps the live ones onto its levels by their standard units.
    """

    def __init__(self, networks: Sequence[SubgraphNetwork], levels: Levels, *, foreign: bool = False) -> None:
        super().__init__()
        self.config, self.levels, self.foreign = networks[0].config, levels, foreign
        self.networks = nn.ModuleList(networks)

    @classmethod
    def from_description(cls, described: dict[str, Any]) -> Self:
        config, levels = IGMCConfig(**described["config"]), Levels(**described["levels"])
        networks = [SubgraphNetwork(config, len(levels)) for _ in range(described["networks"])]
        return cls(networks, levels, foreign=described["foreign"])

    def description(self) -> dict[str, Any]:
        described = {"config": asdict(self.config), "levels": asdict(self.levels)}
        return described | {"networks": len(self.networks), "foreign": self.foreign}

    def for_other_data(self) -> "IGMC":
        return IGMC(cast(list[SubgraphNetwork], list(self.networks)), self.levels, foreign=True).eval()

    def scorer(self, graph: RatingGraph, scale: Scale) -> "IGMCScorer":
        return IGMCScorer(self, graph, scale)


class IGMCScorer:
    def __init__(self, model: IGMC, graph: RatingGraph, scale: Scale) -> None:
        self._model, self._graph, self._scale = model, graph, scale
        self._networks = cast(list[SubgraphNetwork], list(model.networks))
        # A CPU is fastest while a batch's states stay in its cache.
        self._batch_size = 512 if next(model.parameters()).is_cuda else 16

    @torch.inference_mode()
    def predict(self, users: Ints, items: Ints) -> Floats:
        levels, networks = self._model.levels, self._networks
        if self._model.foreign:
            levels = Levels(levels.centres, *self._graph.moments(self._scale))
        scores = np.zeros(len(users))
        for start in range(0, len(users), self._batch_size):
            part = slice(start, start + self._batch_size)
            batch = networks[0].subgraphs(self._graph, levels, users[part], items[part])
            for network in networks:
                scores[part] += network(batch).cpu().numpy()
        return levels.mean + levels.deviation * scores / len(networks)


def _tanh(x: Tensor) -> Tensor:
    """`torch.tanh` by way of the sigmoid, whose CPU kernel is several times faster. Overwrites `x`."""
    return x.mul_(2).sigmoid_().mul(2).sub_(1)
