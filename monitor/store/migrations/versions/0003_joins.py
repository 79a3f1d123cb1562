"""The records that wait for a partner."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0001"


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def upgrade() -> None:
    big, key, text = sa.BigInteger, sa.PrimaryKeyConstraint, sa.Text
    op.create_table("join_scopes", *_required(scope=text, revision=big, figures=text), key("scope"))
    op.create_table(
        "join_runs",
        *_required(id=big().with_variant(sa.Integer, "sqlite"), scope=text, parts=sa.Integer),
        *_required(since=sa.Double, expires=sa.Double, records=sa.LargeBinary),
        key("id"),
        sa.Index("ix_join_runs_scope", "scope"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "join_departures",
        *_required(run=big, revision=big, positions=sa.LargeBinary),
        key("run", "revision"),
    )
