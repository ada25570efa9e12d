"""Running the HTTP workers, and the trainer beside them."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from tastegraph.app.api.guard import is_loopback
from tastegraph.app.errors import InvalidInput, Unavailable
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tastegraph.app.terminal import start_logging
from tastegraph.app.trainer import Trainer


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


def serve(settings: Settings, database: Database, host: str, port: int, workers: int, *, trainer: bool) -> None:
    factory = partial(_create_app, settings)
    # A worker is unresponsive while it imports torch, which can take a while on a cold disk.
    config = uvicorn.Config(
        factory, host, port, factory=True, workers=workers, access_log=False, timeout_worker_healthcheck=120
    )
    with _training(settings, database) if trainer else nullcontext():
        if workers > 1:
            Multiprocess(config, [config.bind_socket()]).run()
            return
        server = uvicorn.Server(config)
        server.run()
        if not server.started:
            raise Unavailable("The server could not start. The cause is logged above.")


def _create_app(settings: Settings) -> ASGIApp:
    from tastegraph.app.api.application import create_app

    start_logging()
    return create_app(settings)


@contextmanager
def _training(settings: Settings, database: Database) -> Iterator[None]:
    trainer = Trainer(settings, database)
    thread = threading.Thread(target=trainer.run, name="trainer")
    thread.start()
    try:
        yield
    finally:
        trainer.stopping.set()
        thread.join()
