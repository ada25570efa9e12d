"""The settings of the factor model. docs/models.md explains each field."""

from dataclasses import dataclass

from tastegraph.models.section import Section


@dataclass(frozen=True)
class FactorsConfig(Section):
    rank: int | None = None
    sweeps: int = 500
    user_noise_prior: float = 10
    item_noise_prior: float = 30
