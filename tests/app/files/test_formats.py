"""Files that are not plain delimited text, archives, and MovieLens folders."""

import gzip
import io
import json
import subprocess
import zipfile
from datetime import UTC, date, datetime

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from tests.app.conftest import ADMIN, COMMAND, detail, ok, stored
from tests.app.files.test_import import CLEAN, HEADER, ROWS


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def as_parquet(**columns):
    parquet.write_table(pyarrow.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


SHEET = [
    [],
    [None, "Our ratings"],
    [None, "User ID", "Product", "Stars", "Date"],
    [None, "007", " a", 4.5, datetime(2020, 4, 3)],
    [None, "007", "b", 1, date(2020, 4, 13)],
    [None, "007", "c"],
]
FORMATS = {
    "gzip": gzip.compress((HEADER + ROWS).encode()),
    "zip": zipped({"export/any.txt": ROWS, "__MACOSX/._any.txt": "junk", "README.md": "Hello"}),
    "xlsx": workbook(ratings=SHEET),
    "zipped xlsx": zipped({"book.xlsx": workbook(ratings=SHEET)}),
    "JSON Lines": json_lines(
        {"userId": "007", "item": "c", "score": None, "tags": {"a": [1]}},
        {"score": 4.5, "userId": "007", "item": "a", "ts": 1585872000},
        {"userId": "007", "item": "b", "score": "1", "ts": "2020-04-13"},
    ),
    "Parquet": as_parquet(
        rating=pyarrow.array([4.5, 1, float("nan")], pyarrow.float32()),
        user=pyarrow.array(["007"] * 3).dictionary_encode(),
        item=["a", "b", "c"],
        timestamp=pyarrow.array(
            [datetime(2020, 4, day, tzinfo=UTC) for day in (3, 13, 1)], pyarrow.timestamp("ns", "Asia/Tokyo")
        ),
    ),
}


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_clean_result_whatever_the_file_is_called(local, format):
    local.run("import", local.file(FORMATS[format], "data"))
    assert stored(local.client(), user="007") == CLEAN


def test_standard_input_and_http_take_them_too(site):
    subprocess.run([COMMAND, "import", "-"], input=FORMATS["gzip"], env=site.environment(), cwd=site.folder, check=True)
    api = site.client()
    assert stored(api, user="007") == CLEAN

    def upload(content, query=""):
        return api.post(f"/admin/import?{query}", content=content, headers=ADMIN)

    summary = ok(upload(FORMATS["Parquet"], "format=parquet"))
    assert [summary[count] for count in ("rows", "added", "unchanged", "skipped")] == [3, 0, 2, 1]
    assert ok(upload("x;ada;2\nx;bob;bad", "columns=item,user,rating&skip-bad-rows=true&dry_run=true"))["added"] == 1
    assert "line 2, rating: 'bad'" in detail(upload("ada,x,2\nbob,x,bad"))
    assert detail(upload("ada,x,2", "dryrun=true")).startswith("dryrun")
    assert stored(api, item="x") == []


def test_numbers_in_typed_files_are_the_ids_and_ratings_that_were_meant(local):
    ratings = pyarrow.array([4.1, 1], pyarrow.float32())
    local.run("import", local.file(as_parquet(user=[196.0, 12345678901.0], item=[2**60, 1], rating=ratings)))
    local.run("import", local.file(workbook(one=[["user", "item", "rating"], [196, 12345678901, 2]])))
    assert {row[1:3] for row in stored(local.client(), user=196)} == {(str(2**60), 4.1), ("12345678901", 2)}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (workbook(one=SHEET, two=SHEET), "--sheet"),
        (workbook(one=[*SHEET, [None, "007", "d", "good"]]), "line 7, rating: 'good'"),
        (FORMATS["xlsx"][:-40], "not a whole"),
        (FORMATS["Parquet"][:-9], "Parquet"),
        (as_parquet(a=[1], b=[2], c=[3]), "--columns"),
        (FORMATS["JSON Lines"] + '{"userId": \n', "line 4, row"),
        ('{"a": ' + "[" * 5000 + "\n", "line 1, row"),
        (json.dumps([{"user": 1, "item": 1, "rating": 1}], indent=1), "one object a line"),
        (zipped({"a.csv": ROWS, "b.csv": ROWS}), "one by one"),
        (zipped({"big.csv": bytes(300 * 2**20)}), "unpacks to over"),
        (gzip.compress(bytes(2**20)) * 300, "unpacks to over"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(local, content, cause):
    assert cause in local.refused("import", local.file(content))


ITEM = {"item": "1", "title": "Café", "categories": ["Action", "Film Noir"], "hidden": True}
CATALOGUES = {
    "psql": 'id,title,categories,hidden,sale,tags,note\n1,Café,"{Action,""Film Noir""}",t,t,{x},\n2,,{},f,f,{},\n',
    "psql text": "id\ttitle\tcategories\thidden\tsale\ttags\n"
    '1\tCafé\t{Action,"Film Noir"}\tt\tt\t{x,NULL}\n2\t\\N\t\\N\tf\tf\t\\N\n',
    "pandas": ",item,title,categories,hidden,sale,tags\n0,1,Café,\"['Action', 'Film Noir']\",True,True,['x']\n",
    "JSON Lines": json_lines(ITEM | {"sale": True, "features": {"tags": ["x"]}}),
    "Parquet": as_parquet(**{name: [value] for name, value in (ITEM | {"sale": True, "tags": ["x"]}).items()}),
    "xlsx": workbook(
        one=[["SKU", "Name", "Genres", "Hidden", "sale", "tags"], [1, "Café", "Action | Film Noir", "yes", True, "x|"]]
    ),
}


@pytest.mark.parametrize("format", CATALOGUES)
def test_a_catalogue_reads_alike_in_every_format(local, format):
    local.run("import", local.file(CATALOGUES[format]), "--kind", "items")
    assert ok(local.client().get("/items/1")) == ITEM | {"features": {"sale": True, "tags": ["x"]}}


MOVIELENS = {
    "100k": {
        "u.data": "1\t1\t5\t881250949\n2\t1\t1\t881250949\n",
        "u1.base": "1\t1\t5\t881250949\n",
        "u.item": ("1|Café (1999)|01-Jan-1999||url|0|1" + "|0" * 17).encode("latin-1"),
        "u.user": "1|24|M|technician|85711\n",
    },
    "1m": {
        "ratings.dat": "1::1::5::978300760\n2::1::1::978300760\n",
        "movies.dat": "1::Café (1999)::Action\n".encode("latin-1"),
        "users.dat": "1::M::24::10::48067\n",
    },
    "latest": {
        "ratings.csv": "userId,movieId,rating,timestamp\n1,1,5.0,964982703\n2,1,0.5,964982703\n",
        "movies.csv": "movieId,title,genres\n1,Café (1999),Action\n".encode(),
        "tags.csv": "userId,movieId,tag,timestamp\n",
    },
}


@pytest.mark.parametrize("name", MOVIELENS)
@pytest.mark.parametrize("packed", [False, True])
def test_movielens_imports_whole_as_it_is_shipped(local, name, packed):
    (local.folder / "ml").mkdir()
    for file, content in MOVIELENS[name].items():
        local.file(content, f"ml/{file}")
    path = local.file(zipped({f"ml/{file}": each for file, each in MOVIELENS[name].items()})) if packed else "ml"
    local.run("import", path)
    api = local.client()
    item = ok(api.get("/items/1"))
    assert (item["title"], item["categories"], len(stored(api, item=1))) == ("Café (1999)", ["Action"], 2)
    assert ok(api.get("/users/1"))["features"].get("age") == (None if name == "latest" else 24)


def test_one_bad_file_in_a_folder_stores_none_of_it(site):
    path = site.file(zipped(MOVIELENS["latest"] | {"movies.csv": "movieId,title\n,Nameless\n"}))
    assert "movies.csv: line 2" in site.refused("import", path)
    assert stored(site.client(), user=1) == []
