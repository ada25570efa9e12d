"""The settings of GC-MC. docs/models.md explains each field."""

from dataclasses import dataclass
from typing import Literal

from tastegraph.models.section import Section


@dataclass(frozen=True)
class GCMCConfig(Section):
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
