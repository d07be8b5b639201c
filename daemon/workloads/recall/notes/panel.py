"""Which passages are asked about: of each age, those with the lowest seeded digests."""

import math
import sqlite3
from itertools import pairwise

from soakd.common.note_ages import NOTE_AGES
from soakd.common.units import DAY

# By age. The young bands take in four a day, which is as many as grow out of them.
_QUOTAS = dict(zip(pairwise((*NOTE_AGES, math.inf)), (4, 8, 16, 28, 48, 48, 48), strict=True))
_FEWEST = 120  # whatever their ages
_SHORTEST_STAY_S = 28 * DAY
FEWEST_WORDS, ENOUGH_WORDS = 2, 5
# What many notes repeat would be found in any of them.
IS_ASKABLE = f"""words >= {FEWEST_WORDS}
    AND NOT EXISTS (SELECT 1 FROM passages other WHERE other.digest = p.digest AND other.id != p.id)"""


def keep_up(ledger: sqlite3.Connection, now: float) -> None:
    for (youngest, oldest), quota in _QUOTAS.items():
        span = (now - oldest, now - youngest if youngest else math.inf)
        if (missing := quota - _count(ledger, span)) > 0:
            _add(ledger, span, missing, now)
        elif (spare := min(-missing, _count(ledger) - _FEWEST)) > 0:
            leaving = """SELECT item FROM panel JOIN passages USING (item)
                WHERE panel.born > ? AND panel.born <= ? AND joined <= ? ORDER BY digest DESC LIMIT ?"""
            ledger.execute(
                f"DELETE FROM panel WHERE item IN ({leaving})", (*span, now - _SHORTEST_STAY_S, spare)
            )
    if (missing := _FEWEST - _count(ledger)) > 0:
        _add(ledger, (-math.inf, math.inf), missing, now)


def _count(ledger: sqlite3.Connection, span: tuple[float, float] = (-math.inf, math.inf)) -> int:
    return int(ledger.execute("SELECT count(*) FROM panel WHERE born > ? AND born <= ?", span).fetchone()[0])


def _add(ledger: sqlite3.Connection, span: tuple[float, float], count: int, now: float) -> None:
    ledger.execute(
        f"""INSERT INTO panel (item, born, joined) SELECT item, born, ?
        FROM passages p INDEXED BY passages_by_born
        WHERE born > ? AND born <= ? AND item NOT IN (SELECT item FROM panel) AND {IS_ASKABLE}
        ORDER BY words < {ENOUGH_WORDS}, digest LIMIT ?""",
        (now, *span, count),
    )
