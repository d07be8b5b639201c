"""Indexes for what is asked every minute, so that finding nothing takes no search of the whole run."""

from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.execute(
        "CREATE INDEX tasks_by_lane ON tasks (schedule, tier) WHERE coalesce(study, investigation) IS NULL"
    )
    op.execute("CREATE INDEX recalls_by_schedule ON recalls (schedule)")
    op.execute("CREATE INDEX events_by_kind ON events (kind)")
    op.execute("CREATE INDEX traffic_hours_by_ts ON traffic_hours (ts)")
