"""What a reader does not get unless it asks: the traces of tasks, and the text of notes."""

from soakd.storage.event_kinds import EventKind

HIDDEN_NOTE = "A note, whose text is private."
_HIDDEN_MISTAKE = "A config was refused, and the old one stays in force."  # the mistake may quote a task


def hiding(stand_ins: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """For each table, the SQL that stands in for a column. A note that soakd wrote itself has a `detail`."""
    events = stand_ins.get("events", {})
    message = f"""CASE WHEN kind = '{EventKind.NOTE}' AND detail IS NULL THEN '{HIDDEN_NOTE}'
        WHEN kind = '{EventKind.CONFIG_REJECTED}' THEN '{_HIDDEN_MISTAKE}'
        ELSE {events.get("message", "message")} END"""
    return stand_ins | {"events": events | {"message": message}, "texts": {"id": "NULL", "body": "NULL"}}
