"""Moments for the scores that were stored without."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from alembic import op

from monitor.counting.bins import Bins
from monitor.store import ipc

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    connection = op.get_bind()
    for ledger, definition in connection.execute(
        sa.text("SELECT ledger, definition FROM ledgers")
    ).all():
        _add_moments(connection, ledger, json.loads(definition)["outcome"])


def _add_moments(connection: sa.Connection, ledger: str, outcome: dict[str, Any]) -> None:
    """Each bin's scores are taken to be spread evenly over it."""
    bins = Bins(2, outcome["threshold"], outcome["favorable_if"] == "at_most")
    listing = sa.text("SELECT id FROM segments WHERE ledger = :ledger AND facet = 'score'")
    read = sa.text("SELECT counts FROM segments WHERE id = :id")
    write = sa.text("UPDATE segments SET counts = :counts WHERE id = :id")
    for segment in connection.scalars(listing, {"ledger": ledger}).all():
        counts = ipc.decode(connection.execute(read, {"id": segment}).scalar_one())
        low, high = bins.bounds(counts["level"].to_pylist())
        n, middle = counts["n"].to_numpy(), (low + high) / 2
        squares = n * (middle**2 + np.square(high - low) / 12)
        counts = counts.append_column("sum", pa.array(n * middle))
        counts = counts.append_column("squares", pa.array(squares))
        payload = ipc.encode(counts.replace_schema_metadata({"schema": "2"}), compress=True)
        connection.execute(write, {"id": segment, "counts": bytes(payload)})
