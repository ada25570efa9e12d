import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tastegraph.app.training.run import config_of, read_overrides
from tastegraph.models.config import Config
from tastegraph.models.data.synthetic import generate
from tests.app.conftest import QUICK, about, ok, predict


def test_activating_an_older_version_reaches_a_running_server_at_once(trained):
    api = trained.client()
    first = predict(api, "u1", "i2")
    trained.train("--seed", 1)
    assert predict(api, "u1", "i2")["version"] == 2
    trained.run("models", "activate", 1)
    assert predict(api, "u1", "i2") == about(first, 1e-5)
    assert [line.split("  ")[0] for line in trained.run("models", "list").splitlines()[1:]] == ["1 (active)", "2"]
    assert "no model version 3" in trained.refused("models", "activate", 3)


def test_a_checkpoint_is_whole_at_home_and_only_igmc_elsewhere(trained, local):
    path = trained.folder / "model.safetensors"
    trained.run("models", "export", 1, path)
    api = trained.client()
    at_home = {model: predict(api, "u1", "i2", model=model) for model in ("gcmc", "igmc")}
    assert "only" not in trained.run("models", "import", path)
    assert predict(api, "u1", "i2")["version"] == 1
    trained.run("models", "activate", 2)
    assert predict(api, "u1", "i2", model="gcmc") == about(at_home["gcmc"] | {"version": 2}, 1e-5)

    # The same ids, even the same ratings, but another database.
    local.run("import", local.ratings_file())
    assert "only its IGMC" in local.run("models", "import", path)
    abroad = predict(local.client(), "u1", "i2", model="gcmc")
    assert (abroad["model"], abroad["rating"]) == ("igmc", pytest.approx(at_home["igmc"]["rating"], abs=0.01))
    assert b"u119" not in path.read_bytes()


def test_a_damaged_checkpoint_is_refused_by_name(local):
    local.run("import", local.ratings_file())
    local.train("--model", "gcmc")
    local.run("models", "export", 1, "good")
    data = (local.folder / "good").read_bytes()
    for damaged in (b"", data[:-10], data[:-200] + b"x" + data[-199:]):
        assert "bad.safetensors" in local.refused("models", "import", local.file(damaged, "bad.safetensors"))
    assert "holds no IGMC" in local.refused("models", "import", "good", home=str(local.folder / "other"))
    with closing(sqlite3.connect(local.folder / "home/tastegraph.db")) as database, database:
        database.execute("UPDATE tastegraph_checkpoint_chunks SET data = x'00'")
    assert "version 1 is damaged" in local.refused("models", "activate", 1)
    assert predict(local.client(), "u1", "i2")["model"] == "starter"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[gcmc]\nhiden = 5", "gcmc.hiden: there is no such setting"),
        ("[svd]", "svd: there is no such setting"),
        ('[igmc]\nhops = "2"', "igmc.hops"),
        ("[igmc]\nhops = 0", "hops must be above 0"),
        ("[gcmc]\ndropout = 1", "dropout must be"),
        ('[gcmc]\naccumulate = "both"', "'stack' or 'sum'"),
        ("[gcmc", "not TOML"),
    ],
)
def test_a_bad_config_is_refused_by_key(local, text, cause):
    assert cause in local.refused("train", "--config", local.file(text, "config.toml"))


def test_the_example_configs_load():
    configs = [config_of(read_overrides(path)) for path in Path(__file__).parents[3].glob("configs/*.toml")]
    assert configs
    assert Config() not in configs


def test_evaluate_agrees_with_the_service_and_stores_nothing(local):
    ratings = generate(120, 60, 9000).ratings[:3000]
    files = local.ratings_file(ratings[:2500], "train.csv"), local.ratings_file(ratings[2500:], "test.csv")
    arguments = "evaluate", "--train", files[0], "--test", files[1], "--config", local.file(QUICK, "quick.toml")
    models = json.loads(local.run(*arguments, "--json"))["models"]
    assert list(models) == ["auto", "factors", "gcmc", "igmc", "biases", "most_liked", "mean"]
    assert max(models["auto"]["rmse"], models["biases"]["rmse"]) < 0.9 * models["mean"]["rmse"]
    assert models["auto"]["ndcg_at_10"] > models["most_liked"]["ndcg_at_10"]
    assert sum(band["ratings"] for band in models["auto"]["by_user_ratings"].values()) == 500
    assert not (local.folder / "home").exists()

    starter = json.loads(local.run(*arguments, "--model", "starter", "--json"))["models"]["starter"]
    local.run("import", files[0])
    pairs = [
        {"user": f"u{u}", "item": f"i{i}"} for u, i in zip(ratings.users[2500:], ratings.items[2500:], strict=True)
    ]
    served = [each["rating"] for each in ok(local.client().post("/predict", json={"pairs": pairs}))["predictions"]]
    assert starter["mae"] == pytest.approx(np.abs(served - ratings.values[2500:]).mean())

    local.train("--model", "igmc")
    local.run("models", "export", 1, "igmc")
    assert "igmc" in local.run(*arguments, "--checkpoint", "igmc")


def test_evaluate_splits_the_stored_ratings_by_time(site):
    site.run("import", site.file("".join(f"u{n % 20},i{n // 20},{1 if n < 360 else 5},{n}\n" for n in range(400))))
    report = json.loads(site.run("evaluate", "--split", "time", "--model", "starter", "--json"))
    assert (report["train_ratings"], report["test_ratings"], report["models"]["mean"]["rmse"]) == (360, 40, 4)
    assert "RMSE" in site.run("evaluate", "--config", site.file(QUICK, "quick.toml"))
    assert "no versions" in site.run("models", "list")
