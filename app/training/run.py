"""Training on a snapshot, for the command line, for jobs and for evaluation alike."""

import json
import math
import time
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError

from tastegraph.app.errors import InvalidInput, TastegraphError, naming
from tastegraph.app.settings import Settings
from tastegraph.app.storage import versions
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.jobs import Curves
from tastegraph.app.storage.snapshot import Snapshot
from tastegraph.app.training import checkpoints
from tastegraph.models.checkpoint import Checkpoint
from tastegraph.models.config import Config, ModelName
from tastegraph.models.devices import DeviceError, resolve_device
from tastegraph.models.evaluation import gate
from tastegraph.models.model import Model
from tastegraph.models.optimisation import distributed
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.optimisation.loop import TrainingError
from tastegraph.models.training import pipeline

_SAVING_SECONDS, _SAVING_SHARE = 2.0, 0.015
"""What is kept back from a budget for storing the checkpoint and exiting."""


Overrides = dict[str, dict[str, Any]]
"""The tables of a `--config` file. A version keeps them as given, so what they do not set follows the defaults."""


@dataclass(frozen=True)
class Plan:
    which: ModelName
    device: torch.device
    started: float
    """When the budget began, on the monotonic clock."""
    seconds: float | None
    report: Callable[[float], None]
    overrides: Overrides = field(default_factory=dict)
    seed: int = 0
    draw: Callable[[Curves], None] = lambda curves: None
    """Told the learning curves, each time that they grow."""


def device_of(settings: Settings, local_rank: int | None = None) -> torch.device:
    """Under torchrun, each process takes the GPU of its local rank."""
    try:
        device = resolve_device(settings.device)
        return resolve_device(f"cuda:{local_rank}") if device.type == "cuda" and local_rank is not None else device
    except DeviceError as error:
        remedy = "Set it to auto or cpu" if local_rank is None else "Set it to cpu, or give --nproc-per-node gpu"
        raise InvalidInput(f"TASTEGRAPH_DEVICE: {error}. {remedy}.") from None


def read_overrides(path: Path | None) -> Overrides:
    if path is None:
        return {}
    try:
        overrides = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InvalidInput(f"{path} is not TOML in UTF-8: {error}.") from None
    with naming(str(path)):
        config_of(overrides)
    return overrides


def config_of(overrides: Overrides) -> Config:
    try:
        # By way of JSON, where strict mode reads tables as dataclasses and still refuses "3" for 3.
        return TypeAdapter(Config).validate_json(json.dumps(overrides, default=str), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        unknown = first["type"] == "unexpected_keyword_argument"
        cause = "there is no such setting" if unknown else first["msg"].removeprefix("Value error, ")
        raise InvalidInput(f"{'.'.join(map(str, first['loc']))}: {cause}.") from None


def train_stored(database: Database, plan: Plan, spare_seconds: float = 0) -> Checkpoint:
    """Its metrics say what share of the ratings the gate can judge it on, and how many had changed by then."""

    def read() -> tuple[Snapshot, bytes | None]:
        with database.read() as connection:
            snapshot = Snapshot.read(connection, dated=True)
            kept = snapshot.state.active_version if plan.which != "auto" else None
            return snapshot, None if kept is None else versions.read_checkpoint(connection, kept)

    snapshot, kept = distributed.by_leader(read)
    previous = checkpoints.parse(kept, "The active version", plan.device) if kept else None
    share, count = gate.reserved_share(len(snapshot.ratings)), len(snapshot.ratings)
    snapshot = snapshot.keeping(~gate.is_reserved(snapshot.ratings, share))
    trained, curves = train(snapshot, plan, previous.model if previous else None, spare_seconds)
    # The members that were not retrained keep their settings.
    earlier: Overrides = previous.metrics.get("config", {}) if previous else {}
    of_kept = {name: table for name, table in earlier.items() if name not in (plan.which, "lists")}
    share = min(share, unseen_share(previous)) if previous else share
    metrics = {
        "ratings": count,
        "held_out_rmse": trained.held_out_rmse,
        "baseline_rmse": trained.baseline_rmse,
        "curves": curves,
        "left_out": list(trained.left_out.values()),
        "config": of_kept | plan.overrides,
        "reserved_share": share,
        "ratings_changed": snapshot.state.ratings_changed,
        "revision": snapshot.state.revision,
    }
    return Checkpoint(trained.model, snapshot.state.scale, snapshot.state.token, metrics)


def unseen_share(checkpoint: Checkpoint) -> float:
    """The share of the ratings that no member was fitted to. A model from other data has seen none of them."""
    return 1.0 if checkpoint.origin is None else float(checkpoint.metrics.get("reserved_share", 0))


def train(
    snapshot: Snapshot, plan: Plan, previous: Model | None = None, spare_seconds: float = 0
) -> tuple[pipeline.Trained, Curves]:
    """`spare_seconds` of the budget, and half of it at most, are left for what the caller does next."""
    ratings, state = snapshot.ratings, snapshot.state
    if not len(ratings):
        raise InvalidInput("There are no ratings to train on. Import some with `tastegraph import FILE`.")
    seconds = plan.seconds or pipeline.default_budget(len(ratings))
    seconds -= seconds * _SAVING_SHARE + _SAVING_SECONDS + min(spare_seconds, seconds / 2)
    curves: Curves = {}

    def observe(member: str, error: float) -> None:
        if math.isfinite(error):
            curves.setdefault(member, []).append((round(time.monotonic() - plan.started, 2), error))
            plan.draw(curves)

    try:
        trained = pipeline.train(
            pipeline.Data(ratings, snapshot.nodes, state.scale, snapshot.times),
            Budget(plan.started + seconds, plan.report),
            plan.device,
            which=plan.which,
            previous=previous,
            config=config_of(plan.overrides),
            seed=plan.seed,
            observe=observe,
        )
    except TrainingError as error:
        raise TastegraphError(str(error)) from error
    return trained, curves
