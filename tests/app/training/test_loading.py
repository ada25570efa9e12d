"""A version that cannot be loaded, for now or for good: what answers, and what the gate does."""

import sqlite3
import time
from contextlib import closing, contextmanager
from unittest import mock

import pytest
import torch

from tastegraph.app.errors import TastegraphError
from tastegraph.app.settings import Settings
from tastegraph.app.storage import jobs
from tastegraph.app.storage.database import Database
from tastegraph.app.training.checkpoints import CPU
from tastegraph.app.training.job import run_job
from tastegraph.app.training.run import Plan
from tastegraph.models.data.synthetic import generate
from tests.app.conftest import ADMIN, about, detail, ok, predict

SHORTAGES = [
    MemoryError(),
    torch.OutOfMemoryError("CUDA out of memory."),
    RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 4096 bytes."),
]


@contextmanager
def short_of_memory(error):
    with mock.patch("safetensors.torch.load", side_effect=error):
        yield


def run_a_job(site, seconds):
    """In this process, where its failures can be simulated."""
    with closing(Database(Settings(**site.settings))) as database:
        jobs.enqueue(database, "auto", seconds)
        job = jobs.claim(database)
        run_job(database, job, Plan("auto", CPU, time.monotonic(), seconds, lambda done: None))
        return job.id


def damage(site, version):
    with closing(sqlite3.connect(site.folder / "home/tastegraph.db")) as database, database:
        database.execute("UPDATE tastegraph_checkpoint_chunks SET data = x'00' WHERE version = ?", [version])


@pytest.fixture
def twice(local):
    """Two versions, of which the first is active."""
    local.run("import", local.ratings_file(generate(300, 100, 12_000).ratings))
    local.train("--model", "gcmc")
    local.run("models", "export", 1, "first")
    local.run("models", "import", "first")
    return local


def test_a_version_that_does_not_fit_on_the_gpu_answers_from_the_cpu(twice, monkeypatch):
    def to(module, device):
        if device.type == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return module

    expected = predict(twice.client(), "u1", "i2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.nn.Module, "to", to)
    assert predict(twice.client(device="cuda"), "u1", "i2") == about(expected)


def test_a_shortage_of_memory_is_named_and_the_load_is_tried_again(twice):
    api = twice.client()
    for error, version in zip(SHORTAGES, (2, 1, 2), strict=True):
        with short_of_memory(error):
            assert "out of memory" in twice.refused("models", "activate", version)
            with mock.patch("tastegraph.app.training.checkpoints.load"):
                twice.run("models", "activate", version)
            assert "out of memory" in detail(api.get("/predict?user=u1&item=i2"), 503)
        assert predict(api, "u1", "i2")["version"] == version


def test_a_job_fails_when_an_error_keeps_the_gate_from_judging(twice):
    with short_of_memory(SHORTAGES[1]), pytest.raises(TastegraphError, match="out of memory"):
        run_a_job(twice, 0.01)
    assert predict(twice.client(), "u1", "i2")["version"] == 1


def test_a_damaged_version_is_judged_by_what_answers_in_its_place(twice):
    twice.run("models", "activate", 2)
    api = twice.client()
    for damaged, stand_in in ((2, "version 1"), (1, "the starter model")):
        damage(twice, damaged)
        with mock.patch("tastegraph.models.evaluation.gate.is_significant", return_value=True):
            job = ok(api.get(f"/admin/jobs/{run_a_job(twice, 0.01)}", headers=ADMIN))
        assert not job["activated"]
        assert job["reason"].endswith(f"Version 2 is damaged, so {stand_in} stood in for it.")
    assert ok(api.get(f"/admin/jobs/{run_a_job(twice, 8)}", headers=ADMIN))["activated"]
