import pytest

from tests.app.conftest import ADMIN, detail, ok, predict, rate, stored


def ratings(values, count, user="u"):
    return "".join(f"{user}{n},i{n % 7},{values[n % len(values)]}\n" for n in range(count))


def scale_of(api):
    return tuple(ok(api.get("/admin/scale", headers=ADMIN)).values())


@pytest.mark.parametrize("count", [30, 300])
def test_importing_an_export_changes_neither_the_scale_nor_an_answer(site, count):
    api = site.client()
    ok(api.post("/ratings", json=[{"user": n, "item": n % 7, "rating": 3 + n % 3} for n in range(count)]))
    before = predict(api, "1", "2")
    site.run("export", "all.csv")
    summary = site.run("import", "all.csv")
    assert f"{count} unchanged" in summary
    assert "Scale: 1:5" in summary
    assert predict(api, "1", "2") == before
    assert rate(api, "ada", "book", 1)["changed"] == 1


@pytest.mark.parametrize(
    ("values", "count", "scale"),
    [
        ([2, 3, 4], 199, "1:5"),
        ([2, 3, 4], 200, "1:4"),
        ([3, 4, 5], 200, "1:5"),
        ([0.5, 3, 4], 3, "0.5:4"),
        ([7, 8, 9], 3, "1:9"),
        ([-2, 0, 2], 3, "-2:2"),
    ],
)
def test_the_top_is_the_highest_value_and_the_bottom_is_one_at_most(local, values, count, scale):
    for _ in range(2):
        assert f"Scale: {scale}." in local.run("import", local.file(ratings(values, count)))


def test_a_trial_file_does_not_lock_out_the_real_one_which_then_fixes_the_scale(site):
    site.run("import", site.file(ratings([3, 4, 5], 3, "trial")))
    assert "Scale: 1:10" in site.run("import", site.file(ratings(range(1, 11), 300)))
    api = site.client()
    assert scale_of(api) == (1, 10, False)
    wider = site.file(ratings([5, 0], 40, "new"))
    message = site.refused("import", wider)
    assert "line 2, rating: 0 is outside the scale 1:10" in message
    assert "--skip-bad-rows" not in message
    for each in (message, site.refused("import", wider, "--skip-bad-rows")):
        assert "--scale" in each
    assert stored(api, user="new0") == []
    assert "40 added" in site.run("import", wider, "--scale", "0:10")
    assert scale_of(api) == (0, 10, True)


def test_a_fixed_scale_stays_when_its_ratings_go(local):
    local.run("import", local.file(ratings(range(1, 11), 200)))
    local.client().delete("/items/i0")
    assert "Scale: 1:10" in local.run("import", local.file("a,b,3\n"))
    assert "--scale" in local.refused("import", local.file("a,b,11\n"))


def test_ratings_that_came_over_http_fix_the_scale_too(local):
    ok(local.client().post("/ratings", json=[{"user": n, "item": "i", "rating": 4} for n in range(200)]))
    assert "--scale" in local.refused("import", local.file(ratings(range(1, 11), 300)))


def test_a_declared_scale_holds_every_stored_rating_and_no_file_changes_it(site):
    api = site.client()
    assert scale_of(api) == (1, 5, False)
    assert ok(api.put("/admin/scale", json={"low": -2, "high": 10}, headers=ADMIN))["declared"]
    assert "Scale: -2:10" in site.run("import", site.file("a,x,-2\na,y,0\n"))
    assert "outside the scale -2:10" in site.refused("import", site.file("a,z,11\n"))
    assert rate(api, "a", "w", 10)["changed"] == 1
    assert "from -2 to 10" in detail(api.put("/admin/scale", json={"low": 0, "high": 10}, headers=ADMIN))
    assert "from -2 to 10" in site.refused("import", site.file("a,z,3\n"), "--scale", "1:5")
    assert "TASTEGRAPH_SCALE" in site.refused("migrate", scale="0:10")
    site.run("migrate", scale="-5:10")
    assert scale_of(api) == (-5, 10, True)


def test_an_import_declares_the_scale_only_if_it_is_stored(local):
    api = local.client()
    assert "Scale: 0:10" in local.run("import", local.file("a,b,7\n"), "--scale", "0:10", "--dry-run")
    local.refused("import", local.file("a,b,7\na,c,bad\n"), "--scale", "0:10")
    assert scale_of(api) == (1, 5, False)
    assert ok(api.post("/admin/import?scale=0:10", content="a,b,7\n", headers=ADMIN))["scale"] == [0, 10]
    assert scale_of(api) == (0, 10, True)


def test_the_setting_refuses_any_other_scale(local):
    local.settings["scale"] = "0:10"
    api, path = local.client(), local.file("a,b,7\n")
    for message in (
        detail(api.put("/admin/scale", json={"low": 0, "high": 20}, headers=ADMIN)),
        detail(api.post("/admin/import?scale=0:20", content="a,b,7\n", headers=ADMIN)),
        local.refused("import", path, "--scale", "0:20"),
    ):
        assert "TASTEGRAPH_SCALE is 0:10" in message
    ok(api.put("/admin/scale", json={"low": 0, "high": 10}, headers=ADMIN))
    local.run("import", path, "--scale", "0:10")


def test_a_malformed_scale_is_refused(local):
    api = local.client()
    for body in ({"low": 5, "high": 5}, {"low": 1}, {"low": 0, "high": 1e300}, {"low": "1", "high": 5}):
        assert detail(api.put("/admin/scale", json=body, headers=ADMIN))
    for text in ("5", "5:1", "1-5", "1:nan", "1:2:3"):
        assert "MIN:MAX" in local.refused("import", local.file("a,b,3\n"), "--scale", text)
    assert "gives no scale" in local.refused("import", local.file("a,b,0\na,c,0\n"))


@pytest.mark.parametrize("stray", [55, 10, 6, -1, 999])
@pytest.mark.parametrize("in_one_file", [True, False])
def test_a_stray_value_does_not_set_the_scale(local, stray, in_one_file):
    usual = ratings(range(1, 6), 100)
    if not in_one_file:
        local.run("import", local.file(usual))
    path = local.file(usual * in_one_file + f"u,i,{stray}\n")
    message = local.refused("import", path)
    assert f"line {1 + 100 * in_one_file}:" in message
    assert "--scale" in message
    local.run("import", path, "--scale=-1:1000")


def test_a_rare_end_of_a_real_scale_is_not_stray(local):
    assert "Scale: 0:10" in local.run("import", local.file(ratings(range(1, 11), 1000) + "u,i,0\n"))


def test_a_slip_in_a_trial_file_is_named_before_it_fixes_the_scale(site):
    site.run("import", site.file("a,x,4\na,y,5\na,z,55\n"))
    real = site.file(ratings(range(1, 6), 300), "real.csv")
    assert "the stored rating 55" in site.refused("import", real)
    site.run("import", site.file("a,x,4\na,y,5\na,z,5\n"))
    assert "Scale: 1:5." in site.run("import", real)
