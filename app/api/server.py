"""Running the HTTP workers, and the trainer beside them."""

import os
import resource
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from tastegraph.app.api.guard import is_loopback
from tastegraph.app.api.protocol import Protocol
from tastegraph.app.errors import InvalidInput, Unavailable
from tastegraph.app.runtime import logs
from tastegraph.app.runtime.metrics_hub import Hub, start_hub
from tastegraph.app.runtime.processes import when_parent_ends
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tastegraph.app.training.worker import Trainer

_GRACE_SECONDS, _STOPPING_SECONDS = 120, 10
_OPEN_FILES = 10_240


def check_address(settings: Settings, host: str, port: int) -> None:
    """Refuse at once what would otherwise fail, or be unsafe, after a long start-up."""
    if not is_loopback(host) and not (settings.api_key and settings.admin_key):
        raise InvalidInput(
            f"{host} can be reached from other machines. Set TASTEGRAPH_API_KEY and TASTEGRAPH_ADMIN_KEY first."
        )
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InvalidInput(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port or --host.") from None


def allow_connections() -> None:
    """The usual soft limit of 1,024 open files, or 256 on a Mac, would let that many idle clients lock out the rest."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def serve(settings: Settings, database: Database, host: str, port: int, workers: int, *, trainer: bool) -> None:
    allow_connections()
    config = uvicorn.Config(
        partial(_create_app, settings, start_hub() if workers > 1 else None),
        host,
        port,
        factory=True,
        workers=workers,
        access_log=False,
        log_config=None,
        http=Protocol,
        ws="none",
        # A worker is unresponsive while it imports torch, which can take a while on a cold disk.
        timeout_worker_healthcheck=120,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    with _training(settings, database) if trainer else nullcontext():
        if workers > 1:
            Multiprocess(config, [config.bind_socket()]).run()
            return
        server = uvicorn.Server(config)
        server.run()
        if not server.started:
            raise Unavailable("The server could not start. The cause is logged above.")


def _create_app(settings: Settings, hub: Hub | None) -> ASGIApp:
    from tastegraph.app.api.application import create_app

    logs.start()
    when_parent_ends(lambda: os.kill(os.getpid(), signal.SIGTERM))
    return create_app(settings, hub)


@contextmanager
def _training(settings: Settings, database: Database) -> Iterator[None]:
    trainer = Trainer(settings, database)
    thread = threading.Thread(target=trainer.run, name="trainer", daemon=True)
    thread.start()
    try:
        yield
    finally:
        trainer.stopping.set()
        thread.join(_STOPPING_SECONDS)
