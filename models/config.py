"""Every setting of training. This module imports nothing heavy."""

from dataclasses import dataclass, field
from typing import Literal

MemberName = Literal["gcmc", "igmc"]
ModelName = Literal["auto", "gcmc", "igmc"]
RankBy = Literal["relevance", "rating"]

MAX_BUDGET = 7 * 86_400


@dataclass(frozen=True)
class GCMCConfig:
    hidden: int = 500
    embedding: int = 75
    num_bases: int = 2
    node_dropout: float = 0.7
    dropout: float = 0.7
    learning_rate: float = 0.01
    weight_average: float = 0.995
    weight_decay: float = 0.0
    epochs: int = 1000
    batch_size: int = 1_000_000


@dataclass(frozen=True)
class IGMCConfig:
    hops: int = 1
    max_nodes_per_hop: int = 100
    node_statistics: bool = True
    layers: int = 4
    hidden: int = 32
    num_bases: int = 4
    mlp_hidden: int = 128
    mlp_dropout: float = 0.1
    edge_dropout: float = 0.0
    arr: float = 0.0001
    learning_rate: float = 0.003
    weight_average: float = 0.99
    weight_decay: float = 0.0
    epochs: int = 20
    batch_size: int = 64


@dataclass(frozen=True)
class ListConfig:
    exact_items: int = 6000
    block_items: int = 2048
    neighbours: int = 512


@dataclass(frozen=True)
class Config:
    gcmc: GCMCConfig = field(default_factory=GCMCConfig)
    igmc: IGMCConfig = field(default_factory=IGMCConfig)
    lists: ListConfig = field(default_factory=ListConfig)
