"""Deletes that are remembered, one clock for all writes, and where the scale came from."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "tastegraph_tombstones",
        sa.Column("digest", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("timestamp", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "tastegraph_early_ratings",
        sa.Column("digest", sa.BigInteger, primary_key=True),
        sa.Column("dated", sa.BigInteger, primary_key=True),
        sa.Column("arrived", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.add_column("tastegraph_ratings", sa.Column("repeated_at", sa.BigInteger))
    for name in ("timestamp", "newest_rating_at"):
        op.add_column("tastegraph_changes", sa.Column(name, sa.BigInteger))
    op.add_column("tastegraph_state", sa.Column("scale_status", sa.Text, nullable=False, server_default="open"))
    op.add_column("tastegraph_state", sa.Column("secret", sa.Text, nullable=False, server_default=""))
    op.add_column("tastegraph_state", sa.Column("last_delete_at", sa.BigInteger))
    for name in ("early_until", "revised_at", "trusted_until"):
        op.add_column("tastegraph_state", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))

    ends = "SELECT min(rating), max(rating), coalesce(max(timestamp), 0) FROM tastegraph_ratings"
    low, high, latest = op.get_bind().execute(sa.text(ends)).one()
    scale = tuple(op.get_bind().execute(sa.text("SELECT scale_low, scale_high FROM tastegraph_state")).one())
    # An import set the scale to exactly the range of the ratings, so any other was declared.
    status = "open" if scale in ((None, None), (low, high)) else "declared"
    op.get_bind().execute(
        sa.text("UPDATE tastegraph_state SET scale_status = :status, secret = :secret, revised_at = :latest"),
        {"status": status, "secret": secrets.token_hex(32), "latest": latest},
    )
