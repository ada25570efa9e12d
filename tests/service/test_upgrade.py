"""`released/` holds a SQLite dump made by each released schema, with the answers that its release gave."""

import gzip
import json
import sqlite3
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
from tests.service.conftest import ADMIN, listed, ok

RELEASED = Path(__file__).with_name("released")
LATEST = ScriptDirectory(str(files("tastegraph.migrations"))).get_current_head()


def restore(site, schema):
    """The dump's rows, in that schema on the site's own kind of database."""
    path = site.folder / "released.db"
    with closing(sqlite3.connect(path)) as dump:
        dump.executescript(gzip.decompress((RELEASED / f"{schema}.sql.gz").read_bytes()).decode())
    with create_engine(f"sqlite:///{path}").connect() as source, Database(Settings(**site.settings)).write() as target:
        config = Config(attributes={"connection": target, "version_table": VERSION_TABLE})
        config.set_main_option("script_location", str(files("tastegraph.migrations")))
        command.upgrade(config, schema)
        (old := MetaData()).reflect(source)
        for table in old.sorted_tables:
            target.execute(delete(table))
            if rows := source.execute(select(table)).mappings().all():
                target.execute(insert(table), rows)


def holds(now, then):
    """Later releases may add fields."""
    if isinstance(then, dict):
        return all(holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == pytest.approx(then, abs=1e-4)


@pytest.mark.parametrize("schema", [path.stem for path in RELEASED.glob("*.json")])
def test_a_released_database_and_its_model_give_the_same_answers_after_an_upgrade(site, schema):
    restore(site, schema)
    if schema != LATEST:
        assert "tastegraph migrate" in site.refused("models", "list")
    api = site.client()
    for url, then in json.loads((RELEASED / f"{schema}.json").read_text()).items():
        assert holds(ok(api.get(url)), then), url
    assert ok(api.get("/admin/jobs/1", headers=ADMIN))["status"] == "queued"
    first = listed(api, "ada")[0]
    ok(api.patch(f"/items/{first}", json={"hidden": True}))
    assert first not in listed(api, "ada")
