"""A SQLite database's file. If it is deleted, open connections would go on writing to it without an error."""

import fcntl
import os
import sqlite3
import time
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, exc

from tastegraph.app.errors import DatabaseAway, Unavailable

_OLDEST_VERSION = (3, 35)
"""The first with RETURNING."""
_LOCK_SECONDS, _SWITCH_SECONDS = 300, 5


class SQLiteFile:
    def __init__(self, url: URL, connections: int) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise Unavailable(
                f"This Python has SQLite {sqlite3.sqlite_version}, and 3.35 or later is needed. "
                "Use another Python, or set TASTEGRAPH_DATABASE_URL to a Postgres."
            )
        self._path = Path(url.database or "").resolve()
        self._create()
        self.engine: Engine = create_engine(url, hide_parameters=True, pool_size=connections)
        event.listen(self.engine, "do_connect", self._connect)
        event.listen(self.engine, "checkout", self._check_out)

    def _create(self) -> None:
        """If it is missing. A deleted database leaves its log and the log's index, which would corrupt a new one."""
        if self._path.exists():
            return
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if not self._path.exists():
                for suffix in ("-wal", "-shm"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
                self._path.touch(0o644)
        finally:
            os.close(folder)

    def is_open_in(self, info: dict[Any, Any]) -> bool:
        """Whether a connection, given by its `info`, is to the file that has the path now."""
        return bool(info["file"] == self._identity())

    def _identity(self) -> tuple[int, int]:
        try:
            status = os.stat(self._path)
        except FileNotFoundError:
            raise DatabaseAway(f"its file {self._path} is gone") from None
        return status.st_dev, status.st_ino

    def _connect(
        self, _dialect: object, record: Any, _arguments: object, options: dict[str, Any]
    ) -> sqlite3.Connection:
        record.info["file"] = self._identity()
        options = options | {"uri": True, "isolation_level": None, "timeout": _LOCK_SECONDS}
        # A running process must not put an empty file in the place of a deleted one.
        connection: sqlite3.Connection = sqlite3.connect(f"{self._path.as_uri()}?mode=rw", **options)
        _switch_to_wal(connection)
        for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON", "cache_size = -65536"):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def _check_out(self, _connection: object, record: Any, _proxy: object) -> None:
        if not self.is_open_in(record.info):
            raise exc.DisconnectionError("the file was replaced")


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """This can fail at once, without the busy timeout, while another process does the same."""
    deadline = time.monotonic() + _SWITCH_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
