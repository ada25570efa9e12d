import json

import pytest

from tests.app.conftest import ADMIN, about, detail, listed, ok, predict, rate


def test_put_replaces_and_patch_and_post_change_what_is_given(api):
    assert detail(api.get("/items/a/b"), 404)
    fields = {"title": "Zoë", "categories": ["x", "y"], "features": {"pages": 12, "tags": ["t"], "cover": "hard"}}
    fields["hidden"] = True
    assert ok(api.put("/items/a/b", json=fields)) == ok(api.get("/items/a%2Fb")) == {"item": "a/b", **fields}
    assert ok(api.patch("/items/a/b", json={"title": "New"})) == {"item": "a/b", **fields, "title": "New"}
    merged = {"tags": ["t"], "cover": "hard", "price": 1.5}
    rows = [{"item": "a/b", "features": {"pages": None, "price": 1.5}}, {"item": 7}, {"item": "7", "title": "Seven"}]
    assert ok(api.post("/items", json=rows)) == {"accepted": 3}
    assert ok(api.get("/items/a/b")) == {"item": "a/b", **fields, "title": "New", "features": merged}
    assert ok(api.get("/items/7"))["title"] == "Seven"
    assert ok(api.put("/items/a/b", json={})) == {
        "item": "a/b",
        "title": None,
        "categories": [],
        "features": {},
        "hidden": False,
    }

    ok(api.post("/users", json=[{"user": "ada", "features": {"age": 31}}]))
    assert ok(api.patch("/users/ada", json={})) == {"user": "ada", "features": {"age": 31}}
    assert (
        ok(api.put("/users/ada", json={"user": "ada"})) == ok(api.get("/users/ada")) == {"user": "ada", "features": {}}
    )


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("title", 5),
        ("title", "a\x00"),
        ("title", "x" * 2001),
        ("categories", "drama"),
        ("categories", ["\ud800"]),
        ("features", [1]),
        ("features", {"a": float("nan")}),
        ("features", {"a": {"b": 1}}),
        ("features", {"a": [[1]]}),
        ("features", {"": 1}),
    ],
)
def test_a_bad_description_is_named_and_stores_nothing(local, field, value):
    api, body = local.client(), json.dumps([{"item": "a"}, {"item": "b", field: value}])
    response = api.post("/items", content=body, headers={"Content-Type": "application/json"})
    assert detail(response).startswith(f"[1].{field}: ")
    assert detail(api.get("/items/a"), 404)


def test_a_new_title_shows_at_once_in_cached_lists_on_another_replica(site):
    writer, reader = site.client(), site.client()
    rate(writer, "bob", "book", 5)
    assert listed(reader, "ada", k=1) == ["book"]
    ok(writer.patch("/items/book", json={"title": "Emma", "categories": ["Novel"]}))
    entry = ok(reader.get("/recommend/ada?k=1"))["items"][0]
    assert (entry["title"], entry["categories"]) == ("Emma", ["Novel"])


def test_imported_side_information_reaches_the_model_and_stays_live(site):
    site.run("import", site.ratings_file())
    site.run(
        "import", site.file("user,age,job\n" + "".join(f"u{n},{n},job{n % 3}\n" for n in range(120))), "--kind", "users"
    )
    links = site.file("source,target\ni1,i2\ni2,i1\ni3,i3\ni4,linked\n")
    assert "2 added" in site.run("import", links, "--kind", "item-links")
    assert "0 added" in site.run("import", links, "--kind", "item-links")
    site.train("--model", "gcmc")
    api = site.client()
    assert predict(api, "u1", "linked")["item_known"]

    def changes_the_prediction(change):
        before = predict(api, "u1", "i2")["rating"]
        change()
        return predict(api, "u1", "i2")["rating"] != before

    assert changes_the_prediction(lambda: ok(api.put("/users/u1", json={"features": {"age": 99, "job": "job2"}})))
    assert changes_the_prediction(lambda: site.run("import", site.file("i2,i4\n"), "--kind", "item-links"))
    assert predict(api, "u1", "i2") == about(predict(site.client(cache_ttl="0"), "u1", "i2"))


def test_a_catalogue_file_types_its_columns_and_changes_only_them(site):
    api = site.client()
    ok(api.put("/items/1", json={"title": "Old", "features": {"kept": 1, "price": 9}}))
    text = (
        "Our films\nmovieId;Title;Genres;price;code;tags\n"
        '1;"One; two";Drama|War;;007;a|b\n2;;(no genres listed);2,5;12;c\n'
    )
    assert "1 added, 1 updated" in site.run("import", site.file(text), "--kind", "items")
    assert [list(ok(api.get(f"/items/{id}")).values()) for id in (1, 2)] == [
        ["1", "One; two", ["Drama", "War"], {"kept": 1, "price": 9, "code": "007", "tags": ["a", "b"]}, False],
        ["2", None, [], {"price": 2.5, "code": "12", "tags": ["c"]}, False],
    ]
    assert "0 added, 0 updated" in site.run("import", site.file(text), "--kind", "items")
    assert "line 3, item" in site.refused("import", site.file("item,title\n3,Fine\n,Nameless\n"), "--kind", "items")
    assert "--columns" in site.refused("import", site.file("3,Fine\n"), "--kind", "items")
    assert detail(api.get("/items/3"), 404)


@pytest.mark.parametrize("price", ["1234.5", "1,234.5", "1.234,5", "1\xa0234,5"])
def test_a_feature_with_marked_thousands_is_a_number(local, price):
    local.run("import", local.file(f"item;price\n1;{price}\n2;#DIV/0!\n"), "--kind", "items")
    assert ok(local.client().get("/items/1"))["features"] == {"price": 1234.5}
    assert "line 3, row" in local.refused("import", local.file("item,title\n1,a\nSource: us\n"), "--kind", "items")


def test_no_row_is_mistaken_for_a_header_or_a_title(local):
    headless = local.file("1,Toy Story,x\n2,Game,y\n3,Heat,z\n", "headless.csv")
    assert "looks like data" in local.refused("import", headless, "--kind", "items")
    for path in (headless, local.file("code,label,tags\n" + headless.read_text())):
        assert "Read 3 items" in local.run("import", path, "--kind", "items", "--columns", "item,title,categories")
    assert "line 1 looks like data" in local.refused(
        "import", local.file("a,b\nsource,target\nc,d\n"), "--kind", "user-links"
    )


@pytest.mark.parametrize(
    ("text", "options", "outcome"),
    [
        ("login,age\nann,31\nbob,40\n", ["users", "--columns", "user,age"], "Read 2 users"),
        ("login,years\nann,31\nbob,40\n", ["users", "--columns", "user,age"], "--header or --no-header"),
        ("login,years\nann,31\nbob,40\n", ["users", "--columns", "user,age", "--header"], "Read 2 users"),
        ("cy,unknown\nann,31\nbob,40\n", ["users", "--columns", "user,age", "--no-header"], "Read 3 users"),
        ("follower,followee\nann,bob\n", ["user-links"], "looks like a header"),
        ("follower,followee\nann,bob\n", ["user-links", "--header"], "Read 1 user links"),
        ("user1,user2\nuser2,user3\n", ["user-links"], "Read 2 user links"),
        ("Movie\nitem,title\n1,Heat\n", ["items"], "Read 1 items"),
        ("sku,title,artist_id\nA,x,9\n", ["items"], "'sku' or 'artist_id'"),
        ("item;price\n1;1.299\n2;12,50\n", ["items"], "could mark thousands"),
        ("item,categories\n1,\"['a', {[]:1}, 'b']\"\n", ["items"], "Read 1 items"),
    ],
)
def test_doubt_is_named_and_an_option_settles_it(local, text, options, outcome):
    assert outcome in local.attempt("import", local.file(text), "--kind", *options).output


def test_a_change_from_one_to_true_is_stored(local):
    api = local.client()
    for value in (1, True, 1):
        ok(api.put("/users/ada", json={"features": {"x": value}}))
        assert ok(api.get("/users/ada"))["features"]["x"] is value
    assert "1 updated" in local.run("import", local.file("user,x\nada,true\n"), "--kind", "users")


def test_the_movielens_100k_layouts_are_known_by_name(local):
    flags = "|".join("0" + "10001" + "0" * 13)
    item = f'5|Café, "Le" (1999)|01-Jan-1999||http://example.com/5|{flags}\n'.encode("latin-1")
    local.run("import", local.file(item, "u.item"), "--kind", "items")
    local.run("import", local.file("5|40|F|pilot|01234\n", "u.user"), "--kind", "users")
    api = local.client()
    assert list(ok(api.get("/items/5")).values()) == [
        "5",
        'Café, "Le" (1999)',
        ["Action", "Comedy"],
        {"year": 1999},
        False,
    ]
    assert ok(api.get("/users/5"))["features"] == {"age": 40, "gender": "F", "occupation": "pilot"}


def test_search_gives_an_exact_id_and_then_the_most_rated_that_hold_every_word(local):
    api = local.client()
    ok(api.post("/items", json=[{"item": f"f{n}", "title": f"Film {n}"} for n in range(2500)]))
    ok(
        api.post(
            "/ratings", json=[{"user": f"u{u}", "item": f"f{n}", "rating": 3} for n in (24, 2400) for u in range(n)]
        )
    )
    api.delete("/items/f240")

    def found(text, kind="item"):
        return [
            each["id"]
            for each in ok(api.get("/admin/search", params={"text": text, "kind": kind}, headers=ADMIN))["found"]
        ]

    assert found("24 FILM") == ["f2400", "f24", "f124", "f224", *(f"f{n}" for n in range(241, 249))]
    assert found("f24")[:3] == ["f24", "f2400", "f241"]
    assert found("film 2499") == ["f2499"]
    assert found("f240") == [f"f{n}" for n in range(2400, 2410)]
    assert found("nothing") == []
    assert found("u239", "user") == ["u239", *(f"u{n}" for n in range(2390, 2400))]
