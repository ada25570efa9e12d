"""Training on the stored ratings and publishing the result, for the command line and for jobs alike."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from sqlalchemy import Connection

from tastegraph.app.errors import InvalidInput, TastegraphError
from tastegraph.app.settings import Settings
from tastegraph.app.storage import versions
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.revisions import read_state
from tastegraph.app.storage.snapshot import read_ratings
from tastegraph.models import checkpoint, pipeline
from tastegraph.models.config import ModelName
from tastegraph.models.devices import DeviceError, resolve_device
from tastegraph.models.training import Budget, TrainingError

_SAVING_SECONDS, _SAVING_SHARE = 2.0, 0.015
"""What is kept back from a budget for storing the checkpoint and exiting."""


@dataclass(frozen=True)
class Candidate:
    checkpoint: bytes
    ratings: int
    held_out_rmse: dict[str, float]

    def publish(self, connection: Connection) -> int:
        metrics = {"ratings": self.ratings, "held_out_rmse": self.held_out_rmse}
        return versions.add_version(connection, self.checkpoint, metrics)


def device_of(settings: Settings) -> torch.device:
    try:
        return resolve_device(settings.device)
    except DeviceError as error:
        raise InvalidInput(f"TASTEGRAPH_DEVICE: {error}. Set it to auto or cpu.") from None


def train_candidate(
    database: Database,
    device: torch.device,
    which: ModelName,
    *,
    started: float,
    seconds: float | None,
    report: Callable[[float], None],
    seed: int = 0,
) -> Candidate:
    """The budget of `seconds` counts from `started`, on the monotonic clock."""
    with database.read() as connection:
        state = read_state(connection)
        ratings = read_ratings(connection)
        keeps_some = which != "auto" and state.active_version
        kept = versions.read_checkpoint(connection, state.active_version or 0) if keeps_some else None
    if not len(ratings):
        raise InvalidInput("There are no ratings to train on. Import some with `tastegraph import FILE`.")
    seconds = seconds or pipeline.default_budget(len(ratings))
    try:
        trained = pipeline.train(
            pipeline.Data(ratings, state.user_keys, state.item_keys, state.scale),
            Budget(started + seconds * (1 - _SAVING_SHARE) - _SAVING_SECONDS, report),
            device,
            which=which,
            previous=checkpoint.load(kept, device) if kept else None,
            seed=seed,
        )
    except TrainingError as error:
        raise TastegraphError(str(error)) from error
    return Candidate(checkpoint.save(trained.model, state.scale), len(ratings), trained.held_out_rmse)
