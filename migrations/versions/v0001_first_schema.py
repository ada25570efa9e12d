"""The first schema."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    id_type = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    state = op.create_table(
        "tastegraph_state",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("identity", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("token", sa.BigInteger, nullable=False),
        sa.Column("scale_low", sa.Double),
        sa.Column("scale_high", sa.Double),
        sa.Column("user_keys", sa.Integer, nullable=False),
        sa.Column("item_keys", sa.Integer, nullable=False),
        sa.Column("active_version", sa.Integer),
    )
    changes = op.create_table(
        "tastegraph_changes",
        sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("token", sa.BigInteger, nullable=False),
        sa.Column("ratings", sa.JSON, nullable=False),
        sa.Column("users", sa.JSON, nullable=False),
        sa.Column("items", sa.JSON, nullable=False),
        sa.Column("reload", sa.Boolean, nullable=False),
    )
    op.create_table(
        "tastegraph_users",
        sa.Column("key", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("id", id_type, nullable=False, unique=True),
        sa.Column("features", sa.JSON),
    )
    op.create_table(
        "tastegraph_items",
        sa.Column("key", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("id", id_type, nullable=False, unique=True),
        sa.Column("title", sa.Text),
        sa.Column("categories", sa.JSON),
        sa.Column("features", sa.JSON),
    )
    for kind in ("user", "item"):
        op.create_table(
            f"tastegraph_{kind}_links",
            sa.Column("source", sa.Integer, primary_key=True),
            sa.Column("target", sa.Integer, primary_key=True),
            sqlite_with_rowid=False,
        )
    op.create_table(
        "tastegraph_ratings",
        sa.Column("user_key", sa.Integer, primary_key=True),
        sa.Column("item_key", sa.Integer, primary_key=True),
        sa.Column("rating", sa.Double, nullable=False),
        sa.Column("timestamp", sa.BigInteger, nullable=False),
        sa.Column("stamped", sa.Boolean, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("tastegraph_ratings_by_item", "tastegraph_ratings", ["item_key", "timestamp", "user_key"])
    op.create_table(
        "tastegraph_versions",
        sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("origin_token", sa.BigInteger),
        sa.Column("members", sa.JSON, nullable=False),
        sa.Column("metrics", sa.JSON, nullable=False),
    )
    op.create_table(
        "tastegraph_checkpoint_chunks",
        sa.Column(
            "version",
            sa.Integer,
            sa.ForeignKey("tastegraph_versions.version", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "tastegraph_jobs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("budget_seconds", sa.Double),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("leased_until", sa.BigInteger),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("version", sa.Integer),
        sa.Column("activated", sa.Boolean, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("error", sa.Text),
    )
    first = {"revision": 0, "token": secrets.randbits(63)}
    op.bulk_insert(state, [{"id": 1, "identity": secrets.token_hex(8), "user_keys": 0, "item_keys": 0, **first}])
    op.bulk_insert(changes, [{"ratings": [], "users": [], "items": [], "reload": False, **first}])
