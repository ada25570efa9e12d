"""A training job: train, compare with the active version, and go live only if no worse."""

import logging
import time
from contextlib import suppress
from dataclasses import replace

from sqlalchemy import Connection

from tastegraph.app.errors import TastegraphError, naming
from tastegraph.app.storage import jobs, versions
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.revisions import State, read_state
from tastegraph.app.storage.snapshot import Snapshot
from tastegraph.app.training import checkpoints
from tastegraph.app.training.run import Plan, config_of, train_stored, unseen_share
from tastegraph.models.checkpoint import Checkpoint
from tastegraph.models.evaluation import gate
from tastegraph.models.model import Model
from tastegraph.models.optimisation.budget import Budget

_log = logging.getLogger(__name__)

_GATE_SECONDS = 10


def run_job(database: Database, job: jobs.Job, plan: Plan) -> None:
    with database.read() as connection:
        plan = replace(plan, overrides=versions.active_overrides(connection))
    with naming("The active version's settings, which `tastegraph train` replaces"):
        config_of(plan.overrides)
    new = train_stored(database, plan, spare_seconds=min(_GATE_SECONDS, (plan.seconds or 0) / 20))
    for sentence in new.metrics["left_out"]:
        _log.warning("Job %s: %s", job.id, sentence)
    while True:
        rival, verdict = _judge(database, new, plan)
        with database.write() as connection:
            if read_state(connection, lock=True).active_version != rival:
                continue
            judged = replace(new, metrics=new.metrics | {"gate": {"passed": verdict.passed, "reason": verdict.reason}})
            ending = {
                "version": checkpoints.store_trained(connection, judged, activate=verdict.passed),
                "activated": verdict.passed,
                "reason": None if verdict.passed else verdict.reason,
                "curves": new.metrics["curves"],
            }
            if not jobs.record(connection, job, status="succeeded", progress=1, error=None, **ending):
                raise TastegraphError("The job was cancelled, or another trainer has taken it over.")
        return


def _judge(database: Database, new: Checkpoint, plan: Plan) -> tuple[int | None, gate.Verdict]:
    """The version that was active, and the verdict. An error here fails the job: nothing goes live unjudged."""
    with database.read() as connection:
        state = read_state(connection)
        if state.active_version is None:
            return None, gate.Verdict(True, "No version was active.")
        if versions.active_overrides(connection) != plan.overrides:
            return state.active_version, gate.Verdict(False, "A version with other settings became active meanwhile.")
        rival, remark = _answering(connection, state, plan)
        data = Snapshot.read(connection)
    share, budget = min(unseen_share(rival), unseen_share(new)), Budget(time.monotonic() + _GATE_SECONDS)
    verdict = gate.compare(rival.model, new.model, data.ratings, data.nodes, data.state.scale, share, budget)
    return state.active_version, replace(verdict, reason=verdict.reason + remark)


def _answering(connection: Connection, state: State, plan: Plan) -> tuple[Checkpoint, str]:
    """What a server answers from: the active version or, if that is damaged, its predecessor, or else the starter."""
    stand_in = f" Version {state.active_version} is damaged, so {{}} stood in for it."
    for version in filter(None, (state.active_version, state.previous_version)):
        with suppress(versions.Damaged):
            remark = "" if version == state.active_version else stand_in.format(f"version {version}")
            return checkpoints.load(connection, version, plan.device), remark
    return Checkpoint(Model(), state.scale), stand_in.format("the starter model")
