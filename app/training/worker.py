"""The trainer: leases queued jobs and runs each in a process of its own, at low priority.

This module does not import torch, so an idle trainer is small and a finished job gives all its memory back.
"""

import logging
import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from tastegraph.app.errors import TastegraphError
from tastegraph.app.runtime import logs
from tastegraph.app.runtime.processes import begin_in_background
from tastegraph.app.settings import Settings
from tastegraph.app.storage import contents, jobs
from tastegraph.app.storage.database import FAILURES, Database, describe_failure
from tastegraph.app.storage.revisions import read_state

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_MOST_BUSY_POLLS = 60
_LEASE_LOST = 75


class Trainer:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._seen, self._busy_polls = -1, 0
        self._count, self._counted_at = 0, -1
        self.stopping = threading.Event()

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                if self._settings.auto_retrain:
                    self._retrain_if_due()
                if job := jobs.claim(self._database):
                    self._supervise(job)
            except (*FAILURES, OSError, TastegraphError) as error:
                _log.warning("The trainer must wait: %s", describe_failure(error))
                self.stopping.wait(2)
            self.stopping.wait(_POLL_SECONDS)

    def _retrain_if_due(self) -> None:
        """It waits for a burst of ratings to end, but not for ever."""
        with self._database.read() as connection:
            changed = read_state(connection).ratings_changed
            self._seen, self._busy_polls = changed, 0 if changed == self._seen else self._busy_polls + 1
            if 0 < self._busy_polls <= _MOST_BUSY_POLLS:
                return
            # Counting reads every row, so it is redone only when the count may be off by a thousandth.
            if abs(changed - self._counted_at) > self._count / 1000:
                self._count, self._counted_at = contents.count_rows(connection, "ratings"), changed
        jobs.enqueue_if_due(self._database, self._count)

    def _supervise(self, job: jobs.Job) -> None:
        _log.info("Job %s: training %s.", job.id, job.model)
        context = multiprocessing.get_context("spawn")
        # Pipes, since shared memory may lie in the temporary folder, and touching it when that is full kills.
        (inbox, outbox), (renewals, renewed) = context.Pipe(duplex=False), context.Pipe(duplex=False)
        process = context.Process(target=_work, args=(self._settings, job, renewals, outbox), daemon=True)
        renewed.send(time.monotonic())
        with outbox, renewals:
            process.start()
        news: dict[str, Any] = {"error": None, "curves": None, "progress": 0.0}
        # No ending changes a job that has recorded its own, been cancelled or passed to another trainer.
        ending: dict[str, object] = {"status": "queued", "progress": 0, "attempt": job.attempt - 1}
        try:
            while process.is_alive() and not self.stopping.is_set() and self._renew(job, renewed, news):
                process.join(_POLL_SECONDS)
                with suppress(EOFError, OSError):
                    while inbox.poll():
                        news |= inbox.recv()
            if news["error"]:
                ending = {"status": "failed", "error": news["error"]}
            elif process.exitcode not in (None, -signal.SIGTERM):
                ending = {"status": "queued", "progress": 0, "error": _cause_of_death(process.exitcode or 0)}
        finally:
            process.kill()
            process.join()
            inbox.close()
            renewed.close()
            self._record(job, **ending)
        ended = jobs.get_job(self._database, job.id)
        _log.info("Job %s: %s", job.id, ". ".join(filter(None, (ended.status, ended.error, ended.reason))))

    def _renew(self, job: jobs.Job, renewed: Connection, news: dict[str, Any]) -> bool:
        """False once the job is no longer this trainer's. An outage shorter than the lease does not end it."""
        asked = time.monotonic()
        try:
            held = self._record(job, progress=min(news["progress"], 0.99), curves=news["curves"])
        except FAILURES:
            return True
        with suppress(BrokenPipeError):
            renewed.send(asked)
        return held

    def _record(self, job: jobs.Job, **values: object) -> bool:
        with self._database.write() as connection:
            return jobs.record(connection, job, **values)


def _cause_of_death(code: int) -> str:
    if code == _LEASE_LOST:
        return f"The training process stopped, because its lease could not be renewed for {jobs.LEASE_SECONDS} s."
    return f"The training process ended with code {code}. It may have been killed for lack of memory."


def _work(settings: Settings, job: jobs.Job, renewals: Connection, outbox: Connection) -> None:
    started = time.monotonic()
    begin_in_background()
    logs.start()
    threading.Thread(target=_exit_with_lease, args=[renewals], daemon=True).start()
    # Threads that spin while they wait would take the server's core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from tastegraph.app.training.job import run_job
    from tastegraph.app.training.run import Plan, device_of

    reported = 0.0

    def report(done: float) -> None:
        nonlocal reported
        # So few messages never fill the pipe, and training never waits for the trainer.
        if abs(done - reported) >= 0.001:
            outbox.send({"progress": (reported := done)})

    def draw(curves: jobs.Curves) -> None:
        outbox.send({"curves": curves})

    try:
        plan = Plan(job.model, device_of(settings), started, job.budget_seconds, report, draw=draw)
        run_job(Database(settings), job, plan)
    except FAILURES as error:
        outbox.send({"error": f"The database failed, so no version was stored: {describe_failure(error)}"})
    except Exception as error:
        if not isinstance(error, TastegraphError):
            _log.exception("Job %s failed.", job.id)
        outbox.send({"error": describe_failure(error) or type(error).__name__})


def _exit_with_lease(renewals: Connection) -> None:
    """Stop before another trainer can take the job, even if this one is frozen or cut off from the database."""
    with suppress(EOFError):
        renewed = renewals.recv()
        while renewals.poll(renewed + jobs.LEASE_SECONDS - 2 - time.monotonic()):
            renewed = renewals.recv()
    os._exit(_LEASE_LOST)
