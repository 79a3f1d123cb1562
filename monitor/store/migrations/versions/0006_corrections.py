"""Moments, ids that know their time, and what deletions and changes of settings need."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from alembic import op

from monitor.counting.decisions import Bins
from monitor.store.migrations.columns import required
from monitor.store.segments import from_bytes, to_bytes

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    _create_tables()
    connection = op.get_bind()
    has_ids = _date_ids(connection)
    listing = sa.text("SELECT ledger, definition FROM ledgers")
    for ledger, text in connection.execute(listing).all():
        definition = json.loads(text)
        _add_moments(connection, ledger, definition["outcome"])
        if has_ids:
            _note_old_ids(connection, ledger, is_dated=bool(definition["time"]))


def _create_tables() -> None:
    big, key, text, time = sa.BigInteger, sa.PrimaryKeyConstraint, sa.Text, sa.Double
    row_id = big().with_variant(sa.Integer, "sqlite")
    added: list[tuple[str, sa.Column[Any]]] = [
        ("head", sa.Column("ids_rewritten", big, nullable=False, server_default="0")),
        ("head", sa.Column("replicas_changed", big, nullable=False, server_default="0")),
        ("head", sa.Column("secret_check", text)),
        ("head", sa.Column("sealed", sa.Boolean, nullable=False, server_default=sa.false())),
        ("ledgers", sa.Column("upgraded", sa.Boolean, nullable=False, server_default=sa.true())),
        ("seen_ids", sa.Column("first", sa.Integer, nullable=False, server_default="0")),
        ("seen_ids", sa.Column("last", sa.Integer, nullable=False, server_default="0")),
        ("seen_ids", sa.Column("loaded", sa.Boolean, nullable=False, server_default=sa.true())),
        *(("loaded_files", sa.Column(name, time)) for name in ("first", "last")),
        ("loaded_files", sa.Column("deleted", text)),
    ]
    for table, column in added:
        op.add_column(table, column)
    op.create_index(
        "seen_ids_by_source", "seen_ids", ["loaded", "through", "size", "first", "last"]
    )
    op.create_table("id_spans", *required(scope=text, kind=text, spans=text), key("scope", "kind"))
    op.create_table("definitions", *required(digest=text, ledger=text, revision=big), key("digest"))
    op.create_table("traits", *required(ledger=text, traits=text), key("ledger"))
    op.create_table(
        "deletions",
        *required(id=row_id, revision=big, ledger=text, facet=text, meaning=text, start=big),
        key("id"),
    )
    op.create_table("models", *required(name=text, ledger=text, settings=text), key("name"))
    op.create_table(
        "replicas",
        *required(host=text, pid=sa.Integer, url=text, rank=big, seen=time),
        *required(topics=text, models=text),
        key("host", "pid", "url"),
    )


def _date_ids(connection: sa.Connection) -> bool:
    """Their records' times and models are not known, so they get the time zero and no scope."""
    read = sa.text("SELECT hashes FROM seen_ids WHERE through = :through")
    write = sa.text("UPDATE seen_ids SET hashes = :hashes WHERE through = :through")
    rows = connection.scalars(sa.text("SELECT through FROM seen_ids")).all()
    for through in rows:
        hashes = np.frombuffer(connection.execute(read, {"through": through}).scalar_one(), "<u8")
        zeros = np.zeros(len(hashes), np.int32)
        scope = pa.DictionaryArray.from_arrays(zeros, [""])
        payload = to_bytes(pa.table({"hash": hashes, "minute": zeros, "scope": scope}), True)
        connection.execute(write, {"through": through, "hashes": bytes(payload)})
    return bool(rows)


def _note_old_ids(connection: sa.Connection, ledger: str, is_dated: bool) -> None:
    """Up to its last decision, a ledger's repeats are known by their id alone."""
    last = "SELECT max(last_bucket + step) FROM segments WHERE ledger = :ledger AND facet = 'total'"
    end = connection.scalar(sa.text(last), {"ledger": ledger})
    if end:
        spans = json.dumps([[0, end // 60 + (0 if is_dated else 60)]])
        insert = sa.text("INSERT INTO id_spans VALUES (:scope, 'sealed', :spans)")
        connection.execute(insert, {"scope": f"{ledger}/decisions", "spans": spans})


def _add_moments(connection: sa.Connection, ledger: str, outcome: dict[str, Any]) -> None:
    """Each bin's scores are taken to be spread evenly over it."""
    bins = Bins(2, outcome["threshold"], outcome["favorable_if"] == "at_most")
    listing = sa.text("SELECT id FROM segments WHERE ledger = :ledger AND facet = 'score'")
    read = sa.text("SELECT counts FROM segments WHERE id = :id")
    write = sa.text("UPDATE segments SET counts = :counts WHERE id = :id")
    for segment in connection.scalars(listing, {"ledger": ledger}).all():
        try:
            counts = from_bytes(connection.execute(read, {"id": segment}).scalar_one())
        except (pa.ArrowException, OSError):
            continue  # it stays as damaged as it was, and its model's evaluation says so
        low, high = bins.bounds(counts["level"].to_pylist())
        n, middle = counts["n"].to_numpy(), (low + high) / 2
        squares = n * (middle**2 + np.square(high - low) / 12)
        counts = counts.append_column("sum", pa.array(n * middle))
        counts = counts.append_column("squares", pa.array(squares))
        payload = to_bytes(counts.replace_schema_metadata({"schema": "2"}), compress=True)
        connection.execute(write, {"id": segment, "counts": bytes(payload)})
