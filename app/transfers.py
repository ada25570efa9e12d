"""Imports and exports for a server. Each runs in a process of its own, so that requests keep the interpreter."""

import asyncio
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import TypeVar

from tastegraph.app.errors import Busy, Unavailable
from tastegraph.app.files.exporting import export_file
from tastegraph.app.files.importing import Summary, import_file
from tastegraph.app.files.kinds import ExportFormat, FileKind, ImportOptions
from tastegraph.app.processes import begin_in_background
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import FAILURES, Database, describe_failure

T = TypeVar("T")

_RUNNING, _WAITING = 2, 8


class Transfers:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._turns, self._admitted = settings, asyncio.Semaphore(_RUNNING), 0

    async def import_file(self, path: Path, options: ImportOptions, name: str) -> Summary:
        return await self._run(partial(import_file, path=path, options=options, name=name))

    async def export_file(self, path: Path, kind: FileKind, format: ExportFormat) -> int:
        return await self._run(partial(export_file, path=path, kind=kind, format=format))

    async def _run(self, work: Callable[[Database], T]) -> T:
        if self._admitted >= _RUNNING + _WAITING:
            raise Busy(f"{self._admitted} imports and exports are under way. Try again when they have ended.")
        self._admitted += 1
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), begin_in_background)
        try:
            async with self._turns:
                return await asyncio.wrap_future(pool.submit(_work, self._settings, work))
        except BrokenProcessPool:
            raise Unavailable("The process that read or wrote the file died, perhaps out of memory.") from None
        finally:
            self._admitted -= 1
            pool.shutdown(wait=False)


def _work(settings: Settings, work: Callable[[Database], T]) -> T:
    try:
        return work(Database(settings))
    except (*FAILURES, OSError) as error:
        raise Unavailable(f"Nothing was stored or sent: {describe_failure(error)}") from None
