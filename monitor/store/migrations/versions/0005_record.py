"""The record of who did what, and how each incident was led and ended."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from monitor.store.migrations.columns import required

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "record",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *required(time=sa.Double, model=sa.Text, by=sa.Text, action=sa.Text, text=sa.Text),
        sa.Column("incident", sa.Text),
        *(sa.Column(name, sa.Double) for name in ("start", "end", "value")),
        sa.Index("ix_record_model", "model"),
    )
    added: list[sa.Column[Any]] = [
        sa.Column("severity", sa.Text, nullable=False, server_default="ticket"),
        sa.Column("planned", sa.Boolean, nullable=False, server_default=sa.false()),
        *(sa.Column(name, sa.Text) for name in ("part_of", "ended_as", "chart")),
        *(sa.Column(name, sa.Double) for name in ("onset", "noticed")),
    ]
    for column in added:
        op.add_column("incidents", column)
    op.execute(
        "UPDATE incidents SET severity = 'page'"
        " WHERE signal IN ('di_drift', 'sample_size', 'no_data')"
    )
    op.execute(
        """UPDATE incidents SET ended_as = CASE
            WHEN "end" IN (SELECT time FROM acceptances WHERE ledger = incidents.ledger)
            THEN 'intended' ELSE 'recovered' END
        WHERE "end" IS NOT NULL"""
    )
    op.execute(
        """INSERT INTO record (time, model, "by", action, text, start, "end")
        SELECT time, model, 'not recorded', 'baseline', reason, start, "end"
        FROM acceptances JOIN ledgers USING (ledger) ORDER BY time"""
    )
