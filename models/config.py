"""Every setting of training. This module imports nothing heavy; docs/models.md explains each field."""

from dataclasses import dataclass, field
from typing import Literal

from tastegraph.models.factors.config import FactorsConfig
from tastegraph.models.gcmc.config import GCMCConfig
from tastegraph.models.igmc.config import IGMCConfig
from tastegraph.models.section import Section

ModelName = Literal["auto", "gcmc", "igmc"]
RankBy = Literal["relevance", "rating"]


@dataclass(frozen=True)
class ListConfig(Section):
    exact_items: int = 6000
    block_items: int = 2048
    neighbours: int = 512


@dataclass(frozen=True)
class Config(Section):
    gcmc: GCMCConfig = field(default_factory=GCMCConfig)
    igmc: IGMCConfig = field(default_factory=IGMCConfig)
    factors: FactorsConfig = field(default_factory=FactorsConfig)
    lists: ListConfig = field(default_factory=ListConfig)
