"""Keeps the history of verdicts to what it says: each change of state, and one set a day."""

import sqlalchemy as sa

from soakd.storage.schema import verdicts

_DAY_S = 86400
_ROWID = sa.literal_column("rowid", sa.Integer)


def thin_verdicts(connection: sa.Connection) -> None:
    """Drops the set before the newest, if it only repeats the one before that."""
    stamps: list[float] = []
    while len(stamps) < 3:
        stamp = connection.scalar(
            sa.select(verdicts.c.ts).where(verdicts.c.ts.not_in(stamps)).order_by(_ROWID.desc()).limit(1)
        )
        if stamp is None:
            return
        stamps.append(stamp)
    _, previous, earlier = stamps
    if previous // _DAY_S == earlier // _DAY_S and _states(connection, previous) == _states(
        connection, earlier
    ):
        connection.execute(sa.delete(verdicts).where(verdicts.c.ts == previous))


def _states(connection: sa.Connection, ts: float) -> set[tuple[object, ...]]:
    columns = verdicts.c["subject", "signal", "series", "state", "provisional"]
    return {tuple(row) for row in connection.execute(sa.select(*columns).where(verdicts.c.ts == ts))}
