"""Writes that land in the pauses of a long read."""

import json
from itertools import count

import pytest
import torch

from tastegraph.app.live.catalogue import Filters
from tastegraph.app.live.view import Active, View
from tastegraph.app.serving import explaining, scoring
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tests.app.conftest import ADMIN, ok

CPU = torch.device("cpu")
READS = {
    "list": lambda view: scoring.recommend(view, scoring.ListRequest("u1", 20, explain=True)),
    "unsaved": lambda view: scoring.recommend(view, scoring.ListRequest(None, 20, explain=True, ratings={"i2": 5})),
    "least": lambda view: scoring.recommend(view, scoring.ListRequest("u1", 5, filters=Filters(min_rating=1.5))),
    "similar": lambda view: scoring.similar(view, "i2", 20, Filters(min_rating=1)),
    "explanation": lambda view: explaining.explain(view, "u1", "i2", "auto", True),
}


def new_nodes(api, step):
    """Enough of them that every array of the graph has to move."""
    rows = [{"user": f"new{step}-{n}", "item": f"new{step}-{n}", "rating": 5} for n in range(100)]
    ok(api.post("/ratings", json=[*rows, *({**row, "user": "u1"} for row in rows)]))


def deleted_items(api, step):
    for number in range(2 + 10 * step, 12 + 10 * step):
        api.delete(f"/items/i{number}", headers=ADMIN).raise_for_status()


def deleted_users(api, step):
    for number in range(1 + 10 * step, 11 + 10 * step):
        api.delete(f"/users/u{number}", headers=ADMIN).raise_for_status()


@pytest.mark.parametrize("write", [new_nodes, deleted_items, deleted_users])
@pytest.mark.parametrize("read", READS)
def test_a_long_read_gives_a_sound_answer_whatever_is_written_meanwhile(local, read, write):
    local.run("import", local.ratings_file())
    api, database, steps = local.client(), Database(Settings(**local.settings)), count()
    with database.read() as connection:
        view = View.read(connection, CPU, Active())
    revision, undisturbed = view.state.revision, READS[read](view)

    def pause():
        if (step := next(steps)) < 3:
            write(api, step)
            with database.read() as connection:
                view.apply(view.read_update(connection, CPU))

    view.lists.predictor.pause = pause
    answer = READS[read](view)
    assert view.state.revision > revision
    json.dumps(answer.model_dump(), allow_nan=False)
    if read == "explanation":
        assert (answer.prediction, answer.parts) == (undisturbed.prediction, undisturbed.parts)
        assert {end for edge in answer.subgraph.edges for end in (edge.source, edge.target)} <= {
            node.id for node in answer.subgraph.nodes
        }
    else:
        items, scores = zip(*((entry.item, entry.score) for entry in answer.items), strict=True)
        assert len(set(items)) == len(items) == len(undisturbed.items)
        assert list(scores) == sorted(scores, reverse=True)
        assert not any(item.startswith("new") for item in items)
    if read == "unsaved":
        assert {reason.item for entry in answer.items for reason in entry.because} == {"i2"}

    # Nothing of the interrupted read stays behind in a cache.
    view.lists.predictor.pause = lambda: None
    with database.read() as connection:
        reloaded = View.read(connection, CPU, Active())
    asked = scoring.ListRequest("u100", 10)
    followed, fresh = (scoring.recommend(each, asked).items for each in (view, reloaded))
    assert [entry.item for entry in followed] == [entry.item for entry in fresh]
    assert [entry.rating for entry in followed] == pytest.approx([entry.rating for entry in fresh], abs=4e-4)
    database.engine.dispose()
