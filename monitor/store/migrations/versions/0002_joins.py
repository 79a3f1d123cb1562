"""The records that wait for a partner."""

import sqlalchemy as sa
from alembic import op

from monitor.store.migrations.columns import required

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    big, key, text = sa.BigInteger, sa.PrimaryKeyConstraint, sa.Text
    op.create_table("join_scopes", *required(scope=text, revision=big, figures=text), key("scope"))
    op.create_table(
        "join_runs",
        *required(id=big().with_variant(sa.Integer, "sqlite"), scope=text, parts=sa.Integer),
        *required(since=sa.Double, expires=sa.Double, records=sa.LargeBinary),
        key("id"),
        sa.Index("ix_join_runs_scope", "scope"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "join_departures",
        *required(run=big, revision=big, positions=sa.LargeBinary),
        key("run", "revision"),
    )
