"""Real Postgres and Redis servers on loopback, and the faults that they can be made to have."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import psutil
import psycopg
import redis

T = TypeVar("T")


class NotInstalled(Exception):
    pass


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for(attempt: Callable[[], T], errors: Any = (), seconds: float = 90) -> T:
    """The first true result of `attempt`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(errors):
            if result := attempt():
                return result
        time.sleep(0.05)
    raise TimeoutError(f"{attempt} was not true within {seconds} s")


def find(program: str) -> str:
    folders = [*sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True), os.environ["PATH"], "/usr/sbin"]
    if (path := shutil.which(program, path=os.pathsep.join(folders))) is None:
        raise NotInstalled(f"{program} is not installed")
    return path


class Server:
    def __init__(
        self,
        url: str,
        command: Sequence[str],
        answers: Callable[[], object],
        stop: signal.Signals = signal.SIGTERM,
        **options: Any,
    ) -> None:
        """A Python process that a shell's background job starts ignores SIGINT, so that cannot be the usual `stop`."""
        self.url, self._command, self._answers, self._stop = url, command, answers, stop
        self._options: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self._command, **self._options)
        wait_for(lambda: self.process.poll() is not None or self._answers(), Exception, 180)
        if self.process.returncode is not None:
            raise RuntimeError(f"{self._command[0]} ended with code {self.process.returncode}")

    def close(self, how: signal.Signals | None = None) -> None:
        self.process.send_signal(how or self._stop)
        self.process.wait()

    @contextmanager
    def stopped(self, how: signal.Signals | None = None) -> Iterator[None]:
        self.close(how)
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def hung(self) -> Iterator[None]:
        """Its connections stay open, and nothing answers on them."""
        family = [psutil.Process(self.process.pid)]
        family[0].suspend()
        try:
            for child in family[0].children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.suspend()
                    family.append(child)
            yield
        finally:
            for each in family:
                with suppress(psutil.NoSuchProcess):
                    each.resume()


@contextmanager
def postgres_server(*, durable: bool = True) -> Iterator[Server]:
    """Its URL names no database. Without `durable` it never waits for the disk."""
    initdb, port = Path(find("initdb")), free_port()
    url = f"postgresql://test@127.0.0.1:{port}"

    with tempfile.TemporaryDirectory() as folder:
        options = _unprivileged(folder)
        setup = [str(initdb), "-D", folder, "-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run(setup, check=True, capture_output=True, **options)
        command = [str(initdb.with_name("postgres")), "-D", folder, "-p", str(port), "-h", "127.0.0.1", "-k", ""]
        command += ["-F"] * (not durable)
        with closing(Server(url, command, partial(_answers, url), signal.SIGINT, **options)) as server:
            yield server


@contextmanager
def pgbouncer_server(postgres_url: str) -> Iterator[Server]:
    """In transaction mode, handing out its few server connections in turn. Its URL names no database."""
    program, port = find("pgbouncer"), free_port()
    url = f"postgresql://test@127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={urlsplit(postgres_url).port} user=test\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 8\nserver_round_robin = 1\n"
        )
        command = [program, f"{folder}/pgbouncer.ini"]
        with closing(Server(url, command, partial(_answers, url), signal.SIGKILL, **_unprivileged(folder))) as server:
            yield server


def _unprivileged(folder: str) -> dict[str, Any]:
    """Options for a process that refuses to run as root, and works in the folder."""
    if os.geteuid():
        return {}
    shutil.chown(folder, "nobody")
    return {"user": "nobody", "cwd": folder}


def _answers(postgres_url: str) -> bool:
    with psycopg.connect(f"{postgres_url}/postgres"):
        return True


@contextmanager
def redis_server() -> Iterator[Server]:
    port = free_port()
    command = [find("redis-server"), "--port", str(port), "--bind", "127.0.0.1", "--save", ""]
    url = f"redis://127.0.0.1:{port}"
    with closing(Server(url, command, lambda: redis.Redis.from_url(url).ping())) as server:
        yield server


@contextmanager
def redis_full(url: str) -> Iterator[None]:
    with redis.Redis.from_url(url) as client:
        client.config_set("maxmemory", "1")
        try:
            yield
        finally:
            client.config_set("maxmemory", "0")


def dump(database_url: str, path: Path) -> None:
    subprocess.run(
        [find("pg_dump"), "--format=custom", "--table=tastegraph_*", "--file", path, database_url], check=True
    )


def restore(database_url: str, path: Path, *options: str) -> None:
    subprocess.run([find("pg_restore"), "--clean", "--if-exists", *options, "--dbname", database_url, path], check=True)
