import csv
import io
import json
import random
from contextlib import ExitStack
from itertools import pairwise
from urllib.parse import quote

import pytest

from tests.app.conftest import ADMIN, Installation, ok, stored

KINDS = ["ratings", "users", "items", "user-links", "item-links"]
AWKWARD = [
    *("=1+1", "+1", "-1", "@SUM(A1)", "'=1", "'", '"', '\'"a"', "'Til", " =1", "a ", "007", "7", "7.0", "1.2E+11"),
    *("NA", "None", "\\N", "nan", "true", "t", "a,b", "a;b;c", "a::b::c", "a|b", "{a,b}", '["a"]', "['a']", '{"a":1}'),
    *("Zoë", "\ufeffa", "a\u2028b", "\xa0", "user", "item", "source", "target", "(no genres listed)", "\\", "1,234"),
]
TEXTS = [*AWKWARD, "two\nlines", "\ttab", "cr\r"]


def fill(site):
    api, rng = site.client(), random.Random(0)

    def features():
        values = [*TEXTS, 1, 2.5, -3, 1e20, True, False, [], ["x"], rng.sample(TEXTS, 2), ""]
        return {name: rng.choice(values) for name in rng.sample(["title", "item", *TEXTS], rng.randrange(4))}

    site.run("import", site.file("undated,7,-1\nundated,007,1\n"))
    ratings = [
        {"user": user, "item": item, "rating": rng.choice([0, -1, 0.1 + 0.2, 1e-7]), "timestamp": rng.random() * 1e9}
        for user in AWKWARD
        for item in rng.sample(AWKWARD, 2)
    ]
    ok(api.post("/ratings", json=ratings))
    ok(api.post("/users", json=[{"user": user, "features": features()} for user in [*AWKWARD, "unrated"]]))
    items = [
        {"item": f"{text!r}" if text not in AWKWARD else text, "title": text, "features": features()}
        | {"categories": [text, *rng.sample(TEXTS, rng.randrange(2))], "hidden": rng.random() < 0.5}
        for text in TEXTS
    ]
    ok(api.post("/items", json=[*items, {"item": "bare"}]))
    links = "".join(json.dumps({"from": one, "to": other}) + "\n" for one, other in pairwise(AWKWARD))
    site.run("import", site.file(links), "--kind", "user-links")
    return [*AWKWARD, "undated", "unrated"], [each["item"] for each in items] + ["bare"]


def everything(api, users, items):
    described = [("users", id) for id in users] + [("items", id) for id in items]
    return [sorted(stored(api, user=user), key=str) for user in users], [
        api.get(f"/{kind}/{quote(id, safe='')}").raise_for_status().text for kind, id in described
    ]


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet", "csv.gz"])
def test_importing_an_export_gives_back_identical_data(site, tmp_path, extension):
    ids = fill(site)
    with ExitStack() as stack:
        other = Installation(tmp_path, stack, scale="-1:1")
        for kind in KINDS:
            site.run("export", tmp_path / f"{kind}.{extension}", "--kind", kind)
            other.run("import", f"{kind}.{extension}", "--kind", kind)
            assert " 0 added, 0 updated" in site.run("import", tmp_path / f"{kind}.{extension}", "--kind", kind)
        assert everything(other.client(), *ids) == everything(site.client(), *ids)
        for kind in KINDS:
            other.run("export", f"again.{extension}", "--kind", kind)
            assert (tmp_path / f"again.{extension}").read_bytes() == (tmp_path / f"{kind}.{extension}").read_bytes()


def test_no_text_in_a_csv_is_a_formula_and_http_gives_the_same_file(local):
    fill(local)
    api = local.client()
    for kind in ("ratings", "items", "user-links"):
        local.run("export", "out.csv", "--kind", kind)
        text = api.get("/admin/export", params={"kind": kind, "format": "csv"}, headers=ADMIN).content.decode()
        assert text.encode() == (local.folder / "out.csv").read_bytes()
        cells = [cell for row in csv.DictReader(io.StringIO(text)) for name, cell in row.items() if name != "rating"]
        assert "'=1+1" in cells
        assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]


def test_an_export_that_cannot_be_written_says_why(local):
    assert ".parquet" in local.refused("export", "out.txt")
    assert "folder that exists" in local.refused("export", "absent/out.csv")
