"""`median` and `percentile` for a user's queries. They give what SQLite's own optional ones give."""

import bisect
import sqlite3
from array import array
from functools import partial

_NO_NUMBER = "median and percentile take numbers"
_NO_PERCENT = "percentile takes one percent from 0 to 100, as in percentile(x, 95)"


class _Percentile:
    def __init__(self, mistakes: list[str]) -> None:
        self._mistakes, self._values, self._is_sorted = mistakes, array("d"), False
        self._percent: float | None = None

    def step(self, value: object, percent: object = 50) -> None:
        # 0.95 is far more often a share than a percent.
        is_percent = isinstance(percent, int | float) and (percent == 0 or 1 <= percent <= 100)
        if not is_percent or not isinstance(percent, int | float) or self._percent not in (None, percent):
            raise self._mistake(_NO_PERCENT)
        self._percent = percent
        if value is None:
            return
        if not isinstance(value, int | float):
            raise self._mistake(_NO_NUMBER)
        if self._is_sorted:
            bisect.insort(self._values, value)
        else:
            self._values.append(value)

    def inverse(self, value: float | None, _percent: float = 50) -> None:
        if value is not None:
            del self._sorted()[bisect.bisect_left(self._sorted(), float(value))]

    def value(self) -> float | None:
        if not (values := self._sorted()):
            return None
        place, part = divmod((len(values) - 1) * (self._percent or 0) / 100, 1)
        low = values[int(place)]
        return low + (values[int(place) + 1] - low) * part if part else low

    finalize = value

    def _sorted(self) -> "array[float]":
        if not self._is_sorted:
            self._values, self._is_sorted = array("d", sorted(self._values)), True
        return self._values

    def _mistake(self, text: str) -> ValueError:
        self._mistakes.append(text)
        return ValueError(text)


def define(connection: sqlite3.Connection) -> list[str]:
    """Returns a list that gains the cause of any failure, which the driver would hide."""
    mistakes: list[str] = []
    for name, arguments in (("median", 1), ("percentile", 2)):
        connection.create_window_function(name, arguments, partial(_Percentile, mistakes))  # type: ignore[arg-type]
    return mistakes
