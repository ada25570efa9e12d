"""Hidden items, links found by either end, and what retraining by itself must remember."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("tastegraph_items", sa.Column("hidden", sa.Boolean, nullable=False, server_default=sa.false()))
    for kind in ("user", "item"):
        op.create_index(f"tastegraph_{kind}_links_by_target", f"tastegraph_{kind}_links", ["target"])
    op.add_column("tastegraph_state", sa.Column("previous_version", sa.Integer))
    for name in ("ratings_changed", "ratings_changed_when_tried"):
        op.add_column("tastegraph_state", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("tastegraph_versions", sa.Column("pruned", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("tastegraph_jobs", sa.Column("curves", sa.JSON))
