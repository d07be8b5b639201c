"""Folders of invented notes."""

import os
import random
from datetime import UTC, datetime

from soakd.common.units import DAY

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_WORDS = [
    "".join(chance.choices(_SYLLABLES, k=chance.randint(2, 4)))
    for chance in map(random.Random, range(20_000))
]


def sentence(*seed):
    """Its words are as unevenly common as those of a language."""
    chance = random.Random(repr(seed))
    return " ".join(_WORDS[int(len(_WORDS) ** chance.random()) - 1] for _ in range(12)).capitalize() + "."


def _name(ts, number):
    return f"{datetime.fromtimestamp(ts, UTC):%Y-%m-%d}-{number}.md"


def write_dated(folder, ts, text, number=0):
    (path := folder / _name(ts, number)).write_text(text, "utf-8")
    os.utime(path, (ts, ts))
    return path


def write_note(folder, ts, number=0, lines=6):
    items = "".join(f"- {sentence(_name(ts, number), line)}\n" for line in range(lines))
    return write_dated(folder, ts, f"# Notes\n\n{items}", number)


def write_notes(folder, now, days, a_day=1, lines=6):
    folder.mkdir(parents=True, exist_ok=True)
    return [write_note(folder, now - day * DAY, n, lines) for day in range(days, 0, -1) for n in range(a_day)]
