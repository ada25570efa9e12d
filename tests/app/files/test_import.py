import gzip
import subprocess
import sys

import pytest

from tests.app.conftest import predict, rate, stored

CLEAN = [("007", "b", 1.0, "2020-04-13T00:00:00Z"), ("007", "a", 4.5, "2020-04-03T00:00:00Z")]
HEADER = "user,item,rating,timestamp\n"
ROWS = "007,a,4.5,2020-04-03\n007,b,1,2020-04-13\n"

SPELLINGS = {
    "header": HEADER + ROWS,
    "no header": ROWS,
    "tabs": ROWS.replace(",", "\t"),
    "double colons": ROWS.replace(",", "::"),
    "pipes": (HEADER + ROWS).replace(",", "|"),
    "aligned with spaces": ROWS.replace(",", "   "),
    "semicolons and decimal commas": (HEADER + ROWS).replace(",", ";").replace("4.5", "4,5"),
    "byte-order mark and CRLF": "\ufeff" + (HEADER + ROWS).replace("\n", "\r\n"),
    "CR": ROWS.replace("\n", "\r"),
    "blank rows and padding": "\n" + HEADER + ",,,\n" + ROWS.replace(",", " , ") + "\n\n",
    "title above": "Ratings export, shop 2, April\n\n" + HEADER + ROWS,
    "title above no header": "Ratings of our shop\n" + ROWS,
    "joined files": HEADER + ROWS + HEADER + ROWS,
    "other names": 'Stars,Note,Book ID,Date,USER_ID\n4.5,"fine,\nreally",a,2020-04-03,007\n1,,b,2020-04-13,007',
    "reviews of several lines": "user,item,rating,review_time,text\n"
    + ROWS.replace("\n", ',"so it goes\non and on\nand on"\n'),
    "tabs and stray quotes": (HEADER.replace("\n", ",note\n") + ROWS.replace("3\n", '3,"12\n', 1)[:-1] + ',7"').replace(
        ",", "\t"
    ),
    "epoch": "007,a,4.5,1585872000\n007,b,1,1586736000000",
    "basic ISO": "007,a,4.5,20200403\n007,b,1,20200413",
    "day first": "007,a,4.5,03/04/2020\n007,b,1,13/04/2020",
    "month first": "007,a,4.5,4/3/20 12:00 AM\n007,b,1,4/13/20 12:00 AM",
    "month names": '007,a,4.5,3 April 2020\n007,b,1,"Apr 13, 2020"',
    "JavaScript": "007,a,4.5,Fri Apr 03 2020 02:00:00 GMT+0200\n007,b,1,12 Apr 2020 19:00 UTC-5",
    "spaces in dates": "007,a,4.5,3. 4. 2020\n007,b,1,13 04 2020",
    "a late quote between tabs": ROWS.replace(",", "\t") * 300 + 'x\t"Weird Al" live\t3\n',
    "psql": "007,a,4.5,2020-04-03 02:00:00+02\n007,b,1,2020-04-13 00:00:00.0+00",
}

REFUSALS = {
    "": "no ratings",
    HEADER: "no ratings",
    ROWS + "007,c,good\n": "line 3, rating: 'good'",
    ROWS + "007,c,nan\n": "line 3, rating",
    ROWS + "007,c,1e999\n": "line 3, rating",
    ROWS + "007,c\n": "line 3, row",
    ROWS + ",c,3\n": "line 3, user",
    ROWS + "007,c\x00,3\n": "line 3, item",
    ROWS + "007,c,3,soon\n": "line 3, timestamp: 'soon'",
    ROWS + "007,c,3,April 2020\n": "line 3, timestamp",
    ROWS + "007,c,3,2999-01-01\n": "in the future",
    ROWS + '007,"c,3\n007,d,3\n': "line 3: its quotes",
    "007,c\n" + ROWS: "line 1, row",
    "007,c,good\n" + ROWS: "line 1, rating",
    "user,item,rating\n007,a,4,5\n": "line 2, row: it has 4 cells",
    "ann,a,4\n" + HEADER + ROWS: "line 1 looks like data",
    "007,1,4,5\n007,2,3\n": "decimals",
    "007,a,4,43934.5\n": "spreadsheet",
    "007,a,4,2020\n": "a year",
    "007,a,4,202001151030\n": "no separators",
    "4,196,242\n5,186,302\n": "first column",
    "user,song,artist_id,rating\n007,a,9,4\n": "'song' or 'artist_id'",
    "007,a,4,24-03-15\n": "the year",
    "007,a,4,03/04/2020\n": "--date-order",
    "007,a,4,13/04/2020\n007,b,4,04/13/2020\n": "line 2, timestamp",
    "who,what,how\n007,a,4\n": "--columns",
    "user,movie_id,book_id,rating\n007,a,b,4\n": "'movie_id' or 'book_id'",
    "007,1,1585872000,4\n007,2,1585872001,5\n": "--columns",
    "007,4.5,12\n007,3,15\n": "--columns",
    "0,007,a,4,1585872000\n": "5 columns",
    "user,item,rating\n007,1.0,4.0\n007,2.0,3.5\n": "every item id is written like '1.0'",
    "007,é,4\n".encode("latin-1"): "--encoding",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_gives_the_clean_result(local, spelling):
    local.run("import", local.file(SPELLINGS[spelling]))
    assert stored(local.client(), user="007") == CLEAN


def test_gzip_and_the_options_that_settle_doubt(local):
    text = "x;who;what;how;when\n0;007;a;4,5;03/04/2020\n1;007;b;1;2020-04-13\n"
    path = local.file(gzip.compress(text.encode("utf-16")), "r.csv.gz")
    local.run("import", path, "--columns=-,user,item,rating,timestamp", "--encoding", "utf-16", "--date-order", "dmy")
    assert stored(local.client(), user="007") == CLEAN
    assert "gzip" in local.refused("import", local.file(gzip.compress(ROWS.encode())[:-9], "cut.gz"))
    assert "no such file" in local.refused("import", "absent.csv")


def test_ids_with_a_point_stay_as_written_where_they_cannot_be_floats_or_are_confirmed(local):
    for text, *options in (
        ["a,1.0,4.0\na,1,3.0\n"],
        ["b,1.0,4\nb,2.0,3\n"],
        ["c,1.0,4.0\n", "--columns=user,item,rating"],
    ):
        local.run("import", local.file("user,item,rating\n" + text), *options)
    assert sorted(row[0] for row in stored(local.client(), item="1.0")) == ["a", "b", "c"]


def test_a_bad_file_is_refused_with_its_cause_and_stores_nothing(site):
    for content, cause in REFUSALS.items():
        assert cause in site.refused("import", site.file(content)), content
    api = site.client()
    assert stored(api, user="007") == []
    assert api.get("/users/007").status_code == 404


def test_the_latest_row_wins_undated_loses_and_a_second_import_changes_nothing(site):
    api = site.client()
    rate(api, "u", "live", 5)
    rate(api, "u", "older", 5, timestamp=10)
    path = site.file(
        "u,live,1\nu,older,2,20\nu,twice,3,30\nu,twice,4,25\nu,tie,1,5\nu,tie,2,5\nu,undated,1\nu,undated,3\n"
    )
    assert "8 ratings: 3 added, 1 updated, 0 unchanged, 1 older, 0 deleted, 3 repeated" in site.run("import", path)
    assert [row[1:3] for row in stored(api, user="u")] == [
        ("live", 5),
        ("twice", 3),
        ("older", 2),
        ("tie", 2),
        ("undated", 3),
    ]
    assert stored(api, item="undated")[0][3] is None
    assert "0 added, 0 updated" in site.run("import", path)


MIXED = HEADER + "a,x,1,10\na,y,2,10\na,z,3,10\na,z,4,5\na,w,,10\na,v,\\N,10\n"


def test_a_dry_run_shows_the_summary_and_stores_nothing(site):
    dry = site.run("import", site.file(MIXED), "--dry-run", scale="0:10")
    assert "3 added" in dry
    assert "Scale: 0:10" in dry
    api = site.client()
    assert api.get("/users/a").status_code == 404
    assert api.post("/ratings", json={"user": "a", "item": "x", "rating": 9}).status_code == 422
    rate(api, "a", "x", 1, timestamp=10)
    rate(api, "a", "y", 1, timestamp=9)
    for options in (["--dry-run"], []):
        summary = site.run("import", site.file(MIXED), *options)
        assert "Read 6 ratings: 1 added, 1 updated, 1 unchanged, 0 older, 0 deleted, 1 repeated, 2 skipped" in summary


def test_bad_rows_can_be_skipped_but_doubt_cannot(local):
    path = local.file(ROWS + "007,c,good\n007,d,9\n,e,3\n007,f,3,soon\n1.2E+11,g,3\n")
    assert "--skip-bad-rows" in local.refused("import", path)
    summary = local.run("import", path, "--skip-bad-rows", scale="1:5")
    assert "2 added" in summary
    assert "5 skipped" in summary
    assert "line 4, rating: 9 is outside the scale" in summary
    assert stored(local.client(), user="007") == CLEAN
    assert "--date-order" in local.refused("import", local.file("a,b,1,03/04/2020\na,c,1"), "--skip-bad-rows")
    assert "every row is bad" in local.refused("import", local.file("a,b,7\n"), "--skip-bad-rows")


def test_an_import_that_is_killed_while_it_merges_stores_nothing(site):
    site.run("import", site.file("a,b,1\na,c,5\n"))
    path = site.file("".join(f"u{n // 100},i{n % 100},3\n" for n in range(60_000)))
    # It dies once the ratings are written, just before the commit.
    script = (
        "import os; from tastegraph.app.cli import main;"
        "from tastegraph.app.storage.staged_ratings import StagedRatings as S;"
        "merge = S.merge; S.merge = lambda *given: (merge(*given), os.kill(os.getpid(), 9)); main()"
    )
    assert subprocess.run([sys.executable, "-c", script, "import", path], env=site.environment()).returncode == -9
    api = site.client()
    assert (stored(api, item="i1"), api.get("/users/u1").status_code) == ([], 404)
    assert "60,000 added" in site.run("import", path)
    assert predict(api, "u599", "i99")["user_known"]
