"""Training that a command or a program asks for and waits for. Unlike a job's, its version is not gated."""

from pathlib import Path
from typing import Any

from pydantic import Field

from tastegraph.app.domain.fields import Body
from tastegraph.app.errors import naming
from tastegraph.app.files.table import Report
from tastegraph.app.settings import Settings
from tastegraph.app.storage import jobs, versions
from tastegraph.app.storage.database import Database
from tastegraph.app.training import checkpoints
from tastegraph.app.training.run import Plan, config_of, device_of, read_overrides, train_stored
from tastegraph.models.config import ModelName
from tastegraph.models.optimisation import distributed
from tastegraph.models.optimisation.budget import MAX_BUDGET


class FittingOptions(Body):
    budget: float | None = Field(None, gt=0, le=MAX_BUDGET, strict=True)
    config: Path | dict[str, Any] | None = None
    """A TOML file, or its tables."""
    seed: int = Field(0, ge=0, le=2**32 - 1, strict=True)

    def plan_for(self, model: ModelName, settings: Settings, started: float, report: Report) -> Plan:
        if isinstance(overrides := self.config, dict):
            with naming("config"):
                config_of(overrides)
        else:
            overrides = read_overrides(overrides)
        device = device_of(settings, distributed.local_rank())
        return Plan(model, device, started, self.budget, report, overrides, self.seed)


class TrainingOptions(FittingOptions):
    model: ModelName = "auto"


def train_and_activate(database: Database, plan: Plan) -> checkpoints.ModelVersion:
    """Under torchrun every process calls this, and the first stores the version."""
    checkpoint = train_stored(database, plan)

    def store() -> checkpoints.ModelVersion:
        with database.write() as connection:
            dropped = versions.active_overrides(connection).keys() - checkpoint.metrics["config"].keys()
            checkpoint.metrics["back_at_defaults"] = sorted(dropped)
            version = checkpoints.store_trained(connection, checkpoint, activate=True)
            jobs.note_attempt(connection, checkpoint.metrics["ratings_changed"])
        return next(each for each in checkpoints.describe_versions(database) if each.version == version)

    return distributed.by_leader(store)
