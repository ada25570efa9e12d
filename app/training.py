"""Training on a snapshot, for the command line, for jobs and for evaluation alike."""

import json
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from pydantic import TypeAdapter, ValidationError

from tastegraph.app import checkpoints
from tastegraph.app.errors import InvalidInput, TastegraphError
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.snapshot import Snapshot
from tastegraph.models import gate, pipeline
from tastegraph.models.checkpoint import Checkpoint
from tastegraph.models.config import Config, ModelName
from tastegraph.models.devices import DeviceError, resolve_device
from tastegraph.models.model import Model
from tastegraph.models.training import Budget, TrainingError

_SAVING_SECONDS, _SAVING_SHARE = 2.0, 0.015
"""What is kept back from a budget for storing the checkpoint and exiting."""


@dataclass(frozen=True)
class Plan:
    which: ModelName
    device: torch.device
    started: float
    """When the budget began, on the monotonic clock."""
    seconds: float | None
    report: Callable[[float], None]
    config: Config = field(default_factory=Config)
    seed: int = 0


def device_of(settings: Settings) -> torch.device:
    try:
        return resolve_device(settings.device)
    except DeviceError as error:
        raise InvalidInput(f"TASTEGRAPH_DEVICE: {error}. Set it to auto or cpu.") from None


def read_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        # By way of JSON, where strict mode reads tables as dataclasses and still refuses "3" for 3.
        table = json.dumps(tomllib.loads(path.read_text("utf-8-sig")), default=str)
        return TypeAdapter(Config).validate_json(table, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        unknown = first["type"] == "unexpected_keyword_argument"
        cause = "there is no such setting" if unknown else first["msg"].removeprefix("Value error, ")
        raise InvalidInput(f"{path}: {'.'.join(map(str, first['loc']))}: {cause}.") from None
    except ValueError as error:
        raise InvalidInput(f"{path} is not TOML in UTF-8: {error}.") from None


def train_stored(database: Database, plan: Plan) -> Checkpoint:
    with database.read() as connection:
        snapshot, previous = Snapshot.read(connection, dated=True), None
        if plan.which != "auto" and (active := snapshot.state.active_version):
            previous = checkpoints.load(connection, active, plan.device).model
    kept = ~gate.is_reserved(snapshot.ratings, gate.reserved_share(len(snapshot.ratings)))
    return train(snapshot.keeping(kept), plan, previous)


def train(snapshot: Snapshot, plan: Plan, previous: Model | None = None, spare_seconds: float = 0) -> Checkpoint:
    """`spare_seconds` of the budget, and half of it at most, are left for what the caller does next."""
    ratings, state = snapshot.ratings, snapshot.state
    if not len(ratings):
        raise InvalidInput("There are no ratings to train on. Import some with `tastegraph import FILE`.")
    seconds = plan.seconds or pipeline.default_budget(len(ratings))
    seconds -= seconds * _SAVING_SHARE + _SAVING_SECONDS + min(spare_seconds, seconds / 2)
    try:
        trained = pipeline.train(
            pipeline.Data(ratings, snapshot.nodes, state.scale, snapshot.times),
            Budget(plan.started + seconds, plan.report),
            plan.device,
            which=plan.which,
            previous=previous,
            config=plan.config,
            seed=plan.seed,
        )
    except TrainingError as error:
        raise TastegraphError(str(error)) from error
    metrics = {"ratings": len(ratings), "held_out_rmse": trained.held_out_rmse}
    return Checkpoint(trained.model, state.scale, state.token, metrics)
