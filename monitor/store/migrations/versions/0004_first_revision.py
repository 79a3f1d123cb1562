"""Tells a sum of segments from the segment of one commit."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("segments", sa.Column("first_revision", sa.BigInteger))
