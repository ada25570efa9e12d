"""Faults under concurrent reads and writes, on real replicas. The traffic checks each answer against its ledger."""

import json
import socket
from contextlib import ExitStack

import httpx
import psycopg
import pytest
import redis

from benchmarks.cluster import Cluster
from benchmarks.command import tastegraph
from benchmarks.servers import wait_for
from benchmarks.traffic import Traffic
from tastegraph.models.data.synthetic import generate
from tests.app.conftest import QUICK, detail, ok, required


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack, required():
        yield Cluster(
            stack, tmp_path_factory.mktemp("cluster"), generate(100, 60, 2000).ratings, budget=120, config=QUICK
        )


@pytest.fixture
def traffic(cluster, request):
    with Traffic(cluster.urls, name=request.node.name) as traffic:
        traffic.goes_on()
        yield traffic
        cluster.wait_until_ready()
        traffic.goes_on()
    traffic.audit()
    assert traffic.faults == []


def all_succeeded(traffic):
    return traffic.statuses.keys() <= {200, 204}


def versions(cluster):
    return [ok(httpx.get(f"{url}/readyz"))["version"] for url in cluster.urls]


def job_ends(cluster, **body):
    id = ok(cluster.admin.post("/admin/retrain", json={"budget_seconds": 120} | body))["id"]
    return wait_for(
        lambda: (job := ok(cluster.admin.get(f"/admin/jobs/{id}")))["status"] in ("succeeded", "failed") and job
    )


def test_a_killed_server_loses_no_acknowledged_rating_and_leaves_no_half_batch(cluster, traffic):
    with cluster.faults(traffic)["a replica killed"]():
        traffic.goes_on(5)
    assert traffic.statuses[0]


def test_sigterm_finishes_the_requests_in_flight(cluster, traffic):
    replica, body = cluster.replicas[1], json.dumps({"user": "late", "item": "i1", "rating": 2}).encode()
    with socket.create_connection(("127.0.0.1", httpx.URL(replica.url).port)) as line:
        head = f"POST /ratings HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\nExpect: 100-continue\r\n"
        line.sendall(f"{head}Content-Type: application/json\r\n\r\n".encode())
        assert line.recv(1000).startswith(b"HTTP/1.1 100")
        replica.process.terminate()
        wait_for(lambda: traffic.statuses[0])
        line.sendall(body)
        assert line.recv(1000).startswith(b"HTTP/1.1 200")
    replica.process.wait()
    replica.start()
    assert len(ok(cluster.admin.get("/ratings?user=late"))["ratings"]) == 1


@pytest.mark.parametrize("fault", ["stopped", "hung", "flushed", "full"])
def test_no_request_fails_for_redis(cluster, traffic, fault):
    client = redis.Redis.from_url(cluster.redis.url)
    keys = wait_for(client.keys)
    assert -1 not in map(client.ttl, keys), "every entry must expire"
    with cluster.faults(traffic)[f"Redis {fault}"]():
        traffic.goes_on(100)
    assert all_succeeded(traffic)


@pytest.mark.parametrize("fault", ["restarted", "crashed", "hung"])
def test_without_postgres_requests_get_503_and_then_service_resumes(cluster, traffic, fault):
    with cluster.faults(traffic)[f"Postgres {fault}"]():
        # Each shopper has had an answer, those whose write was in flight too, while the fault still lasts.
        wait_for(lambda: traffic.statuses[503] > 40)
        for method, path in [
            ("GET", "/readyz"),
            ("GET", "/items/i1"),
            ("DELETE", "/users/x"),
            ("GET", "/admin/export"),
        ]:
            response = cluster.admin.request(method, path)
            assert detail(response, 503)
            assert response.headers["retry-after"]
        assert ok(cluster.admin.get("/healthz"))
        assert "tastegraph_database_up 0.0" in cluster.admin.get("/metrics").text
        with traffic.paused():
            assert not traffic.statuses[0]


def test_a_write_that_got_503_cannot_land_on_a_later_one(cluster):
    def rate(url, rating):
        return httpx.post(f"{url}/ratings", json={"user": "racer", "item": "i1", "rating": rating}, timeout=60)

    with psycopg.connect(cluster.database_url) as holder:
        holder.execute("LOCK tastegraph_state")
        assert detail(rate(cluster.urls[0], 1), 503)
    cluster.wait_until_ready()
    # A write that waits for the lock comes after the abandoned one.
    assert cluster.admin.delete("/users/nobody").status_code == 204
    assert ok(cluster.admin.get("/ratings?user=racer"))["ratings"] == []


def test_importing_old_ratings_again_undoes_no_write(cluster, traffic):
    traffic.goes_on(100)
    with cluster.imported_again(traffic):
        traffic.goes_on()
    assert traffic.deletes
    assert all_succeeded(traffic)


@pytest.mark.parametrize("options", [["--single-transaction"], []])
def test_no_answer_comes_from_what_a_restore_removed(cluster, traffic, options):
    with cluster.restored(traffic, *options):
        traffic.goes_on()
        ok(cluster.admin.post("/ratings", json={"user": "ghost", "item": "phantom", "rating": 5}))
        for url in cluster.urls:
            assert ok(httpx.get(f"{url}/predict?user=ghost&item=phantom"))["item_known"]
    for url in cluster.urls:
        assert not ok(httpx.get(f"{url}/predict?user=ghost&item=phantom"))["item_known"]
        assert ok(httpx.get(f"{url}/predict?user=u1&item=i1"))["model"] == "auto"


def test_a_killed_training_is_taken_up_and_switching_versions_fails_no_request(cluster, traffic):
    before = versions(cluster)[0]
    with cluster.training_killed():
        assert versions(cluster) == [before] * 2
    for version in (before + 1, before, before + 1, before):
        assert ok(cluster.admin.post(f"/admin/models/{version}/activate"))["active"]
        assert versions(cluster) == [version] * 2
    assert all_succeeded(traffic)


def test_a_full_disk_or_a_damaged_checkpoint_leaves_the_active_model_serving(cluster, traffic):
    before = versions(cluster)
    with psycopg.connect(cluster.database_url, autocommit=True) as database:
        database.execute(
            "CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device'; END $$;"
            "CREATE TRIGGER full_disk BEFORE INSERT ON tastegraph_checkpoint_chunks EXECUTE FUNCTION full_disk();"
            "CREATE TRIGGER full_disk BEFORE INSERT ON tastegraph_items EXECUTE FUNCTION full_disk()"
        )
        assert "No space left" in job_ends(cluster, model="gcmc")["error"]
        assert "full disk" in detail(cluster.admin.put("/items/new", json={}), 503)
        database.execute("DROP FUNCTION full_disk CASCADE")
        spare = job_ends(cluster, model="gcmc")["version"]
        ok(cluster.admin.post(f"/admin/models/{before[0]}/activate"))
        database.execute("UPDATE tastegraph_checkpoint_chunks SET data = 'x' WHERE version = %s", [spare])
    assert "is damaged" in detail(cluster.admin.post(f"/admin/models/{spare}/activate"))
    assert versions(cluster) == before
    assert all_succeeded(traffic)


def test_a_loss_that_turns_nan_leaves_the_active_model_serving(cluster, traffic):
    before, config = versions(cluster), cluster.folder / "diverging.toml"
    config.write_text("gcmc = { learning_rate = 1e30 }")
    with pytest.raises(SystemExit, match="NaN"):
        tastegraph(
            "train", "--model", "gcmc", "--config", config, home=cluster.folder, database_url=cluster.database_url
        )
    assert versions(cluster) == before
    assert all_succeeded(traffic)
