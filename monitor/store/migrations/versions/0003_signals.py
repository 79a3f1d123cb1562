"""Baselines, their acceptance, and incidents."""

import sqlalchemy as sa
from alembic import op

from monitor.store.migrations.columns import required

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    key, text, time = sa.PrimaryKeyConstraint, sa.Text, sa.Double
    op.create_table(
        "watches", *required(ledger=text, revision=sa.BigInteger, state=text), key("ledger")
    )
    op.create_table(
        "baselines",
        *required(ledger=text, version=sa.Integer, gauge=text, time=time),
        *required(counts_revision=sa.BigInteger, header=text, arrays=sa.LargeBinary),
        key("ledger", "version"),
    )
    op.create_table(
        "acceptances",
        *required(ledger=text, time=time, start=time, reason=text),
        sa.Column("end", time),
        key("ledger", "time"),
    )
    op.create_table(
        "incidents",
        *required(id=text, ledger=text, model=text, signal=text, attribute=text, group=text),
        *required(start=time, evidence=text, settings_hash=text, settled=sa.Boolean),
        sa.Column("end", time),
        sa.Column("baseline_version", sa.Integer),
        key("id"),
        sa.Index("ix_incidents_ledger", "ledger"),
    )
