"""Every setting of training. This module imports nothing heavy; docs/models.md explains each field."""

from dataclasses import dataclass, field, make_dataclass
from typing import TYPE_CHECKING, Literal

from tastegraph.models.registry import MODELS
from tastegraph.models.section import Section

RankBy = Literal["relevance", "rating"]


@dataclass(frozen=True)
class ListConfig(Section):
    exact_items: int = 6000
    block_items: int = 2048
    neighbours: int = 512


@dataclass(frozen=True)
class _Tables(Section):
    lists: ListConfig = field(default_factory=ListConfig)

    def of(self, model: str) -> Section:
        table: Section = getattr(self, model)
        return table


if TYPE_CHECKING:
    # A type checker cannot read the registry.
    ModelName = str
    EvaluatedName = str
    Config = _Tables
else:
    ModelName = Literal["auto", *MODELS]
    EvaluatedName = Literal[ModelName, "starter"]
    Config = make_dataclass(
        "Config",
        [(name, entry.config, field(default_factory=entry.config)) for name, entry in MODELS.items()],
        bases=(_Tables,),
        namespace={"__module__": __name__, "__doc__": "A table for lists, and one for each model under its name."},
        frozen=True,
    )
