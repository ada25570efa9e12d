"""Whatever is sent again, or arrives late, undoes no later change."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import pytest

from tastegraph.app.storage.database import Database
from tastegraph.app.storage.staged_ratings import StagedRatings
from tests.app.conftest import ADMIN, ok, rate, stored

DELETES = ["/ratings?user=ada&item=book", "/users/ada", "/items/book"]
HOUR = 3600


def values(api, user="ada"):
    return {row[1]: row[2] for row in stored(api, user=user)}


@contextmanager
def clock_ahead(seconds):
    """This process's clock, which is SQLite's too. Postgres keeps its own."""
    real = time.time_ns
    with mock.patch("time.time_ns", side_effect=lambda: real() + int(seconds * 1e9)):
        yield


@pytest.mark.parametrize("url", DELETES)
def test_only_a_later_rating_follows_a_delete(site, url):
    api, nightly = site.client(), site.file("ada,book,4,2020-01-01\nbob,pen,2,2020-01-01\n")
    site.run("import", nightly)
    api.delete(url)
    assert rate(api, "ada", "book", 4, timestamp="2020-01-01")["changed"] == 0
    for path in (nightly, site.file("ada,book,4\nbob,pen,2,2020-01-01\n", "undated.csv")):
        assert "0 added, 0 updated, 1 unchanged, 0 older, 1 deleted" in site.run("import", path)
    assert values(api) == {}
    assert url.startswith("/ratings") or api.get(url).status_code == 404

    assert "1 added" in site.run("import", site.file(f"ada,book,1,{time.time()}\n", "new.csv"))
    site.run("import", nightly)
    assert values(api) == {"book": 1}
    api.delete(url)
    assert rate(api, "ada", "book", 2)["changed"] == 1


def test_a_user_who_returns_starts_cold(site):
    api, nightly = site.client(), site.file("ada,book,4\nada,pen,2,2020-01-01\n")
    site.run("import", nightly)
    api.delete("/users/ada")
    rate(api, "ada", "ink", 5)
    assert "2 deleted" in site.run("import", nightly)
    assert values(api) == {"ink": 5}


def test_only_an_items_file_brings_anything_back_unless_asked(site):
    files = {
        "ratings": "ada,pen,4\nbob,book,3\nbob,pen,2\n",
        "users": "user,age\nada,31\nbob,40\n",
        "user-links": "ada,bob\nbob,eve\n",
        "item-links": "book,pen\npen,ink\n",
    }

    def deleted_counts(*options):
        summaries = (site.run("import", site.file(text), "--kind", kind, *options) for kind, text in files.items())
        return [int(summary.split(" deleted")[0].split()[-1]) for summary in summaries]

    api = site.client()
    assert deleted_counts() == [0, 0, 0, 0]
    for url in ("/users/ada", "/items/book"):
        api.delete(url)
    assert deleted_counts() == [2, 1, 1, 1]
    assert [api.get(url).status_code for url in ("/users/ada", "/items/book")] == [404, 404]
    site.run("import", site.file("item,title\nbook,Emma\n"), "--kind", "items")
    assert ok(api.get("/items/book"))["title"] == "Emma"
    assert deleted_counts("--restore-deleted", "--dry-run") == [0, 0, 0, 0]
    assert deleted_counts() == [2, 1, 1, 0]
    assert deleted_counts("--restore-deleted") == deleted_counts() == [0, 0, 0, 0]
    assert (values(api), ok(api.get("/users/ada"))["features"]) == ({"pen": 4}, {"age": 31})

    api.delete("/users/ada")
    restoring = api.post("/admin/import?restore_deleted=true", content=files["ratings"], headers=ADMIN)
    assert (ok(restoring)["added"], values(api)) == (1, {"pen": 4})


def test_restoring_forgets_only_the_deletes_that_it_overrides(site):
    api, old = site.client(), site.file("ada,pen,4\nbob,book,3\n", "old.csv")
    for url in ("/users/ada", "/items/book"):
        api.delete(url)
    for kind, text in (
        ("ratings", f"ada,book,1,{time.time()}"),
        ("items", "item,title\nbook,Emma"),
        ("item-links", "source,target\nbook,pen"),
    ):
        site.run("import", site.file(text), "--kind", kind, "--restore-deleted")
    assert "2 deleted" in site.run("import", old)


@pytest.mark.parametrize("url", DELETES)
def test_a_delete_holds_against_an_import_that_is_under_way(site, url):
    api, stage = site.client(), StagedRatings.__init__

    def stage_and_delete(*given):
        stage(*given)
        assert api.delete(url).status_code == 204

    with mock.patch.object(StagedRatings, "__init__", stage_and_delete):
        site.run("import", site.file("ada,book,4\nbob,pen,2\n"))
    assert (values(api), values(api, "bob")) == ({}, {"pen": 2})
    assert api.get("/users/ada").status_code == 404


@contextmanager
def overtaken(request):
    """The request has arrived, and reaches the database only after the block."""
    waiting, go, write = threading.Event(), threading.Event(), Database.write

    def late(database):
        if not waiting.is_set():
            waiting.set()
            go.wait()
        return write(database)

    with mock.patch.object(Database, "write", late), ThreadPoolExecutor() as pool:
        response = pool.submit(request)
        assert waiting.wait(60)
        # Beyond the doubt in comparing this clock with the database's.
        time.sleep(0.3)
        try:
            yield
        finally:
            go.set()
        assert response.result().is_success


def test_a_request_that_is_overtaken_undoes_nothing(site):
    slow, api = site.client(), site.client()
    for url in DELETES:
        with overtaken(lambda: slow.post("/ratings", json={"user": "ada", "item": "book", "rating": 4})):
            api.delete(url)
        assert values(api) == {}
    with overtaken(lambda: slow.put("/users/ada", json={"features": {"age": 31}})):
        api.delete("/users/ada")
    assert api.get("/users/ada").status_code == 404
    # The second time, the later write only repeats what is stored.
    for _ in range(2):
        with overtaken(lambda: slow.post("/ratings", json={"user": "ada", "item": "book", "rating": 1})):
            rate(api, "ada", "book", 5)
        assert values(api) == {"book": 5}
    with overtaken(lambda: slow.delete(DELETES[0])):
        rate(api, "ada", "book", 2)
    assert values(api) == {"book": 2}


@pytest.mark.parametrize("way", ["file", "request"])
def test_a_time_from_the_future_is_no_newer_when_it_is_sent_again(site, way):
    api, soon = site.client(), round(time.time() + 1.5, 3)
    rows = [
        {"user": "ada", "item": f"{change} {when}", "rating": rating, "timestamp": at - early}
        for change in ("changed", "deleted", "kept")
        for when, at in (("soon", soon), ("later", soon + 9 * HOUR))
        for rating, early in ((2, 0), (1, 0.1))
    ]

    def send(rows):
        if way == "request":
            return ok(api.post("/ratings", json=rows))["changed"]
        summary = site.run("import", site.file("".join(",".join(map(str, row.values())) + "\n" for row in rows)))
        return sum(int(summary.split(word)[0].split()[-1]) for word in (" added", " updated"))

    assert send(rows) == 6
    for when in ("soon", "later"):
        rate(api, "ada", f"changed {when}", 5)
        api.delete("/ratings", params={"user": "ada", "item": f"deleted {when}"})
    time.sleep(max(soon - time.time(), 0))
    assert send(rows) == send(rows[1::2]) == 0
    assert values(api) == {"changed soon": 5, "changed later": 5, "kept soon": 2, "kept later": 2}
    assert send([rows[2], rows[2] | {"rating": 4, "timestamp": time.time()}]) == 1
    assert values(api)["changed later"] == 4


def test_times_from_a_clock_that_ran_ahead_block_nothing_and_still_beat_what_was_earlier(site):
    api = site.client()
    earlier = site.file("".join(f"ada,{item},1,{time.time()}\n" for item in "abcd"), "earlier.csv")
    site.run("import", earlier)
    with clock_ahead(72 * HOUR):
        meanwhile = {"timestamp": time.time()}
        rate(api, "bob", "a", 1, **meanwhile)
        api.delete("/users/bob")
        ok(api.post("/ratings", json=[{"user": "ada", "item": item, "rating": 2} for item in "abc"]))
        api.delete("/ratings?user=ada&item=d")
    site.run("export", "all.csv")
    assert "3 ratings" in site.run("import", "all.csv", "--dry-run")
    site.run("import", earlier)
    assert values(api) == {"a": 2, "b": 2, "c": 2}
    assert rate(api, "bob", "a", 1, **meanwhile)["changed"] == 0
    rate(api, "ada", "a", 3, timestamp=time.time())
    site.run("import", site.file(f"ada,b,3,{time.time()}\nada,d,3,{time.time()}\n"))
    api.delete("/ratings?user=ada&item=c")
    site.run("import", earlier)
    assert values(api) == {"a": 3, "b": 3, "d": 3}


@pytest.mark.parametrize("site", ["postgres+redis"], indirect=True)
def test_replicas_whose_clocks_disagree_lose_no_write(site):
    api = site.client()
    for rating, seconds in enumerate((HOUR, -HOUR, 0), 1):
        with clock_ahead(-seconds):
            api.delete(DELETES[0])
        assert values(api) == {}
        with clock_ahead(seconds):
            rate(api, "ada", "book", rating)
        assert values(api) == {"book": rating}
