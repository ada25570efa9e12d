"""Metrics, logs and overload, as an operator sees them."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import urlopen

import httpx
import pytest

from benchmarks.servers import wait_for
from tastegraph.app.api.admission import MAX_LARGE_REQUESTS, MAX_REQUESTS
from tests.app.clients import REQUESTS, begin, scrape, served, write_lock
from tests.app.conftest import ADMIN, detail, ok, predict, rate


def test_workers_that_start_together_on_an_empty_database_agree_and_add_up_their_metrics(site):
    _, api = site.serve("--workers", 2, "--no-trainer", log_requests="true", api_key="api-secret")
    # A new connection for each request, so that both workers get some.
    api.headers.update({"Connection": "close", "Authorization": "Bearer api-secret"})
    asked = 0

    def logged():
        lines = map(json.loads, (site.folder / "log").read_text().split("\n")[:-1])
        return [line for line in lines if line.get("route") == "/recommend/{user}"]

    while asked < 20 or len({line["pid"] for line in logged()}) < 2:
        assert not ok(api.get(f"/recommend/private-{asked // 2}-{asked % 2}"))["personalized"]
        rate(api, f"private-{asked // 2}-{asked % 2}", f"i{asked % 5}", 4)
        assert predict(api, f"private-{asked // 2}-{asked % 2}", f"i{asked % 5}")["user_known"]
        asked += 1
    predict(api, "stranger", "i1")
    api.post("/admin/retrain", headers=ADMIN)
    wait_for(lambda: scrape(api)[REQUESTS, "GET", "/predict", "200"] == asked + 1, seconds=5)
    found = scrape(api)
    assert found[REQUESTS, "GET", "/recommend/{user}", "200"] == found["tastegraph_ratings_changed_total",] == asked
    assert found["tastegraph_predictions_total", "fallback"] == 1
    assert found["tastegraph_cache_lookups_total", "miss"] == 2 * asked + 1
    assert (found["tastegraph_jobs", "queued"], found["tastegraph_active_version",]) == (1, 0)
    assert ("tastegraph_graph_lag_revisions",) in found

    response = api.get("/recommend/private?k=0", headers={"X-Request-ID": "trace-7"})
    assert response.headers["x-request-id"] == "trace-7" != api.get("/healthz").headers["x-request-id"]
    assert wait_for(lambda: [line for line in logged() if line["request_id"] == "trace-7"])[0]["status"] == 422
    seen = (site.folder / "log").read_text() + api.get("/metrics").text
    assert not [secret for secret in ("private", "api-secret", "admin-secret") if secret in seen]


def test_live_error_is_against_what_was_predicted_before_the_rating_came(local):
    local.run("import", local.ratings_file())
    api = local.client()
    expected = predict(api, "u1", "new")["rating"]
    predict(api, "u1", "new")
    for _ in range(2):
        rate(api, "u1", "new", 1)
    found = wait_for(lambda: (found := scrape(api))["tastegraph_live_error_ratings_total",] and found)
    assert found["tastegraph_live_squared_error_total",] == pytest.approx((expected - 1) ** 2, abs=1e-4)
    assert found["tastegraph_cache_lookups_total", "hit"] == 1


def test_overload_is_shed_and_large_requests_leave_room_for_small_ones(local):
    row = {"user": "ada", "item": "book", "rating": 4}
    with served(local) as api:
        with write_lock(local), ExitStack() as stack:
            assert stack.enter_context(begin(api, "POST", "/ratings", length=2**25 + 1)).recv(12).endswith(b"413")
            with pytest.raises(HTTPError, match="422"):
                urlopen(f"{api.base_url}/recommend/a?{16_400 * 'k=1&'}")
            for _ in range(MAX_LARGE_REQUESTS):
                stack.enter_context(begin(api, "POST", "/ratings", b" " * 10**5, 10**6))
            wait_for(lambda: api.post("/ratings", content=b" " * 10**5).status_code == 429)
            assert ok(api.get("/recommend/ada"))
            for _ in range(MAX_REQUESTS - MAX_LARGE_REQUESTS):
                stack.enter_context(begin(api, "POST", "/ratings", row))
            wait_for(lambda: api.get("/recommend/ada").status_code == 503)
            response = api.get("/recommend/ada")
            assert "overloaded" in detail(response, 503)
            assert response.headers["retry-after"]
            assert ok(api.get("/readyz"))
        wait_for(lambda: api.get("/recommend/ada").is_success, httpx.TransportError)


def test_a_large_batch_does_not_keep_small_requests_waiting(local):
    local.run("import", local.ratings_file())
    _, api = local.serve("--no-trainer", cache_ttl="0")
    pairs = [{"user": f"u{n % 120}", "item": f"i{n % 59}"} for n in range(10_000)]
    with ThreadPoolExecutor() as pool:
        batch, answered = pool.submit(api.post, "/predict", json={"pairs": pairs}), 0
        while not batch.done():
            answered += bool(predict(api, "u1", "i1"))
    assert len(ok(batch.result())["predictions"]) == 10_000
    assert answered > 20
