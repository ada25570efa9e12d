"""IGMC: Zhang and Chen, "Inductive Matrix Completion Based on Graph Neural Networks", 2020."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import RGCNConv

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.history import STORED, Overlay
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.scale import Scale
from tastegraph.models.igmc.config import IGMCConfig
from tastegraph.models.igmc.node_inputs import STATISTICS
from tastegraph.models.igmc.subgraph import Subgraphs, extract
from tastegraph.models.member import Member

Affine = tuple[Any, Any]
"""A matrix and a bias, as tensors or as arrays."""


class LevelConv(RGCNConv):  # type: ignore[misc]
    """`RGCNConv`'s weights, for one sparse and one dense product.

    `out_i = x_i root + bias + scale_i sum_r (sum_{j in N_r(i)} x_j) W_r`, with `W_r = sum_b comp_rb weight_b`.
    The scale is `1 / sqrt(degree)` for `scaled_sum` and 1 for `sum`; `mean` averages each level instead.
    """

    def __init__(self, in_channels: int, out_channels: int, num_relations: int, num_bases: int) -> None:
        super().__init__(in_channels, out_channels, num_relations, num_bases, aggr="add")

    def level_weights(self) -> Tensor:
        """Every `W_r`, shaped [levels, in * out]."""
        weights: Tensor = self.comp @ self.weight.flatten(1)
        return weights

    def affine(self) -> Affine:
        """Every `W_r` and then the root, as [(levels + 1) * in, out]."""
        return torch.cat([self.level_weights().view(-1, self.out_channels), self.root]), self.bias


class _Primitives(NamedTuple):
    affine: Callable[[Any, Any, Any], Any]
    tanh: Callable[[Any], Any]
    join: Callable[[list[Any], int], Any]


def _add_product(bias: Floats, inputs: Floats, matrix: Floats) -> Floats:
    outputs: Floats = inputs @ matrix
    outputs += bias
    return outputs


_ON_ARRAYS = _Primitives(_add_product, lambda x: np.tanh(x, out=x), np.concatenate)
_ON_TENSORS = _Primitives(torch.addmm, torch.tanh, torch.cat)


def _network(
    on: _Primitives, layers: Sequence[Affine], x: Any, targets: Any, batch: Subgraphs, dropout: Callable[[Any], Any]
) -> Any:
    """R-GCN layers, then an MLP over every layer's state of the targets. It runs on tensors and on arrays alike."""
    *inner, last, hidden, output = layers
    states = [x[targets]]
    for matrix, bias in inner:
        x, state = batch.adjacency.layer(x, matrix, bias, targets)
        states.append(state)
    # Nothing reads the last layer's state of the other nodes.
    states.append(on.tanh(on.affine(last[1], (batch.target_edges @ x).reshape(len(targets), -1), last[0])))
    x = on.affine(hidden[1], on.join(states, 1).reshape(len(targets) // 2, -1), hidden[0])
    return on.affine(output[1], dropout(x * (x > 0)), output[0])[:, 0]


class SubgraphNetwork(nn.Module):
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

    def layers(self) -> list[Affine]:
        linears = cast(list[nn.Linear], [self.mlp[0], self.mlp[3]])
        convs = cast(Iterable[LevelConv], self.convs)
        return [*(conv.affine() for conv in convs), *((linear.weight.T, linear.bias) for linear in linears)]

    def forward(self, batch: Subgraphs) -> Tensor:
        """Each pair's rating in standard units."""
        layers = self.layers()
        x, targets = (torch.from_numpy(each).to(layers[0][0].device) for each in (batch.x, batch.targets))
        ratings: Tensor = _network(_ON_TENSORS, layers, x, targets, batch, self.mlp[2])
        return ratings

    def frozen(self) -> Callable[[Subgraphs], Floats]:
        """`forward` with the weights as they are now. On a CPU it uses numpy, whose calls cost a third of torch's."""
        if not next(self.parameters()).is_cpu:
            return torch.inference_mode()(lambda batch: self(batch).cpu().numpy())
        layers = [(matrix.detach().contiguous().numpy(), bias.numpy(force=True)) for matrix, bias in self.layers()]
        return lambda batch: _network(_ON_ARRAYS, layers, batch.x, batch.targets, batch, lambda x: x)

    def subgraphs(self, graph: RatingGraph, levels: Levels, users: Ints, items: Ints, seed: int = 0) -> Subgraphs:
        return extract(graph, users, items, levels, self.config, seed=seed, drop=self.training)

    def adjacent_rating_penalty(self) -> Tensor:
        """ARR: `sum_layers sum_r |W_(r+1) - W_r|^2`, which keeps the weights of neighbouring levels alike."""
        convs = cast(Iterable[LevelConv], self.convs)
        return torch.cat([conv.level_weights() for conv in convs], 1).diff(dim=0).square().sum()


class IGMC(Member):
    """The mean of one or more networks, and the rating levels that they know.

    A `foreign` one was trained on other ratings. It maps the live ones onto its levels by their standard units.
    """

    def __init__(self, networks: Sequence[SubgraphNetwork], levels: Levels, *, foreign: bool = False) -> None:
        super().__init__()
        self.config, self.levels, self.foreign = networks[0].config, levels, foreign
        self.networks = nn.ModuleList(networks)

    @classmethod
    def untrained(cls, graph: RatingGraph, levels: Levels) -> Self:
        return cls([SubgraphNetwork(IGMCConfig(), len(levels))], levels)

    @classmethod
    def from_description(cls, described: dict[str, Any]) -> Self:
        config, levels = IGMCConfig(**described["config"]), Levels(**described["levels"])
        networks = [SubgraphNetwork(config, len(levels)) for _ in range(described["networks"])]
        return cls(networks, levels, foreign=described["foreign"])

    def description(self) -> dict[str, Any]:
        described = {"config": asdict(self.config), "levels": asdict(self.levels)}
        return described | {"networks": len(self.networks), "foreign": self.foreign}

    def levels_on(self, graph: RatingGraph, scale: Scale, overlay: Overlay = STORED) -> Levels:
        return Levels(self.levels.centres, *graph.moments(scale, overlay.change)) if self.foreign else self.levels

    def for_other_data(self) -> "IGMC":
        return IGMC(cast(list[SubgraphNetwork], list(self.networks)), self.levels, foreign=True).eval()
