"""What is particular to SQLite's file, and to a Postgres behind a pooler."""

from unittest import mock
from urllib.parse import urlsplit

import psycopg
import pytest

from benchmarks.servers import pgbouncer_server, wait_for
from benchmarks.traffic import Traffic
from tests.app.conftest import ADMIN, detail, listed, ok, rate, required, stored

on_postgres = pytest.mark.parametrize("site", ["postgres+redis"], indirect=True)


@pytest.mark.parametrize("pattern", ["tastegraph.db", "tastegraph.db*"])
def test_a_server_follows_a_sqlite_file_that_is_deleted_and_made_again(local, pattern):
    process, api = local.serve()
    for n in range(20):
        rate(api, "old", f"i{n}", 4)
    for path in (local.folder / "home").glob(pattern):
        path.unlink()
    assert detail(api.get("/readyz"), 503)
    assert detail(api.post("/ratings", json={"user": "ada", "item": "lost", "rating": 3}), 503)
    assert not (local.folder / "home/tastegraph.db").exists()

    assert local.spawn("import", local.file("bob,book,5\nbob,pen,2\n")).wait() == 0
    rate(api, "ada", "book", 3)
    assert listed(api, "ada") == ["pen"]
    process.terminate()
    process.wait()
    restarted = local.client()
    assert [len(stored(restarted, user=user)) for user in ("old", "bob", "ada")] == [0, 2, 1]


def test_a_sqlite_without_returning_is_refused_by_name(local):
    with mock.patch.multiple("sqlite3", sqlite_version_info=(3, 34, 1), sqlite_version="3.34.1"):
        assert "SQLite 3.34.1, and 3.35" in local.refused("migrate")


@on_postgres
def test_everything_works_behind_pgbouncer_in_transaction_mode(site, postgres_url):
    with required(), pgbouncer_server(postgres_url) as pooler:
        url = site.settings["database_url"] = pooler.url + urlsplit(site.settings["database_url"]).path
        for _ in range(3):
            site.run("import", site.ratings_file())
            site.run("import", site.file("item,title\ni1,Emma\n", "items.csv"), "--kind", "items")
        site.run("import", site.ratings_file(), "--dry-run")
        site.train("--model", "gcmc")
        process, api = site.serve()
        with Traffic([str(api.base_url)]) as traffic:
            traffic.goes_on(100)
            assert ok(api.post("/admin/import", content="u1,new,3\n", headers=ADMIN))["added"] == 1
            assert "u1,new,3" in api.get("/admin/export", headers=ADMIN).text
        traffic.audit()
        assert (traffic.faults, traffic.statuses.keys() - {200, 204}) == ([], set())
        process.terminate()
        process.wait()
        left = """SELECT (SELECT count(*) FROM pg_class WHERE relpersistence = 't')
            + (SELECT count(*) FROM pg_prepared_statements) + (SELECT count(*) FROM pg_settings
            WHERE source = 'session' AND name IN ('work_mem', 'jit', 'statement_timeout'))"""
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as other:
            assert {other.execute(left).fetchone() for _ in range(16)} == {(0,)}


@on_postgres
def test_two_large_first_imports_at_once_both_succeed(site):
    site.run("migrate")
    paths = [site.file("".join(f"{who}{n // 100},i{n % 100},3\n" for n in range(51_000)), who) for who in "ab"]
    with psycopg.connect(site.settings["database_url"]) as holder:
        holder.execute("SELECT FROM tastegraph_state FOR UPDATE")
        imports = [site.spawn("import", path) for path in paths]
        waiting = "SELECT count(DISTINCT pid) = 2 FROM pg_locks WHERE NOT granted"
        wait_for(lambda: holder.execute(waiting).fetchone()[0])
    assert [each.wait() for each in imports] == [0, 0], (site.folder / "log").read_text()
