"""Every setting of training. This module imports nothing heavy; docs/models.md explains each field."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, Literal

ModelName = Literal["auto", "gcmc", "igmc"]
RankBy = Literal["relevance", "rating"]

MAX_BUDGET = 7 * 86_400


class _Section:
    __pydantic_config__: ClassVar = {"extra": "forbid"}
    _SHARES: ClassVar = frozenset(
        {"node_dropout", "dropout", "mlp_dropout", "edge_dropout", "thinned_share", "weight_average"}
    )
    _MAY_BE_ZERO: ClassVar = frozenset({"arr", "feature_hidden", "patience"})
    _MOST: ClassVar = {"hops": 4, "max_nodes_per_hop": 2000, "layers": 16, "rank": 256}

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) not in (int, float):
                continue
            if name in self._SHARES:
                if not 0 <= value < 1:
                    raise ValueError(f"{name} must be at least 0 and below 1")
            elif not math.isfinite(value) or value < 0 or (value == 0 and name not in self._MAY_BE_ZERO):
                raise ValueError(f"{name} must be {'0 or more' if name in self._MAY_BE_ZERO else 'above 0'}")
            elif value > self._MOST.get(name, math.inf):
                raise ValueError(f"{name} must be at most {self._MOST[name]}")


@dataclass(frozen=True)
class GCMCConfig(_Section):
    hidden: int = 500
    embedding: int = 75
    accumulate: Literal["stack", "sum"] = "stack"
    normalisation: Literal["left", "symmetric"] = "left"
    ordinal_sharing: bool = True
    num_bases: int = 2
    node_dropout: float | None = None
    dropout: float | None = None
    feature_hidden: int = 64
    max_message_weights: int = 32_000_000
    learning_rate: float = 0.01
    weight_average: float = 0.995
    epochs: int = 2000
    batch_size: int = 1_000_000
    patience: int = 8


@dataclass(frozen=True)
class IGMCConfig(_Section):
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


@dataclass(frozen=True)
class FactorsConfig(_Section):
    rank: int | None = None
    sweeps: int = 500
    user_noise_prior: float = 10
    item_noise_prior: float = 30


@dataclass(frozen=True)
class ListConfig(_Section):
    exact_items: int = 6000
    block_items: int = 2048
    neighbours: int = 512


@dataclass(frozen=True)
class Config(_Section):
    gcmc: GCMCConfig = field(default_factory=GCMCConfig)
    igmc: IGMCConfig = field(default_factory=IGMCConfig)
    factors: FactorsConfig = field(default_factory=FactorsConfig)
    lists: ListConfig = field(default_factory=ListConfig)
