import pytest

from tests.app.conftest import ADMIN, about, detail, listed, ok, predict, rate, stored


def test_an_empty_database_answers(api):
    answer = predict(api, "ada", "book")
    assert 2.5 < answer.pop("rating") < 3.5
    low, high = answer.pop("interval")
    assert 1 <= low < 2.5 < 3.5 < high <= 5
    assert 0.2 < answer.pop("like_probability") < 0.6
    unknown = {"model": "fallback", "version": None, "user_known": False, "item_known": False}
    assert answer == {"user": "ada", "item": "book", **unknown}
    assert ok(api.get("/recommend/ada")) == {
        "user": "ada",
        "personalized": False,
        "version": None,
        "items": [],
        "next_cursor": None,
    }
    rate(api, "bob", "book", 5)
    assert listed(api, "ada") == ["book"]


def test_the_starter_model_is_personal_before_any_training_on_any_scale(site):
    api = site.client(scale="-50:50")
    rows = [(user, item, 40 if (user + item) % 2 else -40) for user in range(20) for item in range(20)]
    ok(api.post("/ratings", json=[{"user": u, "item": i, "rating": r} for u, i, r in rows if u > 1 or i > 1]))
    answers = [predict(api, user, item, model="gcmc") for user in (0, 1) for item in (0, 1)]
    assert {(answer["model"], answer["version"]) for answer in answers} == {("starter", None)}
    assert [answer["rating"] > 0 for answer in answers] == [False, True, True, False]
    assert (listed(api, 0), listed(api, 1)) == (["1", "0"], ["0", "1"])


def test_predictions_name_what_answered(trained):
    api = trained.client()
    pairs = [{"user": user, "item": item} for user, item in (("u1", "i2"), ("new", "i2"), ("u1", "new"))]
    for model in ("auto", "gcmc", "igmc"):
        answers = ok(api.post("/predict", json={"pairs": pairs, "model": model}))["predictions"]
        assert [(a["model"], a["version"], a["user_known"], a["item_known"]) for a in answers] == [
            (model, 1, True, True),
            ("fallback", 1, False, True),
            ("fallback", 1, True, False),
        ]
        assert answers == [about(predict(api, **pair, model=model)) for pair in pairs]


def test_a_long_batch_keeps_its_order(trained):
    api, pairs = trained.client(), [{"user": f"u{n % 130}", "item": f"i{n % 61}"} for n in range(1500)]
    answers = ok(api.post("/predict", json={"pairs": pairs}))["predictions"]
    for number in range(0, 1500, 97):
        assert answers[number] == about(predict(api, **pairs[number]))


def test_lists_are_full_ordered_and_unrated(trained):
    api = trained.client()
    rated = {row[1] for row in stored(api, user="u1")}
    for model in ("auto", "gcmc", "igmc"):
        for rank_by, key in (("relevance", "score"), ("rating", "rating")):
            for k in (5, 1000):
                entries = ok(api.get("/recommend/u1", params={"k": k, "model": model, "rank_by": rank_by}))["items"]
                assert len({entry["item"] for entry in entries} - rated) == len(entries) == min(k, 60 - len(rated))
                assert entries == sorted(entries, key=lambda entry: -entry[key])
                expected = predict(api, "u1", entries[0]["item"], model=model)["rating"]
                assert entries[0]["rating"] == pytest.approx(expected, abs=1e-4)
    assert len({tuple(listed(api, f"u{n}", k=5)) for n in range(20)}) > 15
    assert listed(api, "stranger") == listed(api, "another") != []


def test_bad_queries_are_named(local):
    api = local.client()
    for url, field in {
        "/predict?user=a": "item",
        "/predict?user=&item=b": "user",
        "/predict?user=a&item=b&model=svd": "model",
        "/recommend/a?k=0": "k",
        "/recommend/a?k=1001": "k",
        "/recommend/a?rank_by=luck": "rank_by",
        "/recommend/a%0A": "user",
        "/recommend/%00": "user",
        "/recommend/": "user",
        "/recommend/a?categories=Horror": "'categories'",
        "/similar/a?minRating=4": "'minRating'",
        "/predict?user=a&item=b&models=igmc": "'models'",
        "/ratings?user=a&items=b": "'items'",
    }.items():
        assert detail(api.get(url)).startswith(f"{field}: ")
    assert detail(api.post("/predict", json={"pairs": [{"user": "a"}]})).startswith("pairs[0].item")
    assert "did you mean kind?" in detail(api.get("/admin/export?kinds=items", headers=ADMIN))
    assert ok(api.get("/recommend/a?_=1&utm_source=mail")) == ok(api.get("/recommend/a"))
    for url in ("/items/%FF", "/recommend/Zo%EB", "/predict?user=Zo%EB&item=a"):
        assert "not UTF-8" in detail(api.get(url))
    assert detail(api.get("/nowhere"), 404)
    assert detail(api.put("/predict"), 405)
