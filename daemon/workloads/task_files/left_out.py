"""The tasks that soakd cannot grade as their file means them to be."""

from collections.abc import Iterator
from contextlib import contextmanager

from soakd.common.terminal import one_line

_MOST_NAMED = 5


class LeftOut(Exception):
    """The message names what soakd cannot do, and then says what to do instead."""


class Omissions(dict[str, dict[str, None]]):
    """For each cause, the places in the file that it kept out."""

    def add(self, cause: str, place: str) -> None:
        self.setdefault(cause, {})[place] = None

    @contextmanager
    def noting(self, place: str) -> Iterator[None]:
        try:
            yield
        except LeftOut as cause:
            self.add(str(cause), place)

    def sentences(self) -> Iterator[str]:
        for cause, places in self.items():
            named = ", ".join(one_line(place, 80) for place in list(places)[:_MOST_NAMED])
            more = f" and {len(places) - _MOST_NAMED:,} more" if len(places) > _MOST_NAMED else ""
            yield f"Left out {named}{more}: {one_line(cause, 400)}."
