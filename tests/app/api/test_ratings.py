import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.app.conftest import detail, ok, predict, rate, stored

GOOD = {"user": "ada", "item": "book", "rating": 4}


def test_ids_are_text_and_stay_apart(api):
    ids = ["007", "7", "a/b", "Zoë", "zoë", " 7", "=1+1", "'; DROP TABLE x; --", "50%", "x" * 256, "😀"]
    ok(api.post("/ratings", json=[{"user": id, "item": id, "rating": 3} for id in ids]))
    for id in ids:
        assert [row[:2] for row in stored(api, user=id)] == [(id, id)]
        answer = ok(api.get(f"/recommend/{quote(id, safe='')}?k=100"))
        assert (answer["user"], {entry["item"] for entry in answer["items"]}) == (id, set(ids) - {id})
    rate(api, 7, 7, 5)
    assert [row[:3] for row in stored(api, item="7")] == [("7", "7", 5)]


def test_a_bad_row_is_named_and_nothing_of_its_request_is_stored(api):
    bad_values = {
        "rating": [0.5, 5.01, float("nan"), float("inf"), 10**400, "4", True, None],
        "user": ["", "x" * 257, "a\x00", "a\n", "\ud800", 1.5, True, None, ["a"]],
        "item": [{}, "\x7f"],
        "timestamp": ["yesterday", "2024-13-01", time.time() + 2 * 86_400, float("nan"), -1e25, True, "\ud800"],
        "ratnig": [4],
    }
    for field, values in bad_values.items():
        for value in values:
            body = json.dumps([GOOD, GOOD | {"item": "other", field: value}])
            response = api.post("/ratings", content=body, headers={"Content-Type": "application/json"})
            assert detail(response).startswith(f"[1].{field}: "), (field, value)
    assert stored(api, user="ada") == []
    assert not predict(api, "ada", "book")["user_known"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b'{"user": ',
        b"\xff\xfe\xfd",
        b"4",
        b"[" * 100_000,
        b"1" * 5000,
        b'{"user": %s}' % (b"[" * 900 + b"]" * 900),
        b'{"\\ud800": 1}',
    ],
)
def test_malformed_json_is_refused(local, body):
    assert detail(local.client().post("/ratings", content=body, headers={"Content-Type": "application/json"}))


def test_the_limits_of_a_request(api):
    rows = [{"user": f"u{n}", "item": f"i{n}", "rating": 3} for n in range(10_001)]
    assert "10000" in detail(api.post("/ratings", json=rows))
    assert ok(api.post("/ratings", json=rows[:-1])) == {"accepted": 10_000, "changed": 10_000}
    assert ok(api.post("/ratings", json=[])) == {"accepted": 0, "changed": 0}
    assert "MiB" in detail(api.post("/ratings", content=b" " * (33 << 20)), 413)
    assert "MiB" in detail(api.post("/ratings", content=iter([b" " * (33 << 20)])), 413)
    assert "Content-Type" in detail(api.post("/ratings", data=GOOD))


def test_sending_a_request_twice_changes_nothing(api):
    soon = time.time() + 3600
    body = [GOOD, GOOD | {"rating": 2}, GOOD | {"item": "a", "timestamp": 5}, GOOD | {"item": "b", "timestamp": soon}]
    assert ok(api.post("/ratings", json=body)) == {"accepted": 4, "changed": 3}
    before = stored(api, user="ada")
    assert ok(api.post("/ratings", json=body)) == {"accepted": 4, "changed": 0}
    assert stored(api, user="ada") == before
    assert stored(api, item="book")[0][2] == 2


def test_a_time_in_the_near_future_counts_as_now(api):
    rate(api, "ada", "book", 1, timestamp=time.time() + 3600)
    rate(api, "ada", "book", 5, timestamp=time.time())
    assert stored(api, user="ada")[0][2] == 5


def test_repeating_an_old_rating_now_protects_it_from_late_arrivals(api):
    rate(api, "ada", "book", 4, timestamp="2020-01-01")
    rate(api, "ada", "book", 4)
    assert rate(api, "ada", "book", 1, timestamp="2023-01-01")["changed"] == 0


def test_every_spelling_of_a_time_returns_as_utc(api):
    for time_ in ("2024-03-01T12:00:00", "2024-03-01T14:00:00+02:00", 1709294400, 1709294400000, "1709294400"):
        rate(api, "ada", repr(time_), 3, timestamp=time_)
    assert [row[3] for row in stored(api, user="ada")] == ["2024-03-01T12:00:00Z"] * 5


def test_random_writes_agree_with_a_dictionary(api):
    rng, model = random.Random(0), {}
    for _ in range(60):
        rows = [
            {"user": "u", "item": f"i{rng.randrange(12)}", "rating": rng.randint(1, 5), "timestamp": rng.randrange(20)}
            for _ in range(rng.randint(1, 5))
        ]
        before = dict(model)
        for row in rows:
            if row["timestamp"] >= model.get(row["item"], (0, 0))[1]:
                model[row["item"]] = row["rating"], row["timestamp"]
        assert ok(api.post("/ratings", json=rows))["changed"] == len(model.items() - before.items())
        assert {row[1]: (row[2], int(row[3][17:19])) for row in stored(api, user="u")} == model


def test_concurrent_writes_are_each_counted_and_a_bad_one_fails_alone(api):
    def send(number):
        rows = [{"user": number, "item": "shared", "rating": 9 if number % 5 == 0 else 4}, GOOD]
        return api.post("/ratings", json=rows)

    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(send, range(100)))
    assert [response.status_code for response in responses] == [422, 200, 200, 200, 200] * 20
    assert sum(response.json().get("changed", 0) for response in responses) == 81
    assert len(stored(api, item="shared")) == 80


def test_pages_go_newest_first_without_gaps(api):
    ok(api.post("/ratings", json=[{"user": n, "item": "i", "rating": 3, "timestamp": n // 4} for n in range(21)]))
    rows, query = [], {"item": "i", "limit": 7}
    for _ in range(3):
        page = ok(api.get("/ratings", params=query))
        rows += page["ratings"]
        query["cursor"] = page["next_cursor"]
    assert query["cursor"] is None
    assert [row["user"] for row in rows] == [str(n) for n in reversed(range(21))]
    assert detail(api.get("/ratings", params={"item": "i", "cursor": "é!"})).startswith("cursor")
    assert detail(api.get("/ratings", params={"item": "i", "limit": 10_001})).startswith("limit")
    assert detail(api.get("/ratings")).startswith("user, item")
