"""The settings of IGMC. docs/models.md explains each field."""

from dataclasses import dataclass
from typing import Literal

from tastegraph.models.section import Section


@dataclass(frozen=True)
class IGMCConfig(Section):
    hops: int = 1
    max_nodes_per_hop: int = 400
    node_statistics: bool = True
    layers: int = 2
    hidden: int = 32
    num_bases: int = 4
    aggregate: Literal["scaled_sum", "sum", "mean"] = "scaled_sum"
    mlp_hidden: int = 128
    mlp_dropout: float = 0.1
    edge_dropout: float = 0.0
    thinned_share: float = 0.15
    arr: float = 0.0001
    learning_rate: float = 0.003
    schedule: Literal["one_cycle", "step"] = "one_cycle"
    decay_every: int = 50
    weight_average: float = 0.99
    epochs: int = 12
    max_pairs: int = 1_000_000
    batch_size: int = 64
    patience: int = 3
    ensemble: int = 1
    ensemble_interval: int = 10
