"""The turns and conversations of the owner's calls, and where their wait went."""

from alembic import op

revision = "0009"
down_revision = "0008"

OF_TRAFFIC = (
    "id INTEGER",
    "conversation INTEGER",
    "turn INTEGER",
    "step INTEGER",
    "kind TEXT",
    "unread TEXT",
    "flaw TEXT",
    "repeats INTEGER",
    "resent INTEGER",
    "system_chars INTEGER",
    "tools_chars INTEGER",
    "history_chars INTEGER",
    "idle_s REAL",
    "read_tokens INTEGER",
    "new_tokens INTEGER",
    "gpu_ratio REAL",
    "waited_s REAL",
    "waits JSON",
    "estimated BOOLEAN",
)
WAIT_HOURS = """
CREATE TABLE wait_hours (
    ts REAL NOT NULL,
    gateway TEXT NOT NULL,
    client TEXT,
    model TEXT,
    cause TEXT,
    detail TEXT,
    seconds REAL NOT NULL,
    calls INTEGER NOT NULL,
    turns INTEGER,
    position REAL,
    usd REAL,
    output_tokens INTEGER,
    estimated_s REAL
)
"""


def upgrade() -> None:
    for column in OF_TRAFFIC:
        op.execute(f"ALTER TABLE traffic ADD COLUMN {column}")
    op.execute("ALTER TABLE process_samples ADD COLUMN doubled_model TEXT")
    op.execute(WAIT_HOURS)
    op.execute("CREATE INDEX wait_hours_by_ts ON wait_hours (ts)")
