"""Model versions. Checkpoints live in the database, in chunks, so that replicas need no shared disk."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, delete, exists, func, insert, select, update

from tastegraph.app.domain.values import now
from tastegraph.app.errors import InvalidInput, NotFound
from tastegraph.app.storage import tables
from tastegraph.app.storage.revisions import read_state, revise

KEPT = 10
"""The newest versions are kept, and the active one and its predecessor whatever their age."""

_CHUNK_BYTES = 4 * 2**20
_version = tables.versions.c
_KEPT_VERSIONS = select(*(column for column in _version if column.name != "pruned")).where(~_version.pruned)


class Damaged(InvalidInput):
    """A checkpoint that no retry and no other machine could load."""


@dataclass(frozen=True)
class Version:
    version: int
    created_at: int
    sha256: str
    """Identifies the checkpoint even where a restore from backup has reused its number."""
    origin_token: int | None
    members: list[str]
    metrics: dict[str, Any]


def add_version(
    connection: Connection, checkpoint: bytes, members: list[str], metrics: Mapping[str, object], token: int | None
) -> int:
    """Store a checkpoint as the next version. `token` is that of the revision that it was trained on."""
    read_state(connection, lock=True)
    version: int = (connection.scalar(select(func.max(_version.version))) or 0) + 1
    row = Version(version, now(), hashlib.sha256(checkpoint).hexdigest(), token, members, dict(metrics))
    connection.execute(insert(tables.versions), vars(row))
    for position, start in enumerate(range(0, len(checkpoint), _CHUNK_BYTES)):
        chunk = {"version": version, "position": position, "data": checkpoint[start : start + _CHUNK_BYTES]}
        connection.execute(insert(tables.chunks), chunk)
    return version


def activate(connection: Connection, version: int) -> None:
    with revise(connection) as revision:
        state = revision.state
        if read_version(connection, version).version != state.active_version:
            state.previous_version, state.active_version = state.active_version, version


def prune(connection: Connection) -> None:
    """Drop the checkpoints of old versions. Their rows stay, so that an exported one is still known as this data's."""
    state, known = read_state(connection, lock=True), [each.version for each in list_versions(connection)]
    below = [version for version in known if version < (state.active_version or 0)]
    if old := set(known[:-KEPT]) - {state.active_version, state.previous_version, *below[-1:]}:
        connection.execute(delete(tables.chunks).where(tables.chunks.c.version.in_(old)))
        connection.execute(update(tables.versions).where(_version.version.in_(old)).values(pruned=True))


def list_versions(connection: Connection) -> list[Version]:
    return [Version(*row) for row in connection.execute(_KEPT_VERSIONS.order_by(_version.version))]


def read_version(connection: Connection, version: int) -> Version:
    row = connection.execute(_KEPT_VERSIONS.where(_version.version == version)).first()
    if row is None:
        raise NotFound(f"There is no model version {version}. `tastegraph models list` shows those that exist.")
    return Version(*row)


def active_overrides(connection: Connection) -> dict[str, dict[str, Any]]:
    """What `train --config` set for the active version. Jobs train with it, and so hand it on."""
    active = read_state(connection).active_version
    return {} if active is None else dict(read_version(connection, active).metrics.get("config", {}))


def read_checkpoint(connection: Connection, version: int) -> bytes:
    chunk, whole = tables.chunks.c, io.BytesIO()
    query = select(chunk.data).where(chunk.version == version).order_by(chunk.position)
    # One at a time, or the driver would hold several copies of the whole.
    whole.writelines(connection.scalars(query.execution_options(yield_per=1)))
    data = whole.getvalue()
    if hashlib.sha256(data).hexdigest() != read_version(connection, version).sha256:
        raise Damaged(f"The checkpoint of model version {version} is damaged. Train a new one.")
    return data


def has_passed_through(connection: Connection, token: int) -> bool:
    """Whether a revision is in this database's own past, so that its keys mean the same users and items here."""
    logged, trained_on = exists().where(tables.changes.c.token == token), exists().where(_version.origin_token == token)
    return bool(connection.scalar(select(logged | trained_on)))
