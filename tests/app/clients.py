"""A real server, and clients of it that do what an HTTP library would not."""

import json
import socket
import sqlite3
import threading
from contextlib import closing, contextmanager, suppress

import httpx
import psycopg
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.servers import free_port, wait_for
from tastegraph.app.api import protocol
from tastegraph.app.api.application import create_app
from tastegraph.app.api.server import allow_connections
from tastegraph.app.settings import Settings
from tests.app.conftest import ADMIN

REQUESTS = "tastegraph_http_request_duration_seconds_count"
JSON = {"Content-Type": "application/json"}


@contextmanager
def served(site):
    """A real server, in a thread so that it starts quickly and its time limits can be shortened."""
    allow_connections()
    with site._entered():
        app = create_app(Settings.load())
    server = uvicorn.Server(uvicorn.Config(app, port=free_port(), http=protocol.Protocol, log_config=None))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    wait_for(lambda: server.started)
    with httpx.Client(base_url=f"http://127.0.0.1:{server.config.port}", headers=ADMIN, timeout=20) as api:
        try:
            yield api
        finally:
            server.should_exit = True
            thread.join(20)


def connect(api, sent=b""):
    line = socket.create_connection(("127.0.0.1", api.base_url.port), timeout=20)
    line.sendall(sent)
    return line


def begin(api, method, path, body=b"", length=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"Host": "localhost", "Content-Length": length or len(body), **JSON, **ADMIN}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return connect(api, f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + body)


def rest(line):
    """What comes until the server hangs up."""
    received = b""
    with line, suppress(ConnectionResetError):
        while part := line.recv(2**20):
            received += part
    return received


def abandoned(api):
    return sum(count for key, count in scrape(api).items() if key[0] == REQUESTS and key[-1] == "499")


@contextmanager
def write_lock(site):
    if url := site.settings.get("database_url"):
        with psycopg.connect(url) as holder:
            holder.execute("SELECT 1 FROM tastegraph_state FOR UPDATE")
            yield
    else:
        with closing(sqlite3.connect(site.folder / "home/tastegraph.db")) as holder:
            holder.execute("BEGIN IMMEDIATE")
            yield


def scrape(api):
    families = text_string_to_metric_families(api.get("/metrics").raise_for_status().text)
    return {
        (each.name, *(value for _, value in sorted(each.labels.items()))): each.value
        for family in families
        for each in family.samples
    }
