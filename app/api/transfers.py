"""Imports and exports for a server. Each runs in a process of its own, so that requests keep the interpreter."""

import asyncio
import multiprocessing
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

from tastegraph.app.domain.file_options import ImportOptions
from tastegraph.app.domain.kinds import ExportFormat, FileKind
from tastegraph.app.errors import Busy, TastegraphError, Unavailable
from tastegraph.app.files.importing import Summary
from tastegraph.app.files.preview import Preview, preview
from tastegraph.app.files.table import Report
from tastegraph.app.recommender import Recommender
from tastegraph.app.runtime.processes import begin_in_background
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import FAILURES, describe_failure

T = TypeVar("T")

_RUNNING, _WAITING = 2, 8
_SPAWN = multiprocessing.get_context("spawn")


@dataclass
class Progress:
    done: float = 0.0
    """A share from 0 to 1."""


class Transfers:
    """Cancelling one kills its process, which rolls back what it has not committed.

    So each `path` must lie in a folder that the caller removes: the process keeps its own temporary files there too.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._turns, self._admitted = settings, asyncio.Semaphore(_RUNNING), 0

    async def import_file(self, path: Path, options: ImportOptions, name: str, progress: Progress) -> Summary:
        given = options.model_dump(include=set(ImportOptions.model_fields))
        return await self._run(partial(Recommender.add, name=name, **given), path, progress)

    async def export_file(self, path: Path, kind: FileKind, format: ExportFormat) -> int:
        return await self._run(partial(Recommender.export, kind=kind, format=format), path, Progress())

    async def preview(self, path: Path, options: ImportOptions, name: str) -> Preview:
        return await self._run(partial(_preview, options=options, name=name), path, Progress())

    async def _run(self, work: Callable[..., T], path: Path, progress: Progress) -> T:
        if self._admitted >= _RUNNING + _WAITING:
            raise Busy(f"{self._admitted} imports and exports are under way. Try again when they have ended.")
        self._admitted += 1
        try:
            async with self._turns:
                inbox, outbox = _SPAWN.Pipe(duplex=False)
                process = _SPAWN.Process(target=_work, args=(self._settings, work, path, outbox), daemon=True)
                with outbox:
                    process.start()
                try:
                    outcome: T | Exception = await asyncio.to_thread(_listen, inbox, progress)  # type: ignore[arg-type]
                finally:
                    process.kill()
                    await asyncio.to_thread(process.join)
        finally:
            self._admitted -= 1
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def _listen(inbox: Connection, progress: Progress) -> object:
    """The process sends its progress, and then its result or its error."""
    try:
        with inbox:
            while isinstance(message := inbox.recv(), Progress):
                progress.done = message.done
            return message
    except (EOFError, OSError):
        return Unavailable("The process that read or wrote the file died, perhaps out of memory.")


def _preview(_: Recommender, path: Path, options: ImportOptions, name: str, progress: Report) -> Preview:
    return preview(path, options, name)


def _work(settings: Settings, work: Callable[..., object], path: Path, outbox: Connection) -> None:
    begin_in_background()
    tempfile.tempdir = str(path.parent)
    try:
        with Recommender(settings) as recommender:
            outcome = work(recommender, path, progress=lambda done: outbox.send(Progress(done)))
    except (*FAILURES, OSError) as error:
        outcome = Unavailable(f"Nothing was stored or sent: {describe_failure(error)}")
    except TastegraphError as error:
        outcome = error
    except Exception:
        outcome = RuntimeError(traceback.format_exc())
    outbox.send(outcome)
