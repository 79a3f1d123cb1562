"""The record of who did what, and how each incident was led and ended.

Baselines are learned again from the counts, over the periods that they had.
"""

import json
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
    with op.batch_alter_table("incidents") as incidents:
        incidents.drop_column("settled")
    _date_incidents(op.get_bind())
    _keep_progress(op.get_bind())
    op.drop_table("baselines")
    op.create_table(
        "baselines",
        *required(ledger=sa.Text, baseline=sa.LargeBinary),
        sa.PrimaryKeyConstraint("ledger"),
    )


def _date_incidents(connection: sa.Connection) -> None:
    """Each gets an onset, and evidence that says which way it went."""
    found = connection.execute(sa.text("SELECT id, signal, start, evidence FROM incidents")).all()
    for name, signal, start, text in found:
        evidence = json.loads(text) | {"slow": signal == "di_trend"}
        value, lower = evidence["value"], evidence["lower"]
        if not evidence.get("least_change") and value is not None:
            evidence["least_change"] = -1e-9 if lower is not None and value <= lower else 1e-9
        connection.execute(
            sa.text(
                "UPDATE incidents SET evidence = :evidence, onset = :onset, noticed = start"
                " WHERE id = :id"
            ),
            {"id": name, "evidence": json.dumps(evidence), "onset": start - evidence["window"]},
        )


def _keep_progress(connection: sa.Connection) -> None:
    """Each model goes on from its last counts, with its references and its accepted period."""
    revision = connection.scalar(sa.text("SELECT revision FROM head"))
    for ledger, text in connection.execute(sa.text("SELECT ledger, state FROM watches")).all():
        old, this = json.loads(text), {"ledger": ledger}
        headers = connection.execute(
            sa.text("SELECT version, gauge, header FROM baselines WHERE ledger = :ledger"), this
        )
        starts = [
            start
            for version, gauge, header in headers
            if version in old["in_use"] and gauge == "disparate_impact"
            for _, _, _, start, *_ in json.loads(header)[-1]
        ]
        last = connection.scalar(
            sa.text("SELECT max(last_bucket) FROM segments WHERE ledger = :ledger"), this
        )
        state = {"pins": old["pins"], "last_version": old["last_version"]}
        if starts and last:
            origin = min(starts) // 3600 * 3600
            state |= {"origin": origin, "judged_until": last, "watching_since": origin}
            state |= {"counts_revision": revision}
        connection.execute(
            sa.text("UPDATE watches SET state = :state WHERE ledger = :ledger"),
            this | {"state": json.dumps(state)},
        )
