"""Checkpoints on their way between the models, the database and files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from sqlalchemy import Connection

from tastegraph.app.domain.values import format_timestamp
from tastegraph.app.errors import InvalidInput, TastegraphError, Unavailable
from tastegraph.app.files.replacing import replacing
from tastegraph.app.runtime import memory
from tastegraph.app.storage import jobs, versions
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.revisions import read_state, was_undone
from tastegraph.models.checkpoint import Checkpoint, CheckpointError, NewerFormat
from tastegraph.models.devices import is_out_of_memory

_log = logging.getLogger(__name__)

CPU = torch.device("cpu")


@dataclass(frozen=True)
class ModelVersion:
    version: int
    active: bool
    created_at: str
    members: list[str]
    from_other_data: bool
    metrics: dict[str, Any]


class ImportedModel(NamedTuple):
    version: int
    whole: bool
    activated: bool


def store(connection: Connection, checkpoint: Checkpoint, *, activate: bool) -> int:
    members = list(checkpoint.model.ensemble.members)
    version = versions.add_version(connection, checkpoint.to_bytes(), members, checkpoint.metrics, checkpoint.origin)
    if activate:
        versions.activate(connection, version)
    versions.prune(connection)
    return version


def store_trained(connection: Connection, checkpoint: Checkpoint, *, activate: bool) -> int:
    """After a restore, the keys that it was trained on may be missing, or belong to others."""
    read_state(connection, lock=True)
    if was_undone(connection, checkpoint.metrics["revision"], checkpoint.origin or 0):
        raise TastegraphError("The database was restored during training, so no version was stored. Train again.")
    return store(connection, checkpoint, activate=activate)


def load(connection: Connection, version: int, device: torch.device) -> Checkpoint:
    """Ready to serve. For a moment this holds the checkpoint twice, which is a worker's peak."""
    memory.give_back()
    with _naming_failures(name := f"Model version {version}"):
        return _on_device_or_cpu(versions.read_checkpoint(connection, version), name, device, settle=True)


def describe_versions(database: Database) -> list[ModelVersion]:
    with database.read() as connection:
        active = read_state(connection).active_version
        return [_described(each, active) for each in versions.list_versions(connection)]


def _described(each: versions.Version, active: int | None) -> ModelVersion:
    created, foreign = format_timestamp(each.created_at) or "", each.origin_token is None
    return ModelVersion(each.version, each.version == active, created, each.members, foreign, each.metrics)


def activate(database: Database, version: int) -> ModelVersion:
    """Only a version that loads, since every replica is about to try."""
    with database.read() as connection:
        load(connection, version, CPU)
    with database.write() as connection:
        versions.activate(connection, version)
        jobs.note_attempt(connection)
        return _described(versions.read_version(connection, version), version)


def export_file(database: Database, version: int, path: Path) -> None:
    with database.read() as connection:
        data = versions.read_checkpoint(connection, version)
    with replacing(path) as file:
        file.write(data)


def import_file(database: Database, path: Path) -> ImportedModel:
    """A checkpoint from any other database brings only its IGMC: the rest is tied to that database's keys."""
    checkpoint = read_file(path, CPU)
    with database.write() as connection:
        state = read_state(connection, lock=True)
        whole = checkpoint.origin is not None and versions.has_passed_through(connection, checkpoint.origin)
        if not whole:
            # Its settings were for other data, so switching to it leaves those of this database in force.
            overrides = versions.active_overrides(connection)
            checkpoint = replace(for_other_data(checkpoint, path), metrics={"config": overrides} if overrides else {})
        first = state.active_version is None
        return ImportedModel(store(connection, checkpoint, activate=first), whole, first)


def read_file(path: Path, device: torch.device) -> Checkpoint:
    return parse(path.read_bytes(), str(path), device)


def for_other_data(checkpoint: Checkpoint, path: Path) -> Checkpoint:
    if (model := checkpoint.model.inductive_part()) is None:
        raise InvalidInput(f"{path} was trained on other data and holds no IGMC, so none of it can be used here.")
    return Checkpoint(model, checkpoint.scale)


def parse(data: bytes, name: str, device: torch.device) -> Checkpoint:
    with _naming_failures(name):
        return _on_device_or_cpu(data, name, device, settle=False)


def _on_device_or_cpu(data: bytes, name: str, device: torch.device, *, settle: bool) -> Checkpoint:
    """A GPU that is full or at fault costs speed alone, since the CPU gives the same answers."""

    def on(place: torch.device) -> Checkpoint:
        checkpoint = Checkpoint.from_bytes(data, place)
        if settle:
            checkpoint.model.settle()
        return checkpoint

    try:
        return on(device)
    except RuntimeError as error:
        _log.warning("%s could not be loaded on %s, so it is tried on the CPU: %s", name, device, str(error))
    # Outside the handler, whose traceback would keep the failed attempt's memory.
    return on(CPU)


@contextmanager
def _naming_failures(name: str) -> Iterator[None]:
    try:
        yield
    except CheckpointError as error:
        kind = InvalidInput if isinstance(error, NewerFormat) else versions.Damaged
        raise kind(f"{name} cannot be loaded: {error}.") from None
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise Unavailable(f"{name} cannot be loaded now: the machine is out of memory. Try again.") from None
