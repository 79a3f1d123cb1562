"""An hourly sum beside each large segment of minutes. Those stored before have none."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("segments", sa.Column("hourly", sa.LargeBinary))
