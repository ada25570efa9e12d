"""Trained versions. Checkpoints live in the database, in chunks, so that replicas need no shared disk."""

import hashlib
from collections.abc import Mapping

from sqlalchemy import Connection, func, insert, select

from tastegraph.app.errors import NotFound, Unavailable
from tastegraph.app.storage import tables
from tastegraph.app.storage.revisions import revise
from tastegraph.app.values import now

_CHUNK_BYTES = 4 * 2**20


def add_version(connection: Connection, checkpoint: bytes, metrics: Mapping[str, object]) -> int:
    """Store a checkpoint as the next version, and make it the active one."""
    with revise(connection) as revision:
        version: int = (connection.scalar(select(func.max(tables.versions.c.version))) or 0) + 1
        digest = hashlib.sha256(checkpoint).hexdigest()
        row = {"version": version, "created_at": now(), "sha256": digest, "metrics": metrics}
        connection.execute(insert(tables.versions), row)
        for position, start in enumerate(range(0, len(checkpoint), _CHUNK_BYTES)):
            chunk = {
                "version": version,
                "position": position,
                "data": checkpoint[start : start + _CHUNK_BYTES],
            }
            connection.execute(insert(tables.chunks), chunk)
        revision.state.active_version = version
    return version


def read_digest(connection: Connection, version: int) -> str:
    """Identifies a checkpoint even where a restore from backup has reused its number."""
    digest: str | None = connection.scalar(select(tables.versions.c.sha256).where(tables.versions.c.version == version))
    if digest is None:
        raise NotFound(f"There is no model version {version}.")
    return digest


def read_checkpoint(connection: Connection, version: int) -> bytes:
    chunk = tables.chunks.c
    data = b"".join(connection.scalars(select(chunk.data).where(chunk.version == version).order_by(chunk.position)))
    if hashlib.sha256(data).hexdigest() != read_digest(connection, version):
        raise Unavailable(f"The checkpoint of model version {version} is damaged. Train a new one.")
    return data
