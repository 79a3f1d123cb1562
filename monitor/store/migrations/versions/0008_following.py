"""An alert may follow another, a plan may be limited or cancelled, and a request may count again.

Earlier receipts have no revision and earlier deletions no end: only later deletions apply to them.
An earlier alert's onset is the start of its window.
"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("deletions", sa.Column("end", sa.BigInteger))
    op.add_column("receipts", sa.Column("revision", sa.BigInteger))
    op.add_column("incidents", sa.Column("follows", sa.Text))
    op.add_column("incidents", sa.Column("since", sa.Double))
    for name in ("attribute", "group", "signal"):
        op.add_column("record", sa.Column(name, sa.Text))
    op.add_column("record", sa.Column("plan", sa.BigInteger))
    op.execute("UPDATE incidents SET since = onset")
