import subprocess
import sys

from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect

from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.schema import VERSION_TABLE
from tastegraph.app.storage.tables import metadata


def database_of(site):
    return Database(Settings(**site.settings))


def test_several_commands_create_one_schema_that_matches_the_tables_and_touches_no_other(site):
    database = database_of(site)
    with database.write() as connection:
        connection.exec_driver_sql("CREATE TABLE ratings (theirs INTEGER)")
    processes = [site.spawn("migrate") for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4, (site.folder / "log").read_text()
    with database.read() as connection:
        assert {name for name in inspect(connection).get_table_names() if not name.startswith("tastegraph_")} == {
            "ratings"
        }
        options = {"version_table": VERSION_TABLE, "include_name": lambda *named: named[:2] != ("ratings", "table")}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []


def test_a_newer_schema_is_left_alone(site):
    site.run("migrate")
    with database_of(site).write() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    assert "newer Tastegraph" in site.refused("migrate")


def modules_after(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_help_does_not_import_torch():
    assert not modules_after("from tastegraph.app.cli import cli; cli(['train', '--help'])") & {"torch", "numba"}


def test_the_models_import_no_part_of_the_service():
    modules = modules_after("import tastegraph.models.training.pipeline, tastegraph.models.checkpoint")
    assert not modules & {"tastegraph.app", "fastapi", "pydantic", "sqlalchemy"}
