"""Jobs and the gate. Trainers are real processes."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import psutil
import pytest

from benchmarks.cluster import training_process
from benchmarks.servers import wait_for
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tastegraph.models.data.synthetic import generate
from tests.app.conftest import ADMIN, COMMAND, QUICK, detail, ok, predict


def job_when(api, id, *statuses):
    return wait_for(lambda: (job := ok(api.get(f"/admin/jobs/{id}", headers=ADMIN)))["status"] in statuses and job)


def retrain(api, **body):
    response = api.post("/admin/retrain", json=body or None, headers=ADMIN)
    assert response.status_code == 202
    return response.json()["id"]


def models(api):
    return {each["version"]: each for each in ok(api.get("/admin/models", headers=ADMIN))["models"]}


def test_jobs_wait_for_a_trainer_can_be_cancelled_and_outlive_it(site):
    api = site.client()
    id = retrain(api, model="gcmc")
    assert retrain(api, model="igmc") == id
    assert detail(api.post("/admin/retrain", json={"budget_seconds": 0}, headers=ADMIN)).startswith("budget_seconds")
    assert ok(api.delete(f"/admin/jobs/{id}", headers=ADMIN))["status"] == "cancelled"
    assert api.delete(f"/admin/jobs/{id + 1}", headers=ADMIN).status_code == 204
    assert detail(api.get(f"/admin/jobs/{id + 1}", headers=ADMIN), 404)
    trainer, id = site.spawn("trainer"), retrain(api)
    assert "no ratings" in job_when(api, id, "failed")["error"]
    assert ok(api.delete(f"/admin/jobs/{id}", headers=ADMIN))["status"] == "failed"

    site.run("import", site.ratings_file())
    id = retrain(api)
    process = training_process(trainer)
    api.delete(f"/admin/jobs/{id}", headers=ADMIN)
    process.wait(60)
    assert job_when(api, id, "cancelled")["version"] is None

    id = retrain(api)
    for _ in range(3):
        (process := training_process(trainer)).kill()
        process.wait(60)
    assert "died 3 times. The training process ended with code -9" in job_when(api, id, "failed")["error"]

    id = retrain(api, budget_seconds=6)
    job_when(api, id, "running")
    trainer.terminate()
    job_when(api, id, "queued")

    trainer = site.spawn("trainer")
    process = training_process(trainer)
    trainer.kill()
    wait_for(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE, psutil.Error)
    with Database(Settings(**site.settings)).write() as connection:
        connection.exec_driver_sql("UPDATE tastegraph_jobs SET leased_until = 0")
    logged = (site.folder / "log").read_text().count(f"Job {id}: training")
    for _ in range(3):
        site.spawn("trainer")
    ending = {"status": "succeeded", "progress": 1, "version": 1, "activated": True, "reason": None, "error": None}
    assert job_when(api, id, "succeeded", "failed") == {"id": id, **ending, "left_out": ANY}
    assert (site.folder / "log").read_text().count(f"Job {id}: training") == logged + 1


def test_it_trains_by_itself_when_there_is_no_model_and_after_enough_changes_and_only_then(local):
    api = local.client()
    local.spawn("trainer", auto_retrain="true")
    local.run("import", local.ratings_file())
    id = wait_for(lambda: ok(api.get("/admin/jobs", headers=ADMIN))["jobs"])[0]["id"]
    assert job_when(api, id, "succeeded", "failed")["activated"]
    assert predict(api, "u1", "i2")["version"] == 1

    def queued_after(changes):
        nonlocal id
        rows = [{"user": f"new{time.monotonic()}", "item": f"i{n % 60}", "rating": 3} for n in range(changes)]
        ok(api.post("/ratings", json=rows))
        # Longer than the trainer needs to see that the writes have paused.
        time.sleep(2)
        response = api.delete(f"/admin/jobs/{id + 1}", headers=ADMIN)
        id += response.status_code == 200
        return response.status_code == 200

    assert not queued_after(110)
    ok(api.post("/admin/models/1/activate", headers=ADMIN))
    assert not queued_after(110)
    assert queued_after(30)
    assert not queued_after(0)


def test_a_worse_version_is_kept_inactive_and_says_why(local):
    local.run("import", local.ratings_file(generate(600, 200, 40_000).ratings))
    local.train()
    api = local.client()
    local.spawn("trainer")
    job = job_when(api, retrain(api, budget_seconds=0.01), "succeeded", "failed")
    assert (job["status"], job["version"], job["activated"]) == ("succeeded", 2, False)
    assert job["reason"].startswith("Worse than the active version in RMSE")
    assert predict(api, "u1", "i1")["version"] == 1
    assert {version: each["active"] for version, each in models(api).items()} == {1: True, 2: False}
    assert "held back" in local.run("models", "list")

    ok(api.post("/admin/models/2/activate", headers=ADMIN))
    assert job_when(api, retrain(api, budget_seconds=10), "succeeded", "failed")["activated"]
    assert models(api)[3]["metrics"]["gate"]["reason"].startswith("No worse")
    assert detail(api.post("/admin/models/4/activate", headers=ADMIN), 404)


def test_old_versions_are_pruned_but_never_the_active_one_or_its_predecessor(trained):
    api = trained.client()
    trained.run("models", "export", 1, "first")
    for _ in range(4):
        trained.run("models", "import", "first")
    for version in (5, 3):
        trained.run("models", "activate", version)
    for _ in range(12):
        trained.run("models", "import", "first")
    assert list(models(api)) == [2, 3, 5, *range(8, 18)]
    assert predict(api, "u1", "i1")["model"] == "auto"
    assert "no model version 1" in trained.refused("models", "activate", 1)


def test_a_replica_that_starts_on_a_damaged_checkpoint_serves_the_one_before(local):
    local.run("import", local.ratings_file())
    local.train("--model", "gcmc")
    local.train("--model", "gcmc")
    with closing(sqlite3.connect(local.folder / "home/tastegraph.db")) as database, database:
        database.execute("UPDATE tastegraph_checkpoint_chunks SET data = x'00' WHERE version = 2")
    assert predict(local.client(), "u1", "i2")["version"] == 1


def test_two_processes_under_torchrun_train_the_model_that_one_does(local):
    local.run("import", local.ratings_file())
    # Without dropout, whose draws differ between processes, the steps are the same sums in another order.
    steady = QUICK.replace("epochs = 100", "epochs = 30, dropout = 0.0").replace(
        "epochs = 1,", "epochs = 1, mlp_dropout = 0.0,"
    )
    options = ["train", "--config", local.file(steady, "steady.toml"), "--budget", "3000"]
    local.run(*options)
    torchrun = [
        Path(sys.executable).with_name("torchrun"),
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    done = subprocess.run(
        [*torchrun, "--no-python", COMMAND, *options],
        env=local.environment(),
        cwd=local.folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("is active") == 1
    api, pairs, answers = local.client(), [{"user": f"u{n}", "item": f"i{n // 2}"} for n in range(100)], []
    for version in models(api):
        local.run("models", "activate", version)
        bodies = ({"pairs": pairs, "model": model} for model in ("gcmc", "igmc", "auto"))
        answers.append([[p["rating"] for p in ok(api.post("/predict", json=body))["predictions"]] for body in bodies])
    alone, together = np.array(answers)
    assert alone.std(1).min() > 0.1
    assert together == pytest.approx(alone, abs=0.01)
