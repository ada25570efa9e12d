"""The trainer: leases queued jobs and runs each in a process of its own, at low priority.

This module does not import torch, so an idle trainer is small and a finished job gives all its memory back.
"""

import logging
import multiprocessing
import os
import signal
import threading
import time
from ctypes import c_double

from tastegraph.app.errors import TastegraphError
from tastegraph.app.settings import Settings
from tastegraph.app.storage import jobs
from tastegraph.app.storage.database import FAILURES, Database, describe_failure
from tastegraph.app.storage.revisions import read_state

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_MOST_BUSY_POLLS = 60


class Trainer:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._seen_revision, self._busy_polls = -1, 0
        self.stopping = threading.Event()

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                if self._settings.auto_retrain and self._writes_have_paused():
                    jobs.enqueue_first_model(self._database)
                if job := jobs.claim(self._database):
                    self._supervise(job)
            except FAILURES as error:
                _log.warning("The trainer cannot reach the database: %s", describe_failure(error))
                self.stopping.wait(5)
            self.stopping.wait(_POLL_SECONDS)

    def _writes_have_paused(self) -> bool:
        """A first model waits for a burst of ratings to end, but not for ever."""
        with self._database.read() as connection:
            revision = read_state(connection).revision
        paused, self._seen_revision = revision == self._seen_revision, revision
        self._busy_polls = 0 if paused else self._busy_polls + 1
        return paused or self._busy_polls > _MOST_BUSY_POLLS

    def _supervise(self, job: jobs.Job) -> None:
        _log.info("Job %s: training %s.", job.id, job.model)
        context = multiprocessing.get_context("spawn")
        progress = context.RawValue(c_double, 0.0)
        process = context.Process(target=_work, args=(self._settings, job, progress), daemon=True)
        process.start()
        # Neither ending changes a job that has already recorded its own.
        ending: dict[str, object] = {"status": "queued", "progress": 0, "attempt": job.attempt - 1}
        try:
            while process.is_alive() and not self.stopping.is_set() and self._renew(job, progress.value):
                process.join(_POLL_SECONDS)
            if process.exitcode not in (None, -signal.SIGTERM):
                error = f"The training process ended with code {process.exitcode}. It may have run out of memory."
                ending = {"status": "failed", "error": error}
        finally:
            process.kill()
            process.join()
            self._record(job, **ending)
        ended = jobs.get_job(self._database, job.id)
        _log.info("Job %s: %s. %s", job.id, ended.status, ended.error or "")

    def _renew(self, job: jobs.Job, progress: float) -> bool:
        """False once the job has ended or passed to another trainer. A brief outage does not end it."""
        try:
            return self._record(job, progress=min(progress, 0.99))
        except FAILURES:
            return True

    def _record(self, job: jobs.Job, **values: object) -> bool:
        with self._database.write() as connection:
            return jobs.record(connection, job, **values)


def _work(settings: Settings, job: jobs.Job, progress: c_double) -> None:
    started = time.monotonic()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(10)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # Threads that spin while they wait would take the server's core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from tastegraph.app import checkpoints
    from tastegraph.app.training import Plan, device_of, train_stored

    def report(done: float) -> None:
        progress.value = done

    database = Database(settings)
    try:
        checkpoint = train_stored(database, Plan(job.model, device_of(settings), started, job.budget_seconds, report))
        with database.write() as connection:
            version = checkpoints.store(connection, checkpoint, activate=True)
            if not jobs.record(connection, job, status="succeeded", progress=1, version=version, activated=True):
                raise TastegraphError("Another trainer has taken the job over.")
    except Exception as error:
        if not isinstance(error, TastegraphError):
            _log.exception("Job %s failed.", job.id)
        with database.write() as connection:
            jobs.record(connection, job, status="failed", error=describe_failure(error) or type(error).__name__)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
