"""IGMC: Zhang and Chen, "Inductive Matrix Completion Based on Graph Neural Networks", 2020."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import RGCNConv

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.config import IGMCConfig
from tastegraph.models.graph import RatingGraph
from tastegraph.models.levels import Levels
from tastegraph.models.node_inputs import STATISTICS
from tastegraph.models.sparse import SparseRows
from tastegraph.models.subgraph import Subgraphs, extract


class LevelConv(RGCNConv):  # type: ignore[misc]
    """`RGCNConv` with summed messages, as one sparse and one dense product.

    `out_i = x_i root + bias + scale_i sum_r (sum_{j in N_r(i)} x_j) W_r`, with `W_r = sum_b comp_rb weight_b`.
    """

    def __init__(self, in_channels: int, out_channels: int, num_relations: int, num_bases: int) -> None:
        super().__init__(in_channels, out_channels, num_relations, num_bases, aggr="add")

    def level_weights(self) -> Tensor:
        """Every `W_r`, shaped [levels, in * out]."""
        weights: Tensor = self.comp @ self.weight.flatten(1)
        return weights

    def forward(self, sources: Tensor, heads: Tensor, edges: SparseRows, scale: Tensor) -> Tensor:
        """`edges` is [heads * levels, sources]; `scale` is [heads, 1]; the result is [heads, out]."""
        messages = (edges @ sources).view(len(heads), -1) @ self.level_weights().view(-1, self.out_channels)
        return torch.addmm(self.bias, heads, self.root).addcmul_(messages, scale)


class IGMC(nn.Module):
    """R-GCN layers over a pair's enclosing subgraph, then an MLP over every layer's state of its targets."""

    def __init__(self, config: IGMCConfig, levels: Levels) -> None:
        super().__init__()
        self.config, self.levels = config, levels
        widths = [2 * config.hops + 2 + STATISTICS * config.node_statistics] + [config.hidden] * config.layers
        self.convs = nn.ModuleList(
            LevelConv(width, config.hidden, len(levels), config.num_bases) for width in widths[:-1]
        )
        self.mlp = nn.Sequential(
            nn.Linear(2 * sum(widths), config.mlp_hidden),
            nn.ReLU(),
            nn.Dropout(config.mlp_dropout),
            nn.Linear(config.mlp_hidden, 1),
        )

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def extract(self, graph: RatingGraph, users: Ints, items: Ints, seed: int = 0) -> Subgraphs:
        return extract(
            graph,
            users,
            items,
            self.levels,
            self.device,
            hops=self.config.hops,
            cap=self.config.max_nodes_per_hop,
            statistics=self.config.node_statistics,
            edge_dropout=self.config.edge_dropout if self.training else 0.0,
            seed=seed,
        )

    def forward(self, batch: Subgraphs) -> Tensor:
        """Each pair's rating in standard units."""
        scale = batch.degree.clamp(min=1).rsqrt()
        x, states = batch.x, [batch.x.index_select(0, batch.targets)]
        *inner, last = self.convs
        for conv in inner:
            x = _tanh(conv(x, x, batch.edges, scale))
            states.append(x.index_select(0, batch.targets))
        # Nothing reads the last layer's state of the other nodes.
        states.append(_tanh(last(x, states[-1], batch.target_edges, scale.index_select(0, batch.targets))))
        ratings: Tensor = self.mlp(torch.cat(states, 1).view(len(batch.targets) // 2, -1))
        return ratings.squeeze(1)

    def adjacent_rating_penalty(self) -> Tensor:
        """ARR: the squared distance between the weights of neighbouring levels, over all layers."""
        convs = cast(Iterable[LevelConv], self.convs)
        return torch.cat([conv.level_weights() for conv in convs], 1).diff(dim=0).square().sum()

    def scorer(self, graph: RatingGraph) -> "IGMCScorer":
        return IGMCScorer(self, graph)


@dataclass(frozen=True)
class IGMCScorer:
    network: IGMC
    graph: RatingGraph

    @torch.inference_mode()
    def predict(self, users: Ints, items: Ints) -> Floats:
        network = self.network
        # A CPU is fastest while a batch's states stay in its cache.
        size = 16 if network.device.type == "cpu" else 512
        scores = np.empty(len(users))
        for start in range(0, len(users), size):
            part = slice(start, start + size)
            scores[part] = network(network.extract(self.graph, users[part], items[part])).cpu().numpy()
        return network.levels.mean + network.levels.deviation * scores


def _tanh(x: Tensor) -> Tensor:
    """`torch.tanh` by way of the sigmoid, whose CPU kernel is several times faster. Overwrites `x`."""
    return x.mul_(2).sigmoid_().mul(2).sub_(1)
