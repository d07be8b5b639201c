"""The text of tasks: deduplicated, clipped, and pruned to a set size."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from soakd.storage.records import Passage
from soakd.storage.schema import passages, tasks, texts

MAX_PASSAGE_CHARACTERS = 8000
DEFAULT_LIMIT_BYTES = 20 * 2**20
_ROW_BYTES = 36  # what a row and its index entry take, beside the text
_HEADROOM = 0.05  # of the traces. Pruning reads them all, so it makes room for some hours

_ADD_TEXT = sa.insert(texts).prefix_with("OR IGNORE")
_ADD_PASSAGE = sa.insert(passages).values(
    text_id=sa.select(texts.c.id).where(texts.c.hash == sa.bindparam("hash")).scalar_subquery()
)


def clip(text: str, limit: int = MAX_PASSAGE_CHARACTERS) -> str:
    """Keeps both ends: instructions come first, and the question or the error last."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters left out …]\n{text[-half:]}"


def store(connection: sa.Connection, new: Sequence[Passage]) -> None:
    if not new:
        return
    bodies: dict[bytes, str] = {}
    rows = []
    for passage in new:
        body = clip(passage.text)
        digest = hashlib.blake2b(body.encode(), digest_size=12).digest()
        bodies[digest] = body
        rows.append({"task_id": passage.task_id, "call": passage.call, "role": passage.role, "hash": digest})
    connection.execute(_ADD_TEXT, [{"hash": digest, "body": body} for digest, body in bodies.items()])
    connection.execute(_ADD_PASSAGE, rows)


def read(connection: sa.Connection, task_id: int) -> list[Passage]:
    """Empty once the task's text has been pruned, and for a reader that has not asked for text."""
    query = (
        sa.select(passages.c.call, passages.c.role, texts.c.body)
        .join(texts, texts.c.id == passages.c.text_id)
        .where(passages.c.task_id == task_id)
        .order_by(sa.text("passages.rowid"))
    )
    return [
        Passage(task_id=task_id, call=call, role=role, text=body)
        for call, role, body in connection.execute(query)
    ]


class TextExtent(NamedTuple):
    """How much text is stored, up to these rows."""

    size_bytes: int = 0
    last_text: int = 0
    last_passage: int = 0


def extent(connection: sa.Connection, known: TextExtent) -> TextExtent:
    """It reads only the rows that `known` lacks, so none may have been deleted since."""
    text_bytes, last_text = connection.exec_driver_sql(
        f"SELECT total(length(CAST(body AS BLOB)) + {_ROW_BYTES}), max(id) FROM texts WHERE id > ?",
        (known.last_text,),
    ).one()
    rows, last_passage = connection.exec_driver_sql(
        "SELECT count(*), max(rowid) FROM passages WHERE rowid > ?", (known.last_passage,)
    ).one()
    size_bytes = known.size_bytes + int(text_bytes) + rows * _ROW_BYTES
    return TextExtent(size_bytes, last_text or known.last_text, last_passage or known.last_passage)


def stored_bytes(connection: sa.Connection) -> int:
    return extent(connection, TextExtent()).size_bytes


def prune(connection: sa.Connection, limit_bytes: int, known: TextExtent) -> TextExtent:
    """Drops whole traces, the oldest passes first, until the rest fits. Returns what is left."""
    traced = sa.select(tasks.c.id).where(tasks.c.id.in_(sa.select(passages.c.task_id)))
    while (size := (known := extent(connection, known)).size_bytes) > limit_bytes:
        count = connection.scalar(sa.select(sa.func.count()).select_from(traced.subquery()))
        if not count:
            break
        # Shared text makes a trace's own size unknown, so go by halves of the excess and look again.
        batch = 1 + int(count * (_HEADROOM + (1 - limit_bytes / size) / 2))
        doomed = traced.order_by(tasks.c.outcome != "pass", tasks.c.id).limit(batch)
        connection.execute(sa.delete(passages).where(passages.c.task_id.in_(doomed)))
        connection.execute(sa.delete(texts).where(texts.c.id.not_in(sa.select(passages.c.text_id))))
        known = TextExtent()
    return known
