"""An alert may follow another, a plan may be limited or cancelled, and a request may count again.
The record gets the settings in force, and a chain over all that it holds.

Earlier receipts have no revision and earlier deletions no end: only later deletions apply to them.
An earlier alert's onset is the start of its window.

Earlier releases ended every firing alert when a period was accepted. Those ends are put a
millisecond before the acceptance, which then overrules the ones that it does not cover.
"""

import time

import sqlalchemy as sa
from alembic import op

from monitor.store import history, record
from monitor.store.migrations.columns import required

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("deletions", sa.Column("end", sa.BigInteger))
    op.add_column("receipts", sa.Column("revision", sa.BigInteger))
    op.add_column("incidents", sa.Column("follows", sa.Text))
    for name in ("since", "seen_until"):
        op.add_column("incidents", sa.Column(name, sa.Double))
    for name in ("attribute", "group", "signal", "settings"):
        op.add_column("record", sa.Column(name, sa.Text))
    op.add_column("record", sa.Column("plan", sa.BigInteger))
    op.execute("UPDATE incidents SET since = onset")
    op.execute(
        """UPDATE incidents SET "end" = "end" - 0.001
        WHERE start < "end"
            AND "end" IN (SELECT time FROM acceptances WHERE ledger = incidents.ledger)"""
    )
    op.execute(
        sa.text(
            """INSERT INTO record (time, model, "by", action, text, settings)
            SELECT :now, name, 'fairmon', 'settings', :text, settings FROM models ORDER BY name"""
        ).bindparams(now=time.time(), text=history.UPGRADED)
    )
    op.create_table(
        "chain",
        sa.Column("place", sa.BigInteger, primary_key=True, autoincrement=False),
        *required(kind=sa.Text, name=sa.Text, event=sa.Text, model=sa.Text),
        *(sa.Column(name, sa.Double) for name in ("start", "end")),
        sa.Column("digest", sa.Text),
        *required(hash=sa.Text),
        sa.Index("ix_chain_name", "name"),
    )
    record.link_new(op.get_bind(), "alert")
    record.link_new(op.get_bind(), "entry")
