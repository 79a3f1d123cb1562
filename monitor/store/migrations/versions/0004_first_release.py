"""The store as release 0.1.0 made it."""

import sqlalchemy as sa
from alembic import op

from monitor.store.migrations.columns import required

revision = "0004"
down_revision = None


def upgrade() -> None:
    _create_counts()
    _create_joins()
    _create_signals()


def _create_counts() -> None:
    big, key, text = sa.BigInteger, sa.PrimaryKeyConstraint, sa.Text
    row_id = big().with_variant(sa.Integer, "sqlite")

    head = op.create_table("head", *required(revision=big, ids_seen=big))
    op.bulk_insert(head, [{"revision": 0, "ids_seen": 0}])
    op.create_table(
        "ledgers",
        *required(ledger=text, model=text, definition=text, opened=sa.Double),
        key("ledger"),
    )
    op.create_table(
        "segments",
        *required(id=row_id, revision=big, ledger=text, facet=text, meaning=text),
        *required(step=sa.Integer, period=big, first_bucket=big, last_bucket=big),
        *required(cells=sa.Integer, counts=sa.LargeBinary),
        sa.Column("first_revision", big),
        key("id"),
        sa.Index("segments_by_time", "ledger", "facet", "meaning", "last_bucket", "first_bucket"),
        sa.Index("segments_by_revision", "revision", "ledger", "facet", "first_bucket"),
        sa.Index("segments_by_period", "step", "period", "ledger", "facet", "meaning"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "spellings",
        *required(scope=text, label=text, revision=big),
        key("scope", "label"),
        sa.Index("ix_spellings_revision", "revision"),
    )
    op.create_table(
        "seen_ids",
        sa.Column("through", big, primary_key=True, autoincrement=False),
        *required(size=sa.Integer, hashes=sa.LargeBinary),
    )
    op.create_table(
        "positions",
        *required(topic=text, partition=sa.Integer, topic_id=text),
        *required(next_offset=big, complete_through=sa.Double),
        key("topic", "partition"),
    )
    op.create_table(
        "gaps",
        *required(id=row_id, time=sa.Double, topic=text, partition=sa.Integer, kind=text),
        *required(expected_offset=big, resumed_offset=big),
        key("id"),
    )
    op.create_table(
        "rejections", *required(id=row_id, time=sa.Double, position=text, reason=text), key("id")
    )
    op.create_table(
        "loaded_files",
        *required(digest=text, ledger=text, size=big, records=big),
        key("digest", "ledger"),
    )
    op.create_table(
        "receipts",
        *required(key=text, time=sa.Double, answer=sa.LargeBinary),
        key("key"),
        sa.Index("ix_receipts_time", "time"),
    )


def _create_joins() -> None:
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


def _create_signals() -> None:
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
