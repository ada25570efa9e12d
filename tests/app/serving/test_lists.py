"""Lists, cold start and reasons, on a catalogue whose users each keep mostly to one of four genres."""

import json
import random
from contextlib import ExitStack

import numpy as np
import pytest

from tests.app.conftest import Installation, detail, listed, ok, predict, rate, stored

GENRES = "abcd"


def shelf(genre):
    return [f"{genre}{number}" for number in range(25)]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    rng, rows = random.Random(0), []
    for user in range(240):
        own = GENRES[user % 4]
        rows += [(f"fan{user}", item, rng.choice([4, 5, 5])) for item in rng.sample(shelf(own), 12)]
        rows += [(f"fan{user}", rng.choice(shelf(other)), rng.choice([1, 2, 3])) for other in GENRES if other != own]
    rows += [(f"fan{number}", f"obscure{number}", 5) for number in range(30)]
    with ExitStack() as stack:
        site = Installation(tmp_path_factory.mktemp("genres"), stack, cache_ttl="0")
        site.run("import", site.file("".join(f"{user},{item},{rating}\n" for user, item, rating in rows)))
        api = site.client()
        ok(
            api.post(
                "/items", json=[{"item": i, "title": i.upper(), "categories": [g]} for g in GENRES for i in shelf(g)]
            )
        )
        ok(api.post("/users", json=[{"user": f"fan{n}", "features": {"club": GENRES[n % 4]}} for n in range(240)]))
        site.train()
        yield api


def post(api, **body):
    return ok(api.post("/recommend", json=body))


def test_one_rating_makes_a_list_personal(api):
    rate(api, "newcomer", "b3", 5)
    assert ok(api.get("/recommend/newcomer"))["personalized"]
    assert set(listed(api, "newcomer")) <= set(shelf("b"))


@pytest.mark.parametrize("history", [[], [{"item": item, "rating": 5} for item in ("a1", "a2", "b1", "b2")]])
@pytest.mark.parametrize("low", [1, 2])
def test_a_low_rating_pushes_similar_items_down(api, history, low):
    def mean_rank(ratings):
        order = [entry["item"] for entry in post(api, k=1000, ratings=ratings)["items"] if entry["item"] != "b3"]
        return np.mean([order.index(item) for item in shelf("b")[4:]])

    assert mean_rank([*history, {"item": "b3", "rating": low}]) > mean_rank(history)


def test_ranking_by_rating_does_not_fill_up_with_items_rated_once(api):
    for user in ("fan40", "fan41", "stranger"):
        assert sum(item.startswith("obscure") for item in listed(api, user, rank_by="rating")) <= 2


def test_a_user_with_only_features_gets_personal_answers(api):
    ok(api.put("/users/member", json={"features": {"club": "c"}}))
    assert predict(api, "member", "c1")["rating"] > predict(api, "stranger", "c1")["rating"] + 0.5
    assert predict(api, "member", "a1")["rating"] < predict(api, "stranger", "a1")["rating"]
    assert ok(api.get("/recommend/member"))["personalized"]
    assert set(listed(api, "member", k=5)) <= set(shelf("c"))


def test_an_item_with_only_features_is_predicted_similar_and_recommended(api):
    ok(api.put("/items/unrated", json={"categories": ["d"]}))
    liked, other = predict(api, "fan3", "unrated"), predict(api, "fan2", "unrated")
    assert liked["item_known"]
    assert liked["rating"] > other["rating"] + 0.5
    assert {entry["item"] for entry in ok(api.get("/similar/unrated"))["items"]} <= set(shelf("d"))
    assert "unrated" in [entry["item"] for entry in ok(api.get("/similar/d1?k=25"))["items"]]
    assert "unrated" in listed(api, "fan3")
    assert "unrated" not in listed(api, "fan2")


def test_an_item_first_rated_after_training_is_recommended(api):
    ok(api.post("/ratings", json=[{"user": f"fan{n}", "item": "sequel", "rating": 5} for n in range(100, 200, 4)]))
    assert "sequel" in listed(api, "fan0")
    assert "sequel" not in listed(api, "fan1")


def test_similar_items(api):
    entries = ok(api.get("/similar/c1?k=5"))["items"]
    assert [(entry["categories"], entry["title"]) for entry in entries] == [(["c"], e["item"].upper()) for e in entries]
    assert "a1" not in [entry["item"] for entry in ok(api.get("/similar/a1?k=1000"))["items"]]
    assert ok(api.get("/similar/no/such")) == {"items": []}


def test_unsaved_ratings_answer_as_stored_ones_would_and_leave_no_trace(api):
    ratings = [{"item": "a1", "rating": 5}, {"item": "c2", "rating": 4.1}, {"item": "b1", "rating": 1}]

    def state():
        ratings = [predict(api, user, "a1")["rating"] for user in ("fan5", "fan4", "stranger")]
        return listed(api, "fan5"), listed(api, "stranger"), stored(api, user="fan5"), np.round(ratings, 4).tolist()

    before = state()
    anonymous = post(api, ratings=[*ratings, {"item": "no such item", "rating": 3}], model="gcmc", k=300, explain=True)
    overlaid = post(api, user="fan5", ratings=[{"item": before[0][0], "rating": 2}])
    assert overlaid["items"][0]["item"] != before[0][0]
    assert state() == before
    assert (anonymous["user"], anonymous["personalized"]) == (None, True)
    reasons = {entry["item"]: [(r["item"], r["rating"]) for r in entry["because"]] for entry in anonymous["items"]}
    assert {reason for found in reasons.values() for reason in found} <= {("a1", 5), ("c2", 4.1), ("b1", 1)}
    assert {found[0] for item, found in list(reasons.items())[:20] if item[0] == "a"} == {("a1", 5)}
    assert {found[0] for item, found in list(reasons.items())[:20] if item[0] == "c"} == {("c2", 4.1)}

    ok(api.post("/ratings", json=[row | {"user": "signed up"} for row in ratings]))
    assert listed(api, "signed up", model="gcmc") == [entry["item"] for entry in anonymous["items"][:10]]
    assert detail(api.post("/recommend", json={"ratings": [{"item": "a1", "rating": 6}]})).startswith(
        "ratings[0].rating"
    )


def test_candidates_bound_the_list(api):
    rated = stored(api, user="fan6")[0][1]
    own = next(item for item in shelf("c") if item not in {row[1] for row in stored(api, user="fan6")})
    entries = post(api, user="fan6", candidates=["obscure1", own, own, rated, "no such item"])["items"]
    assert [entry["item"] for entry in entries] == [own, "obscure1"]
    assert "because" not in entries[0]
    assert post(api, user="fan6", candidates=[])["items"] == []


@pytest.mark.parametrize("rank_by", ["relevance", "rating"])
def test_removing_the_top_reason_lowers_the_score_more_than_removing_another_rating(api, rank_by):
    rng, falls = random.Random(0), []
    for user in range(50, 62):
        history = [{"item": row[1], "rating": row[2]} for row in stored(api, user=f"fan{user}")]
        entry = post(api, ratings=history, k=1, rank_by=rank_by, explain=True)["items"][0]
        reason = entry["because"][0]
        assert {"item": reason["item"], "rating": reason["rating"]} in history
        scores = [
            post(api, ratings=[r for r in history if r["item"] != gone], candidates=[entry["item"]], rank_by=rank_by)
            for gone in (reason["item"], rng.choice([r["item"] for r in history if r["item"] != reason["item"]]))
        ]
        falls.append([entry["score"] - each["items"][0]["score"] for each in scores])
    top_falls, other_falls = np.array(falls).T
    assert (top_falls > 0).all()
    assert (top_falls > other_falls).mean() > 0.8


def test_an_explanation_adds_up_and_names_no_other_user(api):
    answer = ok(api.get("/explain", params={"user": "fan7", "item": "a1"}))
    assert answer["prediction"] == predict(api, "fan7", "a1")
    assert sum(part["rating"] * part["weight"] for part in answer["parts"]) == pytest.approx(
        answer["prediction"]["rating"]
    )
    assert json.dumps(answer).count("fan") == json.dumps(answer).count('"fan7"') == 2
    nodes = {node["id"]: node for node in answer["subgraph"]["nodes"]}
    assert [node["label"] for node in nodes.values() if node["target"]] == ["fan7", "a1"]
    own = {row[1]: row[2] for row in stored(api, user="fan7")}
    drawn = {
        nodes[e["target"]]["label"]: e["rating"] for e in answer["subgraph"]["edges"] if nodes[e["source"]]["target"]
    }
    assert len(answer["because"]) > 1
    assert (
        {(reason["item"], reason["rating"]) for reason in answer["because"]} - {("a1", own.get("a1"))}
        <= drawn.items()
        <= own.items()
    )
    effects = [reason["effect"] for reason in answer["because"]]
    assert effects == sorted(effects, reverse=True)
    assert effects[0] > 0 > effects[-1]
    for user, item in (("stranger", "a1"), ("fan7", "nothing"), ("stranger", "nothing")):
        assert ok(api.get("/explain", params={"user": user, "item": item}))["prediction"]["model"] == "fallback"
