"""What a training remembers, and what it says that it left out."""

import json
import re
import time
from unittest import mock

import pytest
import torch

from benchmarks.servers import free_port
from tastegraph.models.checkpoint import Checkpoint
from tastegraph.models.optimisation.loop import Optimiser
from tastegraph.models.registry import MODELS
from tastegraph.models.training import pipeline
from tests.app.conftest import ADMIN, QUICK, ok, predict
from tests.app.training.test_loading import run_a_job

QUICKER = {"gcmc": {"hidden": 20, "epochs": 100}, "igmc": {"epochs": 1, "hidden": 8}, "factors": {"rank": 3}}


@pytest.fixture
def stocked(local):
    local.run("import", local.ratings_file())
    return local


def with_config(site, tables, *options):
    text = "".join(f"{name}.{key} = {value}\n" for name, table in tables.items() for key, value in table.items())
    return site.run("train", "--config", site.file(text, "config.toml"), *options)


def remembered(site):
    models = ok(site.client().get("/admin/models", headers=ADMIN))["models"]
    return next(each["metrics"].get("config", {}) for each in models if each["active"])


def test_jobs_train_with_the_config_of_the_active_version_and_hand_it_on(stocked):
    with_config(stocked, QUICKER)
    (stocked.folder / "config.toml").unlink()
    for version in (2, 3):
        run_a_job(stocked, 60)
        stocked.run("models", "export", version, "model")
        members = Checkpoint.from_bytes(
            (stocked.folder / "model").read_bytes(), torch.device("cpu")
        ).model.ensemble.members
        assert (members["gcmc"].config.hidden, members["igmc"].config.hidden, members["factors"].rank) == (20, 8, 3)
    assert remembered(stocked) == QUICKER


def test_commands_replace_the_config_and_a_rollback_brings_it_back(stocked):
    with_config(stocked, QUICKER)
    with_config(stocked, {"gcmc": {"epochs": 5}}, "--model", "gcmc")
    assert remembered(stocked) == QUICKER | {"gcmc": {"epochs": 5}}
    assert "factors, gcmc, igmc from an earlier --config are back at" in stocked.run("train", "--budget", 0.01)
    assert remembered(stocked) == {}
    stocked.run("models", "activate", 1)
    assert remembered(stocked) == QUICKER

    elsewhere = {"home": str(stocked.folder / "elsewhere")}
    stocked.run("import", "ratings.csv", **elsewhere)
    stocked.run("train", "--model", "igmc", "--config", stocked.file(QUICK, "quick.toml"), **elsewhere)
    stocked.run("models", "export", 1, "foreign", **elsewhere)
    stocked.run("models", "import", "foreign")
    stocked.run("models", "activate", 4)
    assert remembered(stocked) == QUICKER


def test_a_job_does_not_undo_a_config_that_was_given_while_it_ran(stocked):
    def overtaken(*given, **named):
        patch.stop()
        with_config(stocked, QUICKER)
        return pipeline.train(*given, **named)

    (patch := mock.patch.object(pipeline, "train", overtaken)).start()
    job = ok(stocked.client().get(f"/admin/jobs/{run_a_job(stocked, 0.01)}", headers=ADMIN))
    assert (job["activated"], job["reason"]) == (False, "A version with other settings became active meanwhile.")
    assert remembered(stocked) == QUICKER


def test_the_commands_and_the_job_say_what_a_starved_training_left_out(site):
    site.run("import", site.ratings_file())
    options = "--budget", 0.01, "--config", site.file("lists = { exact_items = 10, block_items = 16 }", "blocks.toml")
    printed, api = site.run("train", *options), site.client()
    id = run_a_job(site, 0.01)
    job, (listed,) = ok(api.get(f"/admin/jobs/{id}", headers=ADMIN)), ok(api.get("/admin/jobs", headers=ADMIN))["jobs"]
    report = json.loads(site.run("evaluate", *options, "--json"))
    for said in (printed, *(" ".join(each["left_out"]) for each in (job, listed, report))):
        assert "GC-MC was left out" in said
        assert "The list weights were left out" in said
    assert predict(api, "u1", "i2", model="gcmc")["model"] != "gcmc"
    assert report["models"]["gcmc"]["rmse"] > 1.05 * report["models"]["auto"]["rmse"]


def test_the_demo_trains_every_member_even_if_compiling_takes_half_a_minute(local, monkeypatch):
    """On a clock that counts only this thread's work, so that a busy machine changes nothing."""
    compiling = []
    monkeypatch.setattr(time, "monotonic", lambda: time.thread_time() + sum(compiling))
    monkeypatch.setattr(pipeline, "compile_kernels", lambda: compiling.append(30))
    monkeypatch.setattr("tastegraph.app.api.server.serve", lambda *given, **named: None)
    printed = local.run("serve", "--demo", "--port", free_port())
    errors = {name: float(error) for name, error in re.findall(r"(factors|gcmc|igmc) (\d\.\d+)", printed)}
    assert len(errors) == 3
    assert max(errors.values()) < min(1.1 * errors["factors"], 0.72)


def test_the_factor_model_answers_by_its_name_when_screening_leaves_no_other(stocked, monkeypatch):
    monkeypatch.setattr(Optimiser, "cut_short", True)
    no_learning = {"learning_rate": 1e-9, "epochs": 1}
    printed = with_config(stocked, {"gcmc": no_learning, "igmc": no_learning, "factors": {"sweeps": 50}})
    assert "GC-MC was left out" in printed
    assert "IGMC was left out" in printed
    api = stocked.client()
    assert {predict(api, "u1", "i2", model=name)["model"] for name in ("auto", *MODELS)} == {"factors"}


@pytest.mark.parametrize("name", MODELS)
def test_each_model_can_be_trained_alone_and_asked_for_by_name(stocked, name):
    stocked.train()
    api = stocked.client()
    before = {each: predict(api, "u1", "i2", model=each)["rating"] for each in MODELS}
    stocked.train("--model", name, "--seed", 1)
    after = {each: predict(api, "u1", "i2", model=each)["rating"] for each in MODELS}
    assert [each for each in MODELS if after[each] != pytest.approx(before[each], abs=1e-6)] == [name]

    explained = ok(api.get("/explain", params={"user": "u1", "item": "i2", "model": name}))
    assert (explained["prediction"]["model"], [part["model"] for part in explained["parts"]]) == (name, [name])
    (entry,) = ok(api.get("/recommend/u1", params={"k": 1, "model": name}))["items"]
    assert entry["rating"] == pytest.approx(predict(api, "u1", entry["item"], model=name)["rating"], abs=1e-5)
    assert api.post("/admin/retrain", json={"model": name}, headers=ADMIN).status_code == 202
    report = json.loads(stocked.run("evaluate", "--model", name, "--config", "quick.toml", "--list-users", 5, "--json"))
    assert list(report["models"]) == [name, "biases", "most_liked", "mean"]
    assert report["models"][name]["rmse"] < report["models"]["mean"]["rmse"]
