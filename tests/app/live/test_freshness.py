import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from benchmarks.servers import wait_for
from tastegraph.app.live.mirror import Mirror
from tastegraph.models.training import pipeline
from tests.app.conftest import QUICK, about, listed, ok, predict, rate, stored


@contextmanager
def backed_up(local):
    """Take a backup, and give the function that restores it."""
    with (
        closing(sqlite3.connect(local.folder / "home/tastegraph.db")) as live,
        closing(sqlite3.connect(":memory:")) as backup,
    ):
        live.backup(backup)
        yield lambda: backup.backup(live)


def test_a_new_user_gets_a_personal_list_on_the_next_request_to_another_replica(trained):
    writer, reader = trained.client(), trained.client()
    impersonal = listed(reader, "ada")
    genre = [f"i{n}" for n in range(2, 60, 8)]
    ok(writer.post("/ratings", json=[{"user": "ada", "item": item, "rating": 5} for item in genre[:5]]))
    answer = ok(reader.get("/recommend/ada"))
    items = [entry["item"] for entry in answer["items"]]
    assert answer["personalized"]
    assert items != impersonal
    assert not set(items) & set(genre[:5])
    assert set(items) & set(genre[5:])


def test_a_changed_rating_changes_cached_predictions_for_its_user_and_its_item(trained):
    writer, reader = trained.client(), trained.client()
    rate(writer, "u1", "i1", 1)
    asked = [(*pair, model) for pair in (("u1", "i2"), ("u2", "i1")) for model in ("auto", "gcmc", "igmc")]
    before = [predict(reader, user, item, model=model) for user, item, model in asked]
    rate(writer, "u1", "i1", 5)
    uncached = trained.client(cache_ttl="0")
    for (user, item, model), old in zip(asked, before, strict=True):
        new = predict(reader, user, item, model=model)
        assert new["rating"] != old["rating"]
        assert new == about(predict(uncached, user, item, model=model))


def test_no_read_is_stale_under_concurrent_writes(site):
    site.run("import", site.ratings_file())
    replicas = site.client(), site.client()

    def browse(number):
        user = f"visitor{number}"
        for turn in range(12):
            first = listed(replicas[turn % 2], user, k=3)[0]
            rate(replicas[number % 2], user, first, 4)
            assert all(first not in listed(replica, user, k=3) for replica in replicas)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(browse, range(8)))


def test_only_the_effect_of_other_peoples_ratings_lags_and_only_until_the_entry_expires(site):
    site.run("import", site.ratings_file())
    cached, brief, uncached = site.client(), site.client(cache_ttl="0.2"), site.client(cache_ttl="0")
    before = predict(brief, "u1", "i2")
    assert predict(cached, "u1", "i3") == predict(uncached, "u1", "i3")
    ok(cached.post("/ratings", json=[{"user": f"new{n}", "item": "i9", "rating": 1} for n in range(300)]))
    assert predict(cached, "u1", "i3") != predict(uncached, "u1", "i3")
    assert wait_for(lambda: predict(brief, "u1", "i2") != before, seconds=20)


def test_replicas_share_answers_through_redis(local, redis_url):
    local.run("import", local.ratings_file())
    one, other = local.client(redis_url=redis_url), local.client(redis_url=redis_url)
    answer = predict(one, "u1", "i2")
    rate(one, "u50", "i50", 1)
    rate(one, "u51", "i50", 1.5)
    assert predict(other, "u1", "i2") == answer != predict(local.client(), "u1", "i2")


@pytest.mark.parametrize("size", [3, 3000])
def test_a_running_server_sees_an_import(site, size):
    api = site.client()
    assert not predict(api, "u0", "i0")["user_known"]
    site.run("import", site.file("".join(f"u{n // 50},i{n % 50},{n % 5 + 1}\n" for n in range(size))))
    assert predict(api, "u0", "i0")["user_known"]


def test_nothing_that_a_restore_removed_is_served(local):
    local.run("import", local.ratings_file())
    api, writer = local.client(), local.client()
    with backed_up(local) as restore:
        rate(api, "ghost", "i1", 5)
        assert predict(api, "ghost", "i2")["user_known"]
        restore()
    # This write reuses both the revision number and the key that the ghost had.
    rate(writer, "ada", "i1", 1)
    assert not predict(api, "ghost", "i2")["user_known"]
    assert predict(api, "ada", "i2")["user_known"]
    assert stored(api, user="ghost") == []


def test_ratings_that_follow_a_restore_are_not_added_to_those_that_it_removed(local):
    local.run("import", local.file("ada,a,1\nbob,b,2\nbob,c,3\nbob,d,4\nbob,e,5\n"))
    api, writer = local.client(), local.client()
    with backed_up(local) as restore:
        rate(api, "ada", "b", 5)
        assert sorted(listed(api, "ada")) == ["c", "d", "e"]
        restore()
    rate(writer, "ada", "c", 5)
    rate(writer, "ada", "d", 5)
    assert sorted(listed(api, "ada")) == ["b", "e"]


@pytest.mark.parametrize(
    ("requests", "size", "hiding"), [(3, 1, False), (3, 1, True), (110, 1, False), (2, 1100, False)]
)
def test_a_replica_catches_up_however_much_it_missed(site, monkeypatch, requests, size, hiding):
    monkeypatch.setattr(Mirror, "follow", lambda _: asyncio.sleep(0))
    items = [f"i{n}" for n in range(2300)]
    site.run("import", site.file("ada,first,3\n" + "".join(f"bob,{item},4\n" for item in items)))
    writer, reader = site.client(), site.client()
    for turn in range(requests):
        rows = [{"user": "ada", "item": items.pop(), "rating": 3} for _ in range(size)]
        ok(writer.post("/ratings", json=rows))
        if hiding and not turn:
            ok(writer.patch(f"/items/{items.pop()}", json={"hidden": True}))
    assert sorted(listed(reader, "ada", k=1000, exclude=items[:-50])) == sorted(items[-50:])


def test_a_model_whose_data_a_restore_removed_during_training_is_not_stored(local, monkeypatch):
    local.run("import", local.file("a,b,1\na,c,5\n"))
    with backed_up(local) as restore:
        local.run("import", local.ratings_file())
        train = pipeline.train
        monkeypatch.setattr(pipeline, "train", lambda *given, **named: restore() or train(*given, **named))
        assert "restored during training" in local.refused("train", "--config", local.file(QUICK, "quick.toml"))
    assert "no versions" in local.run("models", "list")
