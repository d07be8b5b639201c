"""The heat of the GPUs."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.execute("ALTER TABLE host_samples ADD COLUMN gpu_temperature_celsius REAL")
    op.execute("ALTER TABLE host_samples ADD COLUMN hot_gpus INTEGER")
