"""Rounds over the agent's own notes, and why a question about them was lost."""

from alembic import op

revision = "0010"
down_revision = "0009"

NOTE_SAMPLES = """
CREATE TABLE note_samples (
    ts REAL NOT NULL,
    schedule TEXT NOT NULL,
    store TEXT NOT NULL,
    notes INTEGER,
    old_notes INTEGER,
    size_bytes INTEGER,
    skipped INTEGER,
    questions INTEGER,
    found_ratio REAL,
    found_once INTEGER,
    crowded_out INTEGER,
    dropped INTEGER,
    deleted INTEGER,
    rewritten INTEGER,
    fresh_s REAL,
    waiting_s REAL,
    search_s REAL,
    limit_s REAL
)
"""


def upgrade() -> None:
    op.execute("ALTER TABLE recalls ADD COLUMN lost TEXT")
    op.execute(NOTE_SAMPLES)
