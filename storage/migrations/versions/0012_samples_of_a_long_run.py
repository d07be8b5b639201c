"""Indexes with which the analysis finds its sample of a long run, and reads nothing else."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    for table in ("host_samples", "process_samples", "runner_samples"):
        op.execute(f"CREATE INDEX {table}_thinned ON {table} (ts) WHERE CAST(ts AS INTEGER) % 11 = 0")
    op.execute("CREATE INDEX process_samples_of_restarts ON process_samples (ts) WHERE restarts > 0")
    op.execute("CREATE INDEX tasks_of_studies ON tasks (study) WHERE study IS NOT NULL")
    op.execute("CREATE INDEX probe_samples_by_ts ON probe_samples (ts)")
    op.execute("CREATE INDEX recalls_by_ts ON recalls (ts)")
