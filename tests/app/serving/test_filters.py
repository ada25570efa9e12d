"""Lists that a shop can show: filters, pages, and what must never come back."""

from contextlib import ExitStack

import pytest

from tastegraph.models.data.synthetic import generate
from tests.app.conftest import Installation, detail, listed, ok, predict, rate, stored

ITEMS = [f"i{n}" for n in range(1300)]
CATEGORIES = {
    item: ["even" if n % 2 == 0 else "odd", *["third"] * (n % 3 == 0), *["rare, & odd"] * (n % 101 == 100)]
    for n, item in enumerate(ITEMS)
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with ExitStack() as stack:
        shop = Installation(tmp_path_factory.mktemp("shop"), stack)
        shop.run("import", shop.ratings_file(generate(150, 400, 4000).ratings))
        ok(shop.client().post("/items", json=[{"item": item, "categories": CATEGORIES[item]} for item in ITEMS]))
        shop.train()
        yield shop


@pytest.fixture(scope="module")
def api(shop):
    return shop.client()


def unrated(api, user):
    return set(ITEMS) - {row[1] for row in stored(api, user=user, limit=10_000)}


def pages(ask):
    cursor = {}
    while True:
        answer = ok(ask(cursor))
        yield [entry["item"] for entry in answer["items"]]
        if not answer["next_cursor"]:
            return
        cursor = {"cursor": answer["next_cursor"]}


@pytest.mark.parametrize(
    ("filters", "matches"),
    [
        ({"category": ["rare, & odd"]}, lambda has: "rare, & odd" in has),
        ({"category": ["rare, & odd", "third", "none"]}, lambda has: {"rare, & odd", "third"} & {*has}),
        ({"all_categories": ["even", "third"]}, lambda has: {"even", "third"} <= {*has}),
        ({"category": ["third"], "not_category": ["even"]}, lambda has: "third" in has and "odd" in has),
        ({"all_categories": ["even", "none"]}, lambda has: False),
    ],
)
def test_filters_apply_before_the_cut_on_every_kind_of_list(api, filters, matches):
    filters = filters | {"exclude": ["i3", "i100", "no such item"]}
    matching = {item for item in ITEMS if matches(CATEGORIES[item])} - {"i3", "i100"}
    for ask, eligible in (
        (lambda k: api.get("/recommend/u1", params=filters | {"k": k}), matching & unrated(api, "u1")),
        (lambda k: api.post("/recommend", json=filters | {"user": "u1", "k": k}), matching & unrated(api, "u1")),
        (lambda k: api.get("/recommend/stranger", params=filters | {"k": k}), matching),
        (lambda k: api.get("/similar/i6", params=filters | {"k": k}), matching - {"i6"}),
    ):
        few, every = ([entry["item"] for entry in ok(ask(k))["items"]] for k in (10, 1000))
        assert sorted(every) == sorted(eligible)
        assert few == every[:10]


@pytest.mark.parametrize("model", ["auto", "gcmc", "igmc"])
@pytest.mark.parametrize("rank_by", ["relevance", "rating"])
def test_min_rating_finds_the_few_items_that_reach_it(api, model, rank_by):
    pairs = [{"user": "u2", "item": item} for item in unrated(api, "u2")]
    answers = ok(api.post("/predict", json={"pairs": pairs, "model": model}))["predictions"]
    best = sorted(answers, key=lambda each: -each["rating"])
    count = next(at for at in range(12, 1000) if best[at - 1]["rating"] - best[at]["rating"] > 1e-3)
    query = {"min_rating": best[count]["rating"] + 5e-4, "model": model, "rank_by": rank_by, "k": 5}
    found = list(pages(lambda cursor: api.get("/recommend/u2", params=query | cursor)))
    assert sorted(item for page in found for item in page) == sorted(each["item"] for each in best[:count])
    assert [len(page) for page in found[: count // 5]] == [5] * (count // 5)
    assert listed(api, "u2", min_rating=5.1) == []


def test_min_rating_on_similar_items_is_a_strangers_rating(api):
    items = [entry["item"] for entry in ok(api.get("/similar/i1?min_rating=3.8"))["items"]]
    assert len(items) == 10
    assert all(predict(api, "stranger", item)["rating"] >= 3.8 - 1e-4 for item in items)


@pytest.mark.parametrize("user", ["u3", "stranger"])
def test_pages_join_up_into_the_long_list_on_any_replica_and_end_after_a_thousand(shop, api, user):
    replicas = [api, shop.client()]
    found = list(
        pages(lambda cursor: replicas.reverse() or replicas[0].get(f"/recommend/{user}", params={"k": 125} | cursor))
    )
    assert [len(page) for page in found] == [125] * 8
    whole = [item for page in found for item in page]
    assert len(set(whole)) == 1000
    assert whole[:300] == listed(api, user, k=300)
    assert whole[:7] == listed(api, user, k=7)


def test_pages_neither_overlap_nor_skip_when_the_user_rates_between_them(api):
    body, served = {"user": "browser", "category": ["third"], "k": 50}, []
    for page in pages(lambda cursor: api.post("/recommend", json=body | cursor)):
        served += page
        rate(api, "browser", page[0], 1 + len(served) % 3 * 2)
    assert sorted(served) == sorted(item for item in ITEMS if "third" in CATEGORIES[item])


def test_users_get_different_lists_and_keep_their_answers_through_imports(shop, api):
    assert len({tuple(listed(api, f"u{n}")) for n in range(10, 30)}) >= 18
    before = [predict(api, f"u{n}", "i1", model="gcmc")["rating"] for n in range(10, 30)]
    assert api.delete("/users/u9").status_code == 204
    shop.run("import", shop.file("a new first user,i399,3\n"))
    restarted = shop.client(cache_ttl="0")
    after = [predict(restarted, f"u{n}", "i1", model="gcmc")["rating"] for n in range(10, 30)]
    assert after == pytest.approx(before, abs=0.05)


@pytest.mark.parametrize(
    "query", ["cursor=abc", "cursor=é", "min_rating=nan", "exclude=", "category=%00", "category=a&" * 1001]
)
def test_a_bad_filter_is_named(api, query):
    assert detail(api.get(f"/recommend/u1?{query}")).startswith(query.partition("=")[0])
