"""Logs: one JSON object a line on standard error, or plain lines when that is a terminal."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class _Formatter(logging.Formatter):
    def __init__(self, *, plain: bool) -> None:
        super().__init__()
        self._plain = plain

    def format(self, record: logging.LogRecord) -> str:
        fields = ({"request_id": id} if (id := request_id.get()) else {}) | getattr(record, "fields", {})
        if self._plain:
            return " ".join([f"{record.levelname}:", super().format(record), *(f"{k}={v}" for k, v in fields.items())])
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": time, "level": record.levelname.lower(), "pid": record.process, "message": record.getMessage()}
        return json.dumps(head | fields)


def start() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(plain=sys.stderr.isatty()))
    logging.basicConfig(handlers=[handler])
    for name in ("tastegraph", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)
