"""Opening the database: creating or upgrading the schema, and applying the scale setting."""

from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from tastegraph.app.errors import Unavailable, naming
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.scale import set_scale

VERSION_TABLE = "tastegraph_alembic_version"
_ADVISORY_LOCK = int.from_bytes(b"tastegra")


def open_database(settings: Settings, *, upgrade: bool = False, store_scale: bool = True) -> Database:
    """A missing schema is always created. An older one is upgraded only if asked."""
    database = Database(settings)
    config = Config()
    config.set_main_option("script_location", str(files("tastegraph.migrations")).replace("%", "%%"))
    scripts = ScriptDirectory.from_config(config)
    with database.read() as connection:
        current = _schema_version(connection)
    if current != scripts.get_current_head():
        if current and current not in {script.revision for script in scripts.walk_revisions()}:
            raise Unavailable("The database was written by a newer Tastegraph. Upgrade this installation.")
        if current and not upgrade:
            raise Unavailable("The database has an older schema. Run `tastegraph migrate` first.")
        with database.write() as connection:
            if not database.is_sqlite:
                connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            config.attributes.update(connection=connection, version_table=VERSION_TABLE)
            command.upgrade(config, "head")
    if store_scale:
        store_scale_setting(database)
    return database


def store_scale_setting(database: Database) -> None:
    if database.scale_setting:
        with naming("TASTEGRAPH_SCALE"):
            set_scale(database, database.scale_setting)


def _schema_version(connection: Connection) -> str | None:
    return MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE}).get_current_revision()
