"""The schema. A change here needs a migration; a test holds the two equal."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)

metadata = MetaData()

Id = Text().with_variant(Text(collation="C"), "postgresql")
"""Ids are only ever compared for equality, which is fastest byte by byte."""

state = Table(
    "tastegraph_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("identity", Text, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("token", BigInteger, nullable=False),
    Column("scale_low", Double),
    Column("scale_high", Double),
    Column("user_keys", Integer, nullable=False),
    Column("item_keys", Integer, nullable=False),
    Column("active_version", Integer),
    Column("previous_version", Integer),
    Column("ratings_changed", BigInteger, nullable=False, server_default="0"),
    Column("ratings_changed_when_tried", BigInteger, nullable=False, server_default="0"),
    Column("scale_status", Text, nullable=False, server_default="open"),
    Column("secret", Text, nullable=False, server_default=""),
    Column("last_delete_at", BigInteger),
    Column("early_until", BigInteger, nullable=False, server_default="0"),
    Column("revised_at", BigInteger, nullable=False, server_default="0"),
    Column("trusted_until", BigInteger, nullable=False, server_default="0"),
)

changes = Table(
    "tastegraph_changes",
    metadata,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("token", BigInteger, nullable=False),
    Column("ratings", JSON, nullable=False),
    Column("users", JSON, nullable=False),
    Column("items", JSON, nullable=False),
    Column("reload", Boolean, nullable=False),
    Column("timestamp", BigInteger),
    Column("newest_rating_at", BigInteger),
)

users = Table(
    "tastegraph_users",
    metadata,
    Column("key", Integer, primary_key=True, autoincrement=False),
    Column("id", Id, nullable=False, unique=True),
    Column("features", JSON(none_as_null=True)),
)

items = Table(
    "tastegraph_items",
    metadata,
    Column("key", Integer, primary_key=True, autoincrement=False),
    Column("id", Id, nullable=False, unique=True),
    Column("title", Text),
    Column("categories", JSON(none_as_null=True)),
    Column("features", JSON(none_as_null=True)),
    Column("hidden", Boolean, nullable=False, server_default=false()),
)

# Links have no direction, and are stored once, with the lower key as the source.
user_links, item_links = (
    Table(
        f"tastegraph_{kind}_links",
        metadata,
        Column("source", Integer, primary_key=True),
        Column("target", Integer, primary_key=True),
        Index(f"tastegraph_{kind}_links_by_target", "target"),
        sqlite_with_rowid=False,
    )
    for kind in ("user", "item")
)

# No foreign keys: every writer holds the revision lock, and checking them would dominate an import.
ratings = Table(
    "tastegraph_ratings",
    metadata,
    Column("user_key", Integer, primary_key=True),
    Column("item_key", Integer, primary_key=True),
    Column("rating", Double, nullable=False),
    Column("timestamp", BigInteger, nullable=False),
    # Whether the sender gave no time, and when such a rating last came again with the same value.
    Column("stamped", Boolean, nullable=False),
    Column("repeated_at", BigInteger),
    Index("tastegraph_ratings_by_item", "item_key", "timestamp", "user_key"),
    sqlite_with_rowid=False,
)

tombstones = Table(
    "tastegraph_tombstones",
    metadata,
    Column("digest", BigInteger, primary_key=True, autoincrement=False),
    Column("timestamp", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

early_ratings = Table(
    "tastegraph_early_ratings",
    metadata,
    Column("digest", BigInteger, primary_key=True),
    Column("dated", BigInteger, primary_key=True),
    Column("arrived", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

versions = Table(
    "tastegraph_versions",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("created_at", BigInteger, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("origin_token", BigInteger),
    Column("members", JSON, nullable=False),
    Column("metrics", JSON, nullable=False),
    Column("pruned", Boolean, nullable=False, server_default=false()),
)

chunks = Table(
    "tastegraph_checkpoint_chunks",
    metadata,
    Column("version", ForeignKey(versions.c.version, ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

jobs = Table(
    "tastegraph_jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("status", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("budget_seconds", Double),
    Column("created_at", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("leased_until", BigInteger),
    Column("progress", Double, nullable=False),
    Column("version", Integer),
    Column("activated", Boolean, nullable=False),
    Column("reason", Text),
    Column("error", Text),
    Column("curves", JSON(none_as_null=True)),
)
