"""Imports and exports for a server. Each runs in a process of its own, so that requests keep the interpreter."""

import asyncio
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from ctypes import c_double
from functools import partial
from pathlib import Path
from typing import TypeVar

from tastegraph.app.errors import Busy, Unavailable
from tastegraph.app.files.exporting import export_file
from tastegraph.app.files.importing import Summary, import_file
from tastegraph.app.files.kinds import ExportFormat, FileKind, ImportOptions
from tastegraph.app.files.preview import Preview, preview
from tastegraph.app.processes import begin_in_background
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import FAILURES, Database, describe_failure

T = TypeVar("T")

_RUNNING, _WAITING = 2, 8
_SPAWN = multiprocessing.get_context("spawn")
_progress: list[c_double] = []


class Transfers:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._turns, self._admitted = settings, asyncio.Semaphore(_RUNNING), 0

    async def import_file(self, path: Path, options: ImportOptions, name: str, progress: c_double) -> Summary:
        return await self._run(partial(import_file, path=path, options=options, name=name, report=_report), progress)

    async def export_file(self, path: Path, kind: FileKind, format: ExportFormat) -> int:
        return await self._run(partial(export_file, path=path, kind=kind, format=format), new_progress())

    async def preview(self, path: Path, options: ImportOptions, name: str) -> Preview:
        return await self._run(partial(_preview, path, options, name), new_progress())

    async def _run(self, work: Callable[[Database], T], progress: c_double) -> T:
        if self._admitted >= _RUNNING + _WAITING:
            raise Busy(f"{self._admitted} imports and exports are under way. Try again when they have ended.")
        self._admitted += 1
        pool = ProcessPoolExecutor(1, _SPAWN, _begin, (progress,))
        try:
            async with self._turns:
                return await asyncio.wrap_future(pool.submit(_work, self._settings, work))
        except BrokenProcessPool:
            raise Unavailable("The process that read or wrote the file died, perhaps out of memory.") from None
        finally:
            self._admitted -= 1
            pool.shutdown(wait=False)


def new_progress() -> c_double:
    """A share from 0 to 1, in memory that the working process writes to."""
    return _SPAWN.RawValue(c_double, 0.0)


def _begin(progress: c_double) -> None:
    """Shared memory can be handed over only as a process starts."""
    _progress.append(progress)
    begin_in_background()


def _report(done: float) -> None:
    _progress[0].value = done


def _preview(path: Path, options: ImportOptions, name: str, _: Database) -> Preview:
    return preview(path, options, name)


def _work(settings: Settings, work: Callable[[Database], T]) -> T:
    try:
        return work(Database(settings))
    except (*FAILURES, OSError) as error:
        raise Unavailable(f"Nothing was stored or sent: {describe_failure(error)}") from None
