"""Clients that stall, leave or send a great deal, and a machine that is short of room."""

import json
import os
import re
import shutil
import subprocess
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest

from benchmarks.servers import free_port, wait_for
from tastegraph.app.api import protocol
from tastegraph.app.api.admission import MAX_LARGE_REQUESTS, MAX_REQUESTS
from tests.app.clients import JSON, REQUESTS, abandoned, begin, connect, rest, scrape, served, write_lock
from tests.app.conftest import ADMIN, COMMAND, detail, listed, ok, predict, rate, stored


@pytest.fixture
def hurried(local, monkeypatch):
    """A server for which a second passes in a twentieth."""
    for name in ("STALL_SECONDS", "TRICKLE_SECONDS", "_CHECK_SECONDS"):
        monkeypatch.setattr(protocol, name, getattr(protocol, name, 0) / 20, raising=False)
    with served(local) as api:
        yield api


def test_stalled_clients_keep_no_small_request_out(local):
    with served(local) as api, ExitStack() as stack:
        for length in [100] * MAX_REQUESTS + [10**6] * MAX_LARGE_REQUESTS:
            stack.enter_context(begin(api, "POST", "/ratings", b"[", length))
        rate(api, "ada", "book", 4)
        assert ok(api.post("/ratings", content=iter([b"[", b"]"]), headers=JSON))["accepted"] == 0
        assert ok(api.post("/ratings", content=b"[%s]" % (b" " * 10**6), headers=JSON))["accepted"] == 0


def test_a_client_is_dropped_wherever_it_stalls(hurried):
    silent, in_headers = connect(hurried), connect(hurried, b"GET /healthz HTTP/1.1\r\nHost: loc")
    after_refusal = begin(hurried, "POST", "/ratings", length=2**26)
    assert after_refusal.recv(1000).startswith(b"HTTP/1.1 413")
    after_refusal.sendall(b"[")
    bodies = [begin(hurried, "POST", path, b" " * 10**5, 10**6) for path in ["/items", "/admin/import"] * 16]
    for line in bodies:
        assert re.match(rb"HTTP/1.1 408.*stalled", rest(line), re.DOTALL)
    assert rest(silent) == rest(in_headers) == b""
    rest(after_refusal)
    assert ok(hurried.post("/items", content=b"[%s]" % (b" " * 10**6), headers=JSON))["accepted"] == 0


def test_a_trickle_is_dropped_and_a_slow_body_is_not(hurried):
    trickle, slow = begin(hurried, "POST", "/items", b"[", 10**6), begin(hurried, "POST", "/items", b"[", 400_002)
    for _ in range(40):
        with suppress(OSError):
            trickle.sendall(b" ")
        slow.sendall(b" " * 10_000)
        time.sleep(0.12)
    trickle.settimeout(0.5)
    assert rest(trickle).startswith(b"HTTP/1.1 408")
    with slow:
        slow.sendall(b"]")
        assert slow.recv(1000).startswith(b"HTTP/1.1 200")


def test_an_unread_answer_is_dropped_and_a_slowly_read_one_is_not(hurried):
    ok(hurried.put("/items/big", json={"features": {str(n): ["x" * 2000, "y" * 2000] for n in range(2000)}}))
    unread = [begin(hurried, "GET", path) for path in ("/items/big", "/admin/export?kind=items")]
    for line in unread:
        assert line.recv(12) == b"HTTP/1.1 200"
    with begin(hurried, "GET", "/items/big") as slow:
        received = b""
        for _ in range(40):
            received += slow.recv(2**15)
            time.sleep(0.1)
        while not received.endswith(b'"hidden":false}'):
            received += (part := slow.recv(2**20))
            assert part
    assert [len(rest(line)) < 8_000_000 for line in unread] == [True, True]


def test_endless_headers_are_refused(hurried):
    line = connect(hurried, b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 2**20)
    assert rest(line).startswith(b"HTTP/1.1 431")


def test_reads_pass_waiting_writes_and_a_write_whose_client_left_is_not_stored(site):
    with served(site) as api:
        rate(api, "ada", "book", 4)
        with write_lock(site):
            leaving = [begin(api, "PUT", f"/items/left-{n}", {}) for n in range(10)]
            leaving += [begin(api, "POST", "/users", [{"user": f"left-{n}"} for n in range(10_000)])]
            leaving += [begin(api, "DELETE", path) for path in ["/users/ada", "/ratings?user=ada&item=book"] * 4]
            ratings = [
                begin(api, "POST", "/ratings", {"user": user, "item": "film", "rating": 2})
                for user in ["left-0", "bob", "left-1", "cy"]
            ]
            leaving += ratings[::2]
            assert len(stored(api, user="ada")) == 1
            assert ok(api.get("/items/book"))
            assert scrape(api)["tastegraph_database_up",]
            for line in leaving:
                line.close()
            wait_for(lambda: abandoned(api) == len(leaving), seconds=20)
        for line in ratings[1::2]:
            with line:
                assert line.recv(1000).startswith(b"HTTP/1.1 200")
    api = site.client()
    assert {row[0] for row in stored(api, item="film")} == {"bob", "cy"}
    overview = ok(api.get("/admin/overview", headers=ADMIN))
    assert (overview["users"], overview["items"]) == (3, 2)


def test_a_group_that_is_being_written_goes_on_without_the_client_that_left(local):
    with served(local) as api:
        with write_lock(local):
            lines = [begin(api, "POST", "/ratings", {"user": user, "item": "i", "rating": 2}) for user in "abcd"]
            # Each time the group's first client leaves, the others are in the transaction or waiting for the next.
            for count, line in enumerate(lines[:3], 1):
                assert ok(api.get("/readyz"))
                line.close()
                wait_for(lambda count=count: abandoned(api) == count, seconds=20)
        with lines[3]:
            assert lines[3].recv(1000).startswith(b"HTTP/1.1 200")
        assert [row[0] for row in stored(api, item="i")] == ["d"]


def test_long_reads_stop_when_their_clients_leave(local):
    local.run("import", local.ratings_file())
    pairs = [{"user": f"u{n % 120}", "item": f"i{n % 59}"} for n in range(10_000)]
    with served(local) as api:
        lines = [begin(api, "POST", "/predict", {"pairs": pairs}) for _ in range(8)]
        lines += [begin(api, "GET", f"/explain?user=u{n}&item=i1&influence=true") for n in range(8)]
        predict(api, "u1", "i1")
        for line in lines:
            line.close()
        wait_for(lambda: abandoned(api) >= 8, seconds=20)
        assert sum(count for key, count in scrape(api).items() if key[0] == "tastegraph_predictions_total") == 1


@pytest.mark.parametrize("path", ["/admin/import", "/admin/import?progress=true"])
def test_an_import_ends_when_its_client_leaves(local, monkeypatch, path):
    (temporary := local.folder / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))

    def importers():
        return {each for each in psutil.Process().children() if "spawn_main" in " ".join(each.cmdline())}

    with served(local) as api:
        with write_lock(local):
            others = importers()
            with begin(api, "POST", path, b"ada,book,4\n"):
                (importer,) = wait_for(lambda: importers() - others)
            wait_for(lambda: not importer.is_running() and not list(temporary.iterdir()), seconds=20)
        assert stored(api, user="ada") == []


FLOODS = {
    "rows": lambda: b"[%s{}]" % (b"{}," * 3_000_000),
    "rows in a field": lambda: b'{"pairs": [%s{}]}' % (b"{}," * 3_000_000),
    "arrays of arrays": lambda: b'{"pairs": [%s]}' % b",".join([b"[%s{}]" % (b"{}," * 999)] * 2000),
    "unknown fields": lambda: b"[%s]" % b",".join([json.dumps(dict.fromkeys(range(100), 0)).encode()] * 9000),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_every_route_refuses_a_flood_in_little_more_memory_than_its_text(local, flood):
    api, body = local.client(), FLOODS[flood]()
    routes = [
        (method, re.sub("{.*}", "a", path))
        for path, operations in ok(api.get("/openapi.json"))["paths"].items()
        for method, operation in operations.items()
        if "application/json" in operation.get("requestBody", {}).get("content", {})
    ]
    assert len(routes) >= 10
    for method, path in routes:
        tracemalloc.start()
        response = api.request(
            method, path, content=body, headers=ADMIN | {"Content-Type": "Application/JSON; charset=utf-8"}
        )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert detail(response)
        assert peak < 4 * len(body), path


def test_a_large_body_is_read_as_a_small_one_is(local):
    api = local.client()
    rows = [{"item": f"i{n}", "title": ['a\\", [{', "é\\", "]},"][n % 3], "categories": [n]} for n in range(3000)]
    text = json.dumps(rows)

    def refusal(body, path="/items", status=422):
        return detail(api.post(path, content=body, headers=JSON), status)

    assert refusal(text.replace('"i2500"', '""')).startswith("[2500].item: it is empty")
    assert refusal(text.replace("[2500]", '["\\ud800"]')).startswith("[2500].categories:")
    assert f"character {text.index('[2500]')} " in refusal(text.replace("[2500]", "?"))
    for malformed in (text[:-1], text + "[]", text[:-1] + " " * 10**5 + ",]", "[" + " " * 10**5 + "," + text[1:]):
        assert "malformed JSON" in refusal(malformed)
    assert "UTF-8" in refusal(text.encode("utf-16"))
    assert "digits" in refusal(text.replace("[2500]", "9" * 5000))
    assert "nested" in refusal("[" * 10**5)
    assert refusal(json.dumps({"candidates": ["abcdef"] * 10_001}), "/recommend").startswith("candidates: ")
    assert "2,500,000 values" in refusal(json.dumps([[0] * 251] * 10_000), status=413)
    assert detail(api.put("/items/a%0A", content="{}" + " " * 10**5, headers=JSON)).startswith("item: ")
    assert detail(api.get("/items/i0"), 404)

    assert ok(api.post("/items", content=text.encode("utf-8-sig"), headers=JSON))["accepted"] == 3000
    for row in rows[::299]:
        assert ok(api.get(f"/items/{row['item']}"))["title"] == row["title"]
    assert api.post("/admin/retrain", content="{}" + " " * 10**5, headers=JSON | ADMIN).status_code == 202


def test_filters_are_right_at_once_after_a_bulk_edit_of_categories(local):
    api = local.client()
    for shift in (0, 1):
        held = {f"i{n}": {f"c{(n + shift) % 5}", f"d{n % 3}", *map(str, range(n, n + 300))} for n in range(600)}
        ok(api.post("/items", json=[{"item": item, "categories": list(names)} for item, names in held.items()]))
        for query, matches in [
            ({"category": ["c1", "5"]}, lambda names: names & {"c1", "5"}),
            ({"all_categories": ["c1", "d2"]}, lambda names: names >= {"c1", "d2"}),
            ({"not_category": ["c1", "d0"]}, lambda names: not names & {"c1", "d0"}),
        ]:
            assert set(listed(api, "ada", k=1000, **query)) == {item for item in held if matches(held[item])}


def test_small_requests_are_answered_while_a_large_body_is_checked(local):
    rows = [{"item": n, "categories": list(range(100))} for n in range(9999)] + [{"item": ""}]
    # In a process of its own, or this client would wait for the interpreter rather than for the server.
    _, api = local.serve()
    with begin(api, "POST", "/items", rows) as line, ThreadPoolExecutor() as pool:
        refusal, answered = pool.submit(line.recv, 1000), 0
        while not refusal.done():
            answered += api.get("/healthz").is_success
    assert refusal.result().startswith(b"HTTP/1.1 422")
    assert answered > 30


@pytest.mark.parametrize("workers", [1, 2])
def test_a_full_temporary_folder_stops_only_transfers(local, workers):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("a small file system cannot be mounted here")
    (temporary := local.folder / "temporary").mkdir()
    local.run("import", local.ratings_file())
    port, log = free_port(), local.folder / "log"
    mounts = f"for each in {temporary} /dev/shm; do mount -t tmpfs -o size=1m none $each; done"
    command = ["unshare", "-rm", "sh", "-ec", f"{mounts}; exec {COMMAND} serve --port {port} --workers {workers}"]
    with ExitStack() as stack:
        environment, output = local.environment() | {"TMPDIR": str(temporary)}, stack.enter_context(log.open("w"))
        server = stack.enter_context(subprocess.Popen(command, env=environment, stdout=output, stderr=output))
        stack.callback(server.terminate)
        headers = ADMIN | {"Connection": "close"}
        api = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60))
        wait_for(lambda: log.read_text().count("startup complete") == workers, seconds=180)
        wait_for(lambda: api.get("/readyz"), httpx.TransportError)
        fillers = [f"/proc/{server.pid}/root{folder}/filler" for folder in (temporary, "/dev/shm")]
        for filler in fillers:
            with pytest.raises(OSError, match="No space"), open(filler, "wb") as file:
                file.write(bytes(2**21))

        for path in ("/recommend/u1", "/recommend/u1?k=0", "/similar/i1", "/items/i1", "/items/no", "/metrics") * 4:
            assert api.get(path).status_code < 500
        rate(api, "ada", "i1", 4)
        assert scrape(api)[REQUESTS, "GET", "/similar/{item}", "200"] == 4
        assert "TMPDIR" in detail(api.post("/admin/import", content="bob,i1,4\n"), 503)
        assert "No space" in detail(api.get("/admin/export"), 503)
        job = ok(api.post("/admin/retrain"))["id"]
        wait_for(lambda: ok(api.get(f"/admin/jobs/{job}"))["status"] != "queued")
        ok(api.delete(f"/admin/jobs/{job}"))
        os.remove(fillers[0])
        assert ok(api.post("/admin/import", content="bob,i1,4\n"))["added"] == 1
        assert server.poll() is None
        assert log.read_text().count("startup complete") == workers
