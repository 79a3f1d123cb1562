"""A request may count again for a period that was deleted after it.

Earlier receipts have no revision and earlier deletions no end: only later deletions apply to them.
"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("deletions", sa.Column("end", sa.BigInteger))
    op.add_column("receipts", sa.Column("revision", sa.BigInteger))
