"""The Python door: the same answers and errors as over HTTP, and a good guest in its host."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from tomllib import loads
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tastegraph import InvalidInput, Recommender, TastegraphError
from tastegraph.app.domain import arguments
from tastegraph.app.domain.file_options import ImportOptions
from tastegraph.app.evaluation.run import EvaluationOptions
from tastegraph.app.serving import requests
from tastegraph.app.training.on_request import TrainingOptions
from tests.app.conftest import QUICK, detail, holds, ok, predict, rate, stored

ROWS = {"userId": [196, 196, 7, 7], "movieId": ["007", "b", "007", "c"], "rating": [4.1, 2, 5, 3]}


@pytest.fixture
def r():
    with Recommender.temporary() as recommender:
        yield recommender


def as_json(answer):
    return json.loads(answer.model_dump_json())


def test_it_answers_as_the_routes_do_and_each_sees_the_others_writes(trained):
    api = trained.client(cache_ttl="0")
    ok(api.post("/items", json=[{"item": f"i{n}", "categories": [f"c{n % 3}"]} for n in range(60)]))
    with Recommender(**trained.settings) as r:
        before = r.predict("u1", "i9")
        rate(api, "u1", r.recommend("u1").items[0].item, 1)
        assert r.predict("u1", "i9").rating != before.rating
        assert r.rate("ada", "i3", 5, datetime(2020, 1, 1, tzinfo=UTC))
        assert stored(api, user="ada") == [("ada", "i3", 5, "2020-01-01T00:00:00Z")]

        pairs = [("u1", "i9"), ("ada", "i2"), ("stranger", "i2")]
        for model in ("auto", "factors", "gcmc", "igmc"):
            over_http = [predict(api, *pair, model=model) for pair in pairs]
            assert holds([as_json(r.predict(*pair, model)) for pair in pairs], over_http)
            assert holds(r.predict_many(pairs, model).to_pylist(), over_http)
        for options in (
            {"user": "u1", "k": 3, "category": ["c1"], "explain": True},
            {"ratings": [{"item": "i3", "rating": 5}], "rank_by": "rating", "min_rating": 2},
            {"user": "u2", "cursor": r.recommend("u2").next_cursor, "candidates": [f"i{n}" for n in range(40)]},
        ):
            assert holds(as_json(answer := r.recommend(**options)), ok(api.post("/recommend", json=options)))
            assert answer.items
        assert holds(as_json(r.similar("i3", 4, not_category=["c0"])), ok(api.get("/similar/i3?k=4&not_category=c0")))
        assert holds(as_json(r.explain("u1", "i9")), ok(api.get("/explain?user=u1&item=i9")))

        table = r.recommend_all(2, category=["c2"]).to_pylist()
        assert len({row["user"] for row in table}) == 121
        expected = [
            {"user": "ada", "rank": rank} | {name: entry[name] for name in ("item", "score", "rating")}
            for rank, entry in enumerate(ok(api.get("/recommend/ada?k=2&category=c2"))["items"], 1)
        ]
        assert holds([row for row in table if row["user"] == "ada"], expected)

        r.delete_rating("ada", "i3")
        r.delete_user("u1")
        r.delete_item("i9")
        assert (stored(api, user="ada"), stored(api, user="u1"), stored(api, item="i9")) == ([], [], [])


def test_it_refuses_in_the_words_of_the_routes(local, r):
    api = local.client()
    for options in (
        {"k": 0},
        {"user": ""},
        {"user": "\ud800"},
        {"categroy": ["a"]},
        {"category": "a"},
        {"model": "svd"},
        {"cursor": "x"},
        {"ratings": [{"item": "a", "rating": 9}]},
    ):
        with pytest.raises(InvalidInput) as refusal:
            r.recommend(**options)
        response = api.post("/recommend", content=json.dumps(options), headers={"Content-Type": "application/json"})
        assert str(refusal.value) == detail(response)
    for call, cause in (
        (lambda: r.rate("a", "b", 9), "outside the scale"),
        (lambda: r.rate("a", "b", float("nan")), "rating"),
        (lambda: r.predict(object(), "b"), "user: <object"),
        (lambda: r.rate("a", "b", 3, pd.NaT), "timestamp"),
        (lambda: r.predict_many(None), "NoneType"),
        (lambda: r.add(pd.DataFrame(ROWS | {"date": pd.period_range("2020", periods=4)})), "periods"),
        (lambda: r.add(pd.DataFrame({"item": ["a"], "features": [{}]}), "items"), "features"),
        (lambda: r.add([("a", "b", 3)]), "not a list"),
        (lambda: r.add(pa.table(ROWS), dryrun=True), "dryrun"),
        (lambda: r.add(pa.table(ROWS | {"rating": [1, 2, 3, None], "userId": [1, None, 3, 4]})), "table: line 2, user"),
        (lambda: r.add(pd.DataFrame(ROWS | {"movieId": [1, "b", 2, "c"]})), "movieId"),
        (lambda: r.predict_many([("a", "b"), "ab"]), r"pairs\[1\]"),
        (lambda: r.predict_many(pa.table({"a": [1], "b": [2]})), "one column user"),
        (lambda: r.similar("a", modle="auto"), "modle"),
        (lambda: r.train(budget=-1), "budget"),
        (lambda: r.train(config={"gcmc": {"epoch": 3}}), "gcmc.epoch"),
        (lambda: r.train(), "no ratings"),
        (lambda: r.export("x.csv", "rating"), "kind"),
        (lambda: Recommender(hmoe="x"), "hmoe"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            call()


@pytest.mark.parametrize(
    "frame",
    [
        pa.table,
        pl.DataFrame,
        lambda rows: pl.DataFrame(rows).cast({"movieId": pl.Categorical}),
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows, index=[9, 4, 2, 7]).astype("category"),
    ],
)
def test_any_frame_gives_the_same_data(r, tmp_path, frame):
    assert r.add(frame(ROWS)).added == 4
    r.export(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split()[1:] == ["196,007,4.1,", "196,b,2,", "7,007,5,", "7,c,3,"]
    expected = [r.predict(np.int64(user), item).rating for user, item in zip(*list(ROWS.values())[:2], strict=True)]
    for pairs in (frame(ROWS), zip(np.array(ROWS["userId"]), np.array(ROWS["movieId"]), strict=True)):
        assert r.predict_many(pairs)["rating"].to_pylist() == pytest.approx(expected, abs=1e-5)
    assert [entry.item for entry in r.recommend(7, exclude=frame(ROWS)["movieId"][:1]).items] == ["b"]


def test_a_frame_of_items_keeps_its_named_index_and_its_lists(r):
    r.add(pa.table(ROWS))
    items = pd.DataFrame({"item": ["b", "c"], "title": ["Emma", None], "genres": [["x", "y"], []]})
    assert r.add(items.set_index("item"), kind="items").updated == 1
    assert [(entry.title, entry.categories) for entry in r.recommend(7).items] == [("Emma", ["x", "y"])]


def test_numpys_values_and_an_index_that_counts_mean_what_they_show(r, tmp_path):
    r.rate(np.int32(7), np.str_("b"), np.float32(4.1), np.datetime64("2020-01-01", "ns"))
    r.add(pd.DataFrame({"user": "a", "rating": [2, 3]}, pd.RangeIndex(1, 3, name="item")))
    r.export(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split()[1:] == ["7,b,4.1,2020-01-01T00:00:00Z", "a,1,2,", "a,2,3,"]


def test_ctrl_c_while_it_catches_up_leaves_no_trace(r):
    r.add(pa.table(ROWS))
    r.predict(7, "b")
    r.rate(196, "c", 1)
    with (
        mock.patch("tastegraph.models.data.graph.change_of_moments", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        r.predict(7, "b")
    with Recommender(r.settings) as fresh:
        assert r.predict(7, "b") == fresh.predict(7, "b")


def test_an_empty_one_answers_with_empty_tables(r):
    assert (r.recommend("ada").items, r.recommend_all().num_rows, r.predict_many([]).num_rows) == ([], 0, 0)
    assert r.graph().num_nodes == 0


def test_the_graph_holds_what_is_stored_without_gaps(r):
    r.add(
        pa.table({"user": ["gone", "a", "b"], "item": ["x", "x", "y"], "rating": [1, 2, 3], "time": [1e9, 1e9, 11e8]})
    )
    r.add(pa.table({"source": ["a"], "target": ["b"]}), kind="user-links")
    r.delete_user("gone")
    graph = r.graph()
    assert graph.validate()
    assert (graph["user"].id, graph["item"].id) == (["a", "b"], ["x", "y"])
    assert {name: value.tolist() for name, value in graph["rates"].items()} == {
        "edge_index": [[0, 1], [0, 1]],
        "rating": [2, 3],
        "time": [10**15, 11 * 10**14],
    }
    assert graph["links"].edge_index.tolist() == [[0, 1], [1, 0]]


def test_a_temporary_one_leaves_the_users_data_alone_and_nothing_behind(local, monkeypatch):
    monkeypatch.setenv("TASTEGRAPH_DATABASE_URL", f"sqlite:///{local.folder}/mine.db")
    monkeypatch.setenv("TASTEGRAPH_SCALE", "0:1")
    with Recommender.temporary() as r:
        r.add(pa.table(ROWS))
        assert r.predict(7, "b").user_known
    assert not r.settings.home.exists()
    assert not (local.folder / "mine.db").exists()
    with pytest.raises(TastegraphError, match="closed"):
        r.predict(7, "b")


def test_it_trains_and_evaluates_inside_a_running_event_loop_and_threads_may_share_it(local, r):
    async def notebook():
        r.add(local.ratings_file())
        version = r.train(config=loads(QUICK))
        frame = pd.read_csv(local.ratings_file(), names=["user", "item", "rating", "time"])
        return (
            version,
            r.evaluate(config=loads(QUICK), list_users=20),
            r.evaluate(train=frame[:2000], test=frame[2000:], model="starter"),
        )

    version, stored_split, given_split = asyncio.run(notebook())
    assert (version.version, version.active, r.predict("u1", "i1").version) == (1, True, 1)
    assert stored_split["models"]["factors"]["rmse"] < stored_split["models"]["mean"]["rmse"]
    assert (given_split["train_ratings"], given_split["test_ratings"]) == (2000, 500)

    def rate_the_first(user):
        r.rate(user, first := r.recommend(user).items[0].item, 4)
        return first in [entry.item for entry in r.recommend(user).items]

    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(rate_the_first, [f"u{n}" for n in range(40)]))


def test_it_leaves_its_host_as_it_found_it_and_needs_no_pandas(local):
    script = f"""
import gc, logging, os, signal, sys, threading, tomllib, warnings

from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *where: None if name in ("pandas", "polars") else find(name, *where)
import numpy, pyarrow, torch, torch_geometric
torch.set_num_threads(2)

def host():
    return {{
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "threads": (threading.active_count(), torch.get_num_threads()),
        "signals": [signal.getsignal(each) for each in signal.Signals],
        "logging": (logging.root.level, logging.root.handlers[:], logging.getLogger("tastegraph").level),
        "random": (torch.get_rng_state().tolist(), numpy.random.get_state()[1].tolist()),
        "settings": (torch.is_grad_enabled(), torch.get_default_dtype(), os.nice(0), dict(os.environ)),
    }}

before = host()
from tastegraph import Recommender
with Recommender.temporary() as r:
    r.add({str(local.ratings_file())!r})
    r.add(pyarrow.table({ROWS!r}))
    r.train(config=tomllib.loads({QUICK!r}))
    r.recommend_all(), r.evaluate(model="starter"), r.subgraph("u1", "i1")
    during = host()
changed = [name for name in before if not before[name] == during[name] == host()[name]]
assert not changed, changed
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=local.folder)
    assert (done.returncode, done.stdout + done.stderr) == (0, ""), done.stderr


@pytest.mark.parametrize(
    ("keywords", "model", "named"),
    [
        (arguments.Importing, ImportOptions, {"kind"}),
        (arguments.Training, TrainingOptions, set()),
        (arguments.Evaluating, EvaluationOptions, set()),
        (arguments.Filters, requests.Choice, {"k"}),
        (arguments.Ordering, requests.Ordering, {"k"}),
        (arguments.Listing, requests.ListBody, {"k", "user"}),
    ],
)
def test_the_typed_keywords_are_those_that_are_accepted(keywords, model, named):
    assert keywords.__optional_keys__ | named == model.model_fields.keys()
