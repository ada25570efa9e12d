"""Real Postgres and Redis servers on loopback, for the length of a test run."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager

import psycopg
import pytest
import redis


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(attempt, errors=(), seconds=90):
    """The first true result of `attempt`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if result := attempt():
                return result
        except errors:
            pass
        time.sleep(0.05)
    raise TimeoutError(f"{attempt} was not true within {seconds} s")


def find(program, *folders):
    path = shutil.which(program, path=os.pathsep.join([os.environ["PATH"], *folders]))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


@contextmanager
def running(command, **options):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGINT)
        process.wait()


@contextmanager
def postgres_server():
    initdb = find("initdb", *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True))
    postgres, port = os.path.join(os.path.dirname(initdb), "postgres"), free_port()
    with tempfile.TemporaryDirectory() as folder:
        # Postgres refuses to run as root.
        options = {"user": "nobody", "cwd": folder} if os.geteuid() == 0 else {}
        if options:
            shutil.chown(folder, "nobody")
        setup = [initdb, "-D", folder, "-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run(setup, check=True, capture_output=True, **options)
        with running([postgres, "-D", folder, "-p", str(port), "-h", "127.0.0.1", "-k", "", "-F"], **options):
            url = f"postgresql://test@127.0.0.1:{port}"
            wait_for(lambda: psycopg.connect(f"{url}/postgres"), psycopg.OperationalError).close()
            yield url


@contextmanager
def redis_server():
    port = free_port()
    with running([find("redis-server"), "--port", str(port), "--bind", "127.0.0.1", "--save", ""]) as process:
        with redis.Redis(port=port) as client:
            wait_for(client.ping, redis.ConnectionError)
        yield f"redis://127.0.0.1:{port}", process
