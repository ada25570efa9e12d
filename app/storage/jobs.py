"""The queue of training jobs. A trainer holds a job by a lease, which lapses if the trainer dies."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from sqlalchemy import BigInteger, ColumnElement, Connection, Executable, cast, exists, func, insert, select, update

from tastegraph.app.domain.values import SECOND
from tastegraph.app.errors import NotFound
from tastegraph.app.storage import tables
from tastegraph.app.storage.clock import in_microseconds
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.revisions import read_state
from tastegraph.models.config import ModelName

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Curves = dict[str, list[tuple[float, float]]]
"""For each member: seconds into the training, and its RMSE on held-out ratings then."""

LEASE_SECONDS = 30
MAX_ATTEMPTS = 3
FEWEST_RATINGS, RETRAIN_SHARE = 100, 0.05
_RETRY_SECONDS = 300

_job = tables.jobs.c
_IS_OPEN = _job.status.in_(["queued", "running"])
_JOBS = select(tables.jobs, tables.versions.c.metrics).outerjoin(
    tables.versions, tables.versions.c.version == _job.version
)


@dataclass(frozen=True)
class Job:
    id: int
    status: Status
    model: ModelName
    budget_seconds: float | None
    created_at: int
    revision: int
    attempt: int
    leased_until: int | None
    progress: float
    version: int | None
    activated: bool
    reason: str | None
    error: str | None
    curves: Curves | None
    metrics: dict[str, Any] | None = None
    """Those of its version."""

    @property
    def left_out(self) -> list[str]:
        return list((self.metrics or {}).get("left_out", []))


def get_job(database: Database, id: int) -> Job:
    with database.read() as connection:
        row = connection.execute(_JOBS.where(_job.id == id)).first()
    if row is None:
        raise NotFound(f"There is no job {id}.")
    return Job(*row)


def enqueue(database: Database, model: ModelName, budget_seconds: float | None) -> Job:
    """A job that is still queued is reused. It takes the new budget, and trains what either request asked."""
    with database.write() as connection:
        read_state(connection, lock=True)
        queued = connection.execute(select(_job.id, _job.model).where(_job.status == "queued")).first()
        if queued is None:
            return _insert(connection, model, budget_seconds)
        asked = {"model": model if model == queued.model else "auto", "budget_seconds": budget_seconds}
        reused = update(tables.jobs).where(_job.id == queued.id).values(asked).returning(tables.jobs)
        return _one(connection, reused)


def enqueue_if_due(database: Database, count: int) -> None:
    """Queue a job if enough has changed among about `count` ratings."""
    with database.read() as connection:
        if not _is_due(connection, count):
            return
    with database.write() as connection:
        read_state(connection, lock=True)
        if _is_due(connection, count):
            _insert(connection, "auto", None)


def note_attempt(connection: Connection, ratings_changed: int | None = None) -> None:
    """Count the changes towards the next retraining from now on, or from when there had been so many."""
    mark = tables.state.c.ratings_changed if ratings_changed is None else ratings_changed
    connection.execute(update(tables.state).values(ratings_changed_when_tried=mark))


def cancel(database: Database, id: int) -> Job | None:
    """A job that has ended stays as it is. A running one stops when its trainer next renews the lease."""
    with database.write() as connection:
        read_state(connection, lock=True)
        if connection.execute(update(tables.jobs).where(_job.id == id, _IS_OPEN).values(status="cancelled")).rowcount:
            note_attempt(connection)
        row = connection.execute(_JOBS.where(_job.id == id)).first()
    return Job(*row) if row else None


def latest_jobs(database: Database, count: int = 10) -> list[Job]:
    with database.read() as connection:
        return [Job(*row) for row in connection.execute(_JOBS.order_by(_job.id.desc()).limit(count))]


def count_by_status(connection: Connection) -> dict[str, int]:
    counts = connection.execute(select(_job.status, func.count()).group_by(_job.status)).all()
    return dict.fromkeys(get_args(Status), 0) | dict(counts)


def claim(database: Database) -> Job | None:
    """Lease the oldest open job. Jobs run one at a time, in order, so an older one never activates last."""
    with database.read() as connection:
        if _claimable(connection) is None:
            return None
    with database.write() as connection:
        read_state(connection, lock=True)
        if (job := _claimable(connection)) is None:
            return None
        this = update(tables.jobs).where(_job.id == job.id)
        if job.attempt >= MAX_ATTEMPTS:
            error = f"Its trainer died {job.attempt} times. {job.error or 'Check its log and its memory limit.'}"
            connection.execute(this.values(status="failed", error=error))
            return None
        note_attempt(connection)
        this = this.values(status="running", attempt=job.attempt + 1, progress=0, leased_until=_lease(connection))
        return _one(connection, this.returning(tables.jobs))


def record(connection: Connection, job: Job, **values: object) -> bool:
    """Update a running job and renew its lease. False if it is no longer this attempt's to update."""
    mine = (_job.id == job.id) & (_job.attempt == job.attempt) & (_job.status == "running")
    statement = update(tables.jobs).where(mine).values({"leased_until": _lease(connection), **values})
    return connection.execute(statement).rowcount == 1


def _one(connection: Connection, statement: Executable) -> Job:
    return Job(*connection.execute(statement).one())


def _now(connection: Connection) -> ColumnElement[int]:
    """The database's clock, since trainers' clocks may disagree."""
    if connection.dialect.name == "sqlite":
        return cast(func.strftime("%s", "now"), BigInteger) * SECOND
    return in_microseconds(func.clock_timestamp())


def _lease(connection: Connection) -> ColumnElement[int]:
    return _now(connection) + LEASE_SECONDS * SECOND


def _insert(connection: Connection, model: ModelName, budget_seconds: float | None) -> Job:
    statement = insert(tables.jobs).values(
        status="queued",
        model=model,
        budget_seconds=budget_seconds,
        created_at=_now(connection),
        revision=read_state(connection).revision,
        attempt=0,
        progress=0,
        activated=False,
    )
    return _one(connection, statement.returning(tables.jobs))


def _claimable(connection: Connection) -> Job | None:
    free = (_job.status == "queued") | (_job.leased_until < _now(connection))
    oldest = select(tables.jobs, free).where(_IS_OPEN).order_by(_job.id).limit(1)
    row = connection.execute(oldest).first()
    return Job(*row[:-1]) if row and row[-1] else None


def _is_due(connection: Connection, count: int) -> bool:
    """Enough has changed since the last attempt; or there is no model, and time and data have both moved on."""
    state = read_state(connection)
    if count < FEWEST_RATINGS or connection.scalar(select(exists().where(_IS_OPEN))):
        return False
    changed = state.ratings_changed - state.ratings_changed_when_tried
    if changed >= max(FEWEST_RATINGS, RETRAIN_SHARE * count):
        return True
    if state.active_version is not None:
        return False
    recent = _job.created_at > _now(connection) - _RETRY_SECONDS * SECOND
    return not connection.scalar(select(exists().where(recent if changed else _job.id > 0)))
