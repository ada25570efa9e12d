import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.app.conftest import about, detail, listed, ok, predict, rate, stored


def test_what_was_rated_hidden_or_deleted_never_comes_back_from_a_cache_or_another_replica(trained):
    writer, reader = trained.client(), trained.client()
    # An item that u1 has rated is in neither list, so it is never the one removed.
    alike = f"/similar/{stored(reader, user='u1')[0][1]}?k=3"

    def shown(api):
        similar = ok(api.get(alike))["items"]
        posted = ok(api.post("/recommend", json={"user": "u1"}))["items"]
        return {*listed(api, "u1"), *listed(api, "stranger"), *(entry["item"] for entry in similar + posted)}

    for remove in (lambda url: writer.patch(url, json={"hidden": True}), writer.delete):
        for url in ("/recommend/u1", alike):
            first = ok(reader.get(url))["items"][0]["item"]
            assert first in shown(reader) & shown(writer)
            assert remove(f"/items/{first}").is_success
            assert first not in shown(reader) | shown(writer) | shown(trained.client())

    first = listed(reader, "u1")[0]
    rate(writer, "u1", first, 4)
    assert first not in listed(reader, "u1")
    assert writer.delete("/ratings", params={"user": "u1", "item": first}).status_code == 204
    assert listed(reader, "u1")[0] == first
    ok(writer.patch(f"/items/{first}", json={"hidden": True}))
    assert predict(reader, "u2", first)["item_known"]
    ok(writer.patch(f"/items/{first}", json={"hidden": False}))
    assert listed(reader, "u1")[0] == first


@pytest.mark.parametrize("kind", ["user", "item"])
def test_a_deletion_leaves_every_replica_as_a_restart_would_and_the_id_starts_cold(site, kind):
    letter = kind[0]
    site.run("import", site.ratings_file())
    site.run(
        "import",
        site.file(f"{letter}1,{letter}2\n{letter}3,{letter}1\n{letter}2,{letter}4\n"),
        "--kind",
        f"{kind}-links",
    )
    site.train()
    writer, reader = site.client(), site.client()
    ok(writer.put(f"/{kind}s/{letter}1", json={"features": {"size": 3}}))
    pairs = [("u1", "i1"), ("u2", "i2"), ("u3", "i3"), ("u1", "i5"), ("u5", "i1")]
    assert all(predict(reader, *pair)[f"{kind}_known"] for pair in pairs)

    assert [writer.delete(f"/{kind}s/{letter}1").status_code for _ in range(2)] == [204, 204]
    assert detail(reader.get(f"/{kind}s/{letter}1"), 404)
    assert stored(reader, **{kind: f"{letter}1"}) == []
    assert site.run("export", "links.csv", "--kind", f"{kind}-links").startswith("Wrote 1 ")
    restarted = site.client(cache_ttl="0")
    for pair in pairs:
        assert predict(reader, *pair) == about(predict(restarted, *pair))
    assert not predict(reader, "u1", "i1")[f"{kind}_known"]

    twins = [{"user": "u7", "item": "i7", "rating": 1} | {kind: id} for id in (f"{letter}1", "twin")]
    ok(writer.post("/ratings", json=twins))
    again, twin = (predict(reader, **{"user": "u8", "item": "i8", kind: row[kind]}, model="gcmc") for row in twins)
    assert again["rating"] == pytest.approx(twin["rating"], abs=1e-4)


def test_no_byte_of_the_database_or_a_checkpoint_holds_a_deleted_users_id(local):
    local.run("import", local.ratings_file())
    api = local.client()
    ok(api.post("/ratings", json=[{"user": "ada@example.com", "item": f"i{n}", "rating": 4} for n in range(9)]))
    ok(api.put("/users/ada@example.com", json={"features": {"street": "Elm Row 12"}}))
    local.train()

    def traces():
        with closing(sqlite3.connect(local.folder / "home/tastegraph.db")) as database:
            assert database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
        # Read by another process: closing a file here would drop this process's SQLite locks on it.
        command = ["grep", "-rlaE", "ada@example|Elm Row", local.folder / "home"]
        return subprocess.run(command, capture_output=True).stdout

    assert traces()
    api.delete("/users/ada@example.com")
    assert not traces()
