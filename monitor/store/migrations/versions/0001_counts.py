"""Counts, and the positions and memory that make them exact."""

import sqlalchemy as sa
from alembic import op

from monitor.store.migrations.columns import required

revision = "0001"
down_revision = None


def upgrade() -> None:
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
