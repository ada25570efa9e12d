"""Runs migrations inside the transaction that `app.storage.schema` has opened and locked."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
