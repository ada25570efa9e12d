import io
import os
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import httpx
import psycopg
import pytest
from fastapi.testclient import TestClient

from benchmarks.servers import NotInstalled, free_port, postgres_server, redis_server, wait_for
from tastegraph.app.api.application import create_app
from tastegraph.app.cli import main
from tastegraph.app.settings import Settings
from tastegraph.models.data.synthetic import generate

ADMIN = {"Authorization": "Bearer admin-secret"}
COMMAND = str(Path(sys.executable).with_name("tastegraph"))
QUICK = """
gcmc = { hidden = 50, embedding = 16, epochs = 100 }
igmc = { epochs = 1, max_nodes_per_hop = 20 }
factors = { sweeps = 50 }
"""


class Outcome(NamedTuple):
    failed: bool
    output: str


class Installation:
    """One database and its settings, used as a user would: by command and over HTTP."""

    def __init__(self, folder, stack, **settings):
        self.folder, self._stack = folder, stack
        self.settings = {"home": str(folder / "home"), "admin_key": "admin-secret", "auto_retrain": "false", **settings}

    def environment(self, **changes):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TASTEGRAPH_")}
        return inherited | {f"TASTEGRAPH_{name.upper()}": value for name, value in (self.settings | changes).items()}

    @contextmanager
    def _entered(self, **changes):
        with mock.patch.dict(os.environ, self.environment(**changes), clear=True), chdir(self.folder):
            yield

    def attempt(self, *arguments, **changes):
        """Run a command in this process, which is much faster than importing torch again."""
        out, err, handler = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
        argv, exits = mock.patch("sys.argv", ["tastegraph", *map(str, arguments)]), pytest.raises(SystemExit)
        with self._entered(**changes), argv, redirect_stdout(out), redirect_stderr(err), exits as ended:
            main()
        signal.signal(signal.SIGTERM, handler)
        code = ended.value.code
        return Outcome(bool(code), f"{code}\n{err.getvalue()}" if code else out.getvalue())

    def run(self, *arguments, **changes):
        failed, output = self.attempt(*arguments, **changes)
        assert not failed, output
        return output

    def refused(self, *arguments, **changes):
        failed, output = self.attempt(*arguments, **changes)
        assert failed, output
        return output

    def file(self, content, name="ratings.csv"):
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def ratings_file(self, ratings=None, name="ratings.csv"):
        ratings = ratings or generate(120, 60, 6000).ratings[:2500]
        rows = zip(ratings.users, ratings.items, ratings.values, strict=True)
        return self.file("".join(f"u{u},i{i},{r},{1_600_000_000 + n}\n" for n, (u, i, r) in enumerate(rows)), name)

    def train(self, *arguments):
        return self.run("train", "--config", self.file(QUICK, "quick.toml"), *arguments)

    def client(self, **changes):
        """A new replica, in this process."""
        with self._entered(**changes):
            app = create_app(Settings.load())
        return self._stack.enter_context(TestClient(app, "http://localhost"))

    def spawn(self, *arguments, **changes):
        log = self._stack.enter_context((self.folder / "log").open("a"))
        command, environment = [COMMAND, *map(str, arguments)], self.environment(**changes)
        process = subprocess.Popen(command, env=environment, cwd=self.folder, stdout=log, stderr=log)
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)
        return process

    def serve(self, *arguments, **changes):
        """A real server process, and a client of it."""
        port = free_port()
        process = self.spawn("serve", "--port", port, *arguments, **changes)
        client = self._stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60))
        wait_for(lambda: process.poll() is not None or client.get("/readyz").is_success, httpx.TransportError)
        assert process.poll() is None, (self.folder / "log").read_text()
        return process, client


@contextmanager
def required():
    try:
        yield
    except NotInstalled as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def postgres_url():
    with required(), postgres_server(durable=False) as server:
        yield server.url


@pytest.fixture(scope="session")
def redis_url():
    with required(), redis_server() as server:
        yield server.url


@pytest.fixture
def local(tmp_path):
    """For what does not depend on the database."""
    with ExitStack() as stack:
        yield Installation(tmp_path, stack)


@pytest.fixture(params=["sqlite", "postgres+redis"])
def site(request, tmp_path_factory):
    with ExitStack() as stack:
        settings = {}
        if request.param != "sqlite":
            url, name = request.getfixturevalue("postgres_url"), f"test_{uuid.uuid4().hex}"
            admin = stack.enter_context(psycopg.connect(f"{url}/postgres", autocommit=True))
            admin.execute(f"CREATE DATABASE {name}")
            stack.callback(admin.execute, f"DROP DATABASE {name} WITH (FORCE)")
            settings = {"database_url": f"{url}/{name}", "redis_url": request.getfixturevalue("redis_url")}
        yield Installation(tmp_path_factory.mktemp("site"), stack, **settings)


@pytest.fixture
def api(site):
    return site.client()


@pytest.fixture
def trained(site):
    site.run("import", site.ratings_file())
    site.train()
    return site


def ok(response):
    assert response.is_success, response.text
    return response.json()


def detail(response, status=422):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()["detail"]


def rate(client, user, item, rating, **more):
    return ok(client.post("/ratings", json={"user": user, "item": item, "rating": rating, **more}))


def stored(client, **query):
    return [tuple(row.values()) for row in ok(client.get("/ratings", params=query))["ratings"]]


def predict(client, user, item, **query):
    return ok(client.get("/predict", params={"user": user, "item": item, **query}))


def about(prediction, within=4e-4):
    return {name: pytest.approx(value, abs=within) for name, value in prediction.items()}


def listed(client, user, **query):
    return [entry["item"] for entry in ok(client.get(f"/recommend/{user}", params=query))["items"]]


def holds(now, then):
    """Whether an answer is another, to within rounding. It may have more fields."""
    if isinstance(then, dict):
        return all(holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == pytest.approx(then, abs=1e-4)
