"""Alembic's entry point. `store.database` runs it, inside a transaction that it holds."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
