"""Lists a folder of notes and reads them. Nothing here writes."""

import codecs
import os
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from soakd.common.units import MIB

MOST_NOTES, MOST_BYTES, LARGEST_NOTE_BYTES = 100_000, 256 * MIB, 2 * MIB
_MOST_ENTRIES = 2 * MOST_NOTES  # with attachments and folders
_ENDINGS = (".md", ".markdown", ".mdx", ".txt")
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_./]?(\d\d)[-_./]?(\d\d)(?!\d)")
_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(?=[\w\"'#-])(?:.*\n){1,200}?(?:\1|\.\.\.)[ \t]*(?:\n|\Z)")
_DATE_FIELD = re.compile(r"^(?:date|created)\w*\s*[:=](.*)", re.IGNORECASE | re.MULTILINE)


class Unsearchable(Exception):
    """`error` is one of `records.UNSEARCHED`."""

    def __init__(self, error: str, message: str) -> None:
        super().__init__(message)
        self.error = error


class NoNote(Exception):
    """Its words follow the file's name."""


@dataclass
class FolderListing:
    """Names are relative to the folder."""

    stamps: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    size_bytes: int = 0


@dataclass(frozen=True)
class NoteText:
    body: str  # blank lines stand for its front matter, so that lines keep their numbers
    stamp: str
    modified_ts: float
    dated_ts: float | None  # as its front matter or its name says


def stamp_of(stat: os.stat_result) -> str:
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def shown(name: str | Path) -> str:
    """A file's name may hold anything."""
    return "".join(c if c.isprintable() else "?" for c in str(name))


def list_notes(folder: Path) -> FolderListing:
    listing, unlisted, entries = FolderListing(), [""], 0
    while unlisted:
        above = unlisted.pop()
        try:
            with os.scandir(folder / above) as found:
                for entry in found:
                    entries += 1
                    if not entry.name.startswith("."):
                        _add(entry, above + entry.name, listing, unlisted)
                    if (
                        entries > _MOST_ENTRIES
                        or len(listing.stamps) > MOST_NOTES
                        or listing.size_bytes > MOST_BYTES
                    ):
                        limit = f"{MOST_NOTES:,} notes, 256 MiB of them, or {_MOST_ENTRIES:,} files in all"
                        raise Unsearchable("too_many_notes", f"{shown(folder)} is over the limit of {limit}.")
        except OSError as error:
            if not above:
                raise Unsearchable("no_notes", f"Cannot read {shown(folder)}: {error.strerror}.") from None
            listing.problems[above] = f"cannot be read ({error.strerror})"
    return listing


def _add(entry: os.DirEntry[str], name: str, listing: FolderListing, unlisted: list[str]) -> None:
    is_named_as_a_note = name.lower().endswith(_ENDINGS)
    if entry.is_symlink():  # it may loop, or lead to what is none of the agent's
        if is_named_as_a_note or not os.path.isfile(entry):  # noqa: PTH113 - false for a loop
            listing.problems[name] = "is a link, which is not followed"
    elif entry.is_dir():
        unlisted.append(f"{name}/")
    elif is_named_as_a_note and not entry.is_file():
        listing.problems[name] = "is a pipe, a socket or a device"
    elif is_named_as_a_note:
        with suppress(FileNotFoundError):
            stat = entry.stat()
            listing.stamps[name] = stamp_of(stat)
            listing.size_bytes += stat.st_size if stat.st_size <= LARGEST_NOTE_BYTES else 0


def read_note(folder: Path, name: str) -> NoteText:
    try:
        with os.fdopen(os.open(folder / name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
            if (before := os.fstat(file.fileno())).st_size > LARGEST_NOTE_BYTES:
                raise NoNote("is over the limit of 2 MiB for a note")
            content = file.read(before.st_size)
            if stamp_of(os.fstat(file.fileno())) != stamp_of(before):
                raise NoNote("changed while it was read, and is left for the next round")
    except OSError as error:
        raise NoNote(f"cannot be read ({error.strerror})") from None
    text = unicodedata.normalize("NFC", _decoded(content).replace("\r\n", "\n").replace("\r", "\n"))
    front = matter[0] if (matter := _FRONT_MATTER.match(text)) else ""
    dated_ts = next(filter(None, map(date_in, [*_DATE_FIELD.findall(front), name])), None)
    return NoteText(
        "\n" * front.count("\n") + text[len(front) :], stamp_of(before), before.st_mtime, dated_ts
    )


def _decoded(content: bytes) -> str:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := content.decode("utf-16" if is_wide else "utf-8-sig")):
            return text
    raise NoNote("is not text in UTF-8 or UTF-16")


def date_in(text: str) -> float | None:
    """Noon on the first date in it."""
    for year, month, day in _DATE.findall(text):
        with suppress(ValueError, OverflowError):
            return datetime(int(year), int(month), int(day), 12).timestamp()  # noqa: DTZ001 - the owner's day
    return None
