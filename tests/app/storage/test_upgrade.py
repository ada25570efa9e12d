"""`released/` holds SQLite dumps of each released schema, named after it, with the answers that their release gave."""

import gzip
import json
import sqlite3
import time
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import MetaData, create_engine, delete, insert, select

from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.schema import VERSION_TABLE
from tests.app.conftest import ADMIN, holds, listed, ok, rate, stored

RELEASED = Path(__file__).with_name("released")
LATEST = ScriptDirectory(str(files("tastegraph.migrations"))).get_current_head()


def restore(site, name):
    """The dump's rows, in that schema on the site's own kind of database."""
    path = site.folder / "released.db"
    with closing(sqlite3.connect(path)) as dump:
        dump.executescript(gzip.decompress((RELEASED / f"{name}.sql.gz").read_bytes()).decode())
    with create_engine(f"sqlite:///{path}").connect() as source, Database(Settings(**site.settings)).write() as target:
        config = Config(attributes={"connection": target, "version_table": VERSION_TABLE})
        config.set_main_option("script_location", str(files("tastegraph.migrations")))
        command.upgrade(config, name[:4])
        (old := MetaData()).reflect(source)
        for table in old.sorted_tables:
            target.execute(delete(table))
            if rows := source.execute(select(table)).mappings().all():
                target.execute(insert(table), rows)


@pytest.mark.parametrize("name", [path.stem for path in RELEASED.glob("*.json")])
def test_a_released_database_and_its_model_give_the_same_answers_after_an_upgrade(site, name):
    restore(site, name)
    if not name.startswith(LATEST):
        assert "tastegraph migrate" in site.refused("models", "list")
    api = site.client()
    for url, then in json.loads((RELEASED / f"{name}.json").read_text()).items():
        assert holds(ok(api.get(url)), then), url
    assert ok(api.get("/admin/jobs/1", headers=ADMIN))["status"] == "queued"
    first = listed(api, "ada")[0]
    ok(api.patch(f"/items/{first}", json={"hidden": True}))
    assert first not in listed(api, "ada")


def change_released(site, *statements):
    restore(site, "0002")
    with Database(Settings(**site.settings)).write() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def test_times_that_a_release_stored_from_a_clock_that_ran_ahead_block_nothing(site):
    ahead = int((time.time() + 3 * 86_400) * 1e6)
    change_released(site, f"UPDATE tastegraph_ratings SET timestamp = {ahead}")
    api = site.client()
    user, item, rating, _ = stored(api, user="ada")[0]
    site.run("export", "all.csv")
    site.run("import", "all.csv", "--dry-run")
    assert rate(api, user, item, 3 if rating != 3 else 4, timestamp=time.time())["changed"] == 1


@pytest.mark.parametrize(("scale", "after"), [((3, 5), "1:5"), ((0, 10), "0:10")])
def test_a_released_scale_that_a_trial_file_set_is_inferred_again_and_a_declared_one_stays(site, scale, after):
    change_released(
        site,
        "DELETE FROM tastegraph_ratings WHERE rating < 3 OR user_key > 4",
        "UPDATE tastegraph_state SET scale_low = {}, scale_high = {}".format(*scale),
    )
    site.run("migrate")
    assert f"Scale: {after}." in site.run("import", site.file("ada,new,1\n"))
