"""The text of tasks: deduplicated, clipped, and pruned to a set size."""

import hashlib
from collections.abc import Sequence

import sqlalchemy as sa

from soakd.storage.records import Passage
from soakd.storage.schema import passages, tasks, texts

MAX_PASSAGE_CHARACTERS = 8000
DEFAULT_LIMIT_BYTES = 20 * 2**20
_ROW_BYTES = 36  # what a row and its index entry take, beside the text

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


def stored_bytes(connection: sa.Connection) -> int:
    size = sa.func.length(sa.cast(texts.c.body, sa.LargeBinary)) + _ROW_BYTES
    text_bytes = connection.scalar(sa.select(sa.func.sum(size))) or 0
    rows = connection.scalar(sa.select(sa.func.count()).select_from(passages)) or 0
    return int(text_bytes + rows * _ROW_BYTES)


def prune(connection: sa.Connection, limit_bytes: int) -> None:
    """Drops whole traces, the oldest passes first, until the rest fits."""
    traced = sa.select(tasks.c.id).where(tasks.c.id.in_(sa.select(passages.c.task_id)))
    while (size := stored_bytes(connection)) > limit_bytes:
        count = connection.scalar(sa.select(sa.func.count()).select_from(traced.subquery()))
        if not count:
            return
        # Shared text makes a trace's own size unknown, so go by halves of the excess and look again.
        batch = 1 + int(count * (0.02 + (1 - limit_bytes / size) / 2))
        doomed = traced.order_by(tasks.c.outcome != "pass", tasks.c.id).limit(batch)
        connection.execute(sa.delete(passages).where(passages.c.task_id.in_(doomed)))
        connection.execute(sa.delete(texts).where(texts.c.id.not_in(sa.select(passages.c.text_id))))
