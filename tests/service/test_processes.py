"""Real server and trainer processes."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil

from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tastegraph.models.synthetic import generate
from tests.service.conftest import ADMIN, detail, listed, ok, predict, rate, stored
from tests.service.servers import wait_for


def job_when(api, id, *statuses):
    return wait_for(lambda: (job := ok(api.get(f"/admin/jobs/{id}", headers=ADMIN)))["status"] in statuses and job)


def retrain(api, **body):
    response = api.post("/admin/retrain", json=body or None, headers=ADMIN)
    assert response.status_code == 202
    return response.json()["id"]


def test_a_first_model_a_retrain_under_load_and_a_restart(site):
    site.run("import", site.ratings_file(generate(40, 20, 300).ratings))
    server, api = site.serve(auto_retrain="true")
    wait_for(lambda: ok(api.get("/readyz"))["version"] == 1)

    id = retrain(api, model="gcmc", budget_seconds=10)

    def read_until_swapped(number):
        while (answer := predict(api, f"u{number}", "i1"))["version"] == 1:
            assert 1 <= answer["rating"] <= 5
        return answer["version"]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(read_until_swapped, range(2))) == [2, 2]
    ending = {"status": "succeeded", "progress": 1, "version": 2, "activated": True, "reason": None, "error": None}
    assert job_when(api, id, "succeeded", "failed") == {"id": id, **ending}
    assert detail(api.get(f"/admin/jobs/{id + 1}", headers=ADMIN), 404)

    assert ok(api.get("/recommend/a%2Fb%2541"))["user"] == "a/b%41"

    rate(api, "ada", "i1", 5)
    before = stored(api, user="ada"), listed(api, "ada"), round(predict(api, "ada", "i2")["rating"], 4)
    server.kill()
    _, api = site.serve(cache_ttl="0")
    assert (stored(api, user="ada"), listed(api, "ada"), round(predict(api, "ada", "i2")["rating"], 4)) == before


def test_jobs_wait_for_a_trainer_and_say_why_they_failed(site):
    api = site.client()
    id = retrain(api, model="gcmc")
    assert retrain(api, model="igmc") == id
    assert detail(api.post("/admin/retrain", json={"budget_seconds": 0}, headers=ADMIN)).startswith("budget_seconds")
    trainer = site.spawn("trainer")
    assert "no ratings" in job_when(api, id, "failed")["error"]

    site.run("import", site.ratings_file())
    id = retrain(api)
    job_when(api, id, "running")
    wait_for(
        lambda: [child for child in psutil.Process(trainer.pid).children() if "spawn_main" in str(child.cmdline())]
    )[0].kill()
    assert "ended with code -9" in job_when(api, id, "failed")["error"]

    id = retrain(api, budget_seconds=8)
    job_when(api, id, "running")
    trainer.terminate()
    job_when(api, id, "queued")

    trainer = site.spawn("trainer")
    job_when(api, id, "running")
    trainer.kill()
    trainer.wait()
    with Database(Settings(**site.settings)).write() as connection:
        connection.exec_driver_sql("UPDATE tastegraph_jobs SET leased_until = 0")
    site.spawn("trainer")
    assert job_when(api, id, "succeeded", "failed")["version"] == 1


def test_the_demo_works_as_printed_on_two_workers_and_apart_from_the_users_data(local):
    local.run("import", local.file("user-1,mine,7\nuser-1,also mine,9\n"))
    _, api = local.serve("--demo", "--workers", 2)
    printed = (local.folder / "log").read_text()
    commands = re.findall(r"curl .*", printed)
    assert len(commands) == 4
    for command in commands:
        subprocess.run(f"{command} --fail", shell=True, check=True, capture_output=True)
    answer = ok(api.get("/recommend/me?k=5"))
    assert (answer["personalized"], answer["version"]) == (True, 1)
    assert all("generated" in entry["title"] for entry in answer["items"])
    assert sum("Horror" in entry["categories"] for entry in answer["items"]) >= 3
    assert len(stored(local.client(), user="user-1")) == 2
    assert stored(api, item="mine") == []
