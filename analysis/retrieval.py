"""Recall by fact age, store size and place in the prompt, with the store and the reader kept apart."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from soakd.analysis.stats.arrays import latest
from soakd.analysis.stats.shares import Share, share
from soakd.common.note_ages import NOTE_AGES
from soakd.common.units import DAY, HOUR, MINUTE
from soakd.storage.columns import Flags, Floats, Indices
from soakd.storage.connection import Connection
from soakd.storage.history import Recalls
from soakd.storage.records import GRADED, NOTE_QUESTION

AGE_EDGES_S = (10 * MINUTE, HOUR, 6 * HOUR, DAY, 3 * DAY, 7 * DAY, 14 * DAY)
_AGES = ("under 10 min", "10–60 min", "1–6 h", "6–24 h", "1–3 d", "3–7 d", "7–14 d", "over 14 d")
POSITIONS = ("start", "middle", "end")

_SIZE_GROUPS = 6
FEWEST_PROBES = 40
_NOTE_SIZE_STEP = 1.25
_DECAY_EVIDENCE = 8.0  # in log-likelihood; far above the usual 1.92, as facts are asked about more than once
_INTERVAL_EVIDENCE = 1.92


@dataclass(frozen=True, slots=True)
class AgeBand:
    from_s: int  # zero, or one of AGE_EDGES_S
    share: Share

    @property
    def name(self) -> str:
        return _AGES[(0, *AGE_EDGES_S).index(self.from_s)]


class NoteAgeBand(AgeBand):
    @property
    def name(self) -> str:
        return NOTE_AGES[self.from_s].replace("-", "–")


@dataclass(frozen=True, slots=True)
class SizeBand:
    fewest_items: float
    most_items: float
    share: Share

    @property
    def name(self) -> str:
        return "–".join(dict.fromkeys([f"{self.fewest_items:,.0f}", f"{self.most_items:,.0f}"]))


@dataclass(frozen=True, slots=True)
class PositionBand:
    name: str  # one of POSITIONS
    share: Share


@dataclass(frozen=True, slots=True, kw_only=True)
class HalfLife:
    """The age at which half as many facts are found as when they are new."""

    seconds: float
    low_s: float
    high_s: float
    oldest_s: float  # a half-life beyond this is an extrapolation


@dataclass(frozen=True, slots=True, kw_only=True)
class Reader:
    tier: str
    found: Share | None  # right answers when the store had found the fact
    control: Share | None  # when the right fact was handed over
    absent: Share | None  # when the fact was never told, and declining is right
    overall: Share | None
    by_position: list[PositionBand]


@dataclass(frozen=True, slots=True, kw_only=True)
class StoreSummary:
    schedule: str
    store: str
    owner: str | None
    items: int | None
    errors: int
    is_opaque: bool  # it shows only its answers, so they stand in for retrieval
    half_life: HalfLife | None
    by_age: list[AgeBand]  # in the last third of the run, so at about one store size
    by_size: list[SizeBand]  # of facts young enough to have existed at each size
    readers: list[Reader]
    is_notes: bool = False  # its items are the agent's own notes, and its sizes have notes of every age

    @property
    def by_age_series(self) -> str:
        """A stored series name, which metrics carry as a label."""
        return f"{self.store} by age"


def age_band(ages_s: Floats) -> Indices:
    return np.searchsorted(AGE_EDGES_S, ages_s, side="right")


def stores(recalls: Recalls) -> Iterator[tuple[str, str, Recalls]]:
    for schedule, every in recalls.by("schedule"):
        for store, rows in every.by("store"):
            yield schedule, store, rows


def searches(rows: Recalls) -> tuple[Recalls, Floats]:
    """The questions that had a fact to find, and whether it was found."""
    rows = rows[~rows.has("arm", "control") & ~rows.has("kind", "absent") & rows.has("error", "")]
    if is_opaque(rows):
        rows = rows[rows.has("outcome", *GRADED)]
        return rows, rows.has("outcome", "pass").astype(float)
    rows = rows[np.isfinite(rows.retrieved)]
    return rows, rows.retrieved


def is_opaque(rows: Recalls) -> bool:
    return not np.isfinite(rows.retrieved).any()


def describe(schedule: str, store: str, every: Recalls) -> StoreSummary:
    rows, found = searches(every)
    aged = np.isfinite(rows.fact_age_s)
    rows, found = rows[aged], found[aged]
    recent = slice(2 * len(rows) // 3 if len(rows) >= 3 * FEWEST_PROBES else 0, None)
    items = latest(every.store_items)
    asked = every[every.has("outcome", *GRADED)]
    is_notes = bool(every.has("kind", NOTE_QUESTION).any())
    return StoreSummary(
        schedule=schedule,
        store=store,
        owner=every[-1:].store_owner[0] or None,
        items=None if items is None else int(items),
        errors=int((~every.has("error", "")).sum()),
        is_opaque=len(rows) > 0 and is_opaque(rows),
        half_life=None if is_notes else half_life(rows.fact_age_s, found, _size_groups(rows)),
        by_age=(_notes_by_age if is_notes else _by_age)(rows[recent], found[recent]),
        by_size=(_notes_by_size if is_notes else _by_size)(rows, found),
        readers=[_reader(tier, tasks) for tier, tasks in asked.by("tier")],
        is_notes=is_notes,
    )


def of_notes(connection: Connection, span: tuple[float, float]) -> list[StoreSummary]:
    """Of each folder of notes that was asked about in that time."""
    rows = Recalls.read(connection, span[0], f"r.kind = '{NOTE_QUESTION}'").between(*span)
    return [describe(*each) for each in stores(rows)]


def _of_questions(rows: Recalls, found: Floats, which: Flags) -> Share | None:
    """The same questions come again and again, so their repeats hardly narrow the interval."""
    return share(found[which] > 0, rows.packed("item")[which])


def _notes_by_age(rows: Recalls, found: Floats) -> list[AgeBand]:
    bands = np.searchsorted(list(NOTE_AGES), rows.fact_age_s, side="right") - 1
    shares = {start_s: _of_questions(rows, found, bands == band) for band, start_s in enumerate(NOTE_AGES)}
    return [NoteAgeBand(start_s, own) for start_s, own in shares.items() if own]


def _notes_by_size(rows: Recalls, found: Floats) -> list[SizeBand]:
    """A folder that has hardly grown has one band."""
    if not len(sizes := rows.store_items):
        return []
    growth = np.log(np.maximum(sizes, 1) / max(sizes.min(), 1))
    count = int(np.clip(growth.max() // math.log(_NOTE_SIZE_STEP), 1, _SIZE_GROUPS))
    groups = np.minimum(count * growth // max(growth.max(), 1e-9), count - 1)
    return [
        SizeBand(float(sizes[which].min()), float(sizes[which].max()), own)
        for which in (groups == group for group in range(count))
        if (own := _of_questions(rows, found, which))
    ]


def _shares(bands: Indices, successes: Floats) -> list[tuple[int, Share]]:
    """Of each band that has any rows."""
    shares = [(band, share(successes[bands == band] > 0)) for band in np.unique(bands).tolist()]
    return [(band, found) for band, found in shares if found]


def _by_age(rows: Recalls, found: Floats) -> list[AgeBand]:
    starts_s = (0, *AGE_EDGES_S)
    return [AgeBand(starts_s[band], own) for band, own in _shares(age_band(rows.fact_age_s), found)]


def _size_groups(rows: Recalls) -> Indices:
    sizes = np.nan_to_num(rows.store_items)
    groups = min(_SIZE_GROUPS, max(1, len(rows) // FEWEST_PROBES))
    edges = np.quantile(sizes, np.arange(1, groups) / groups) if len(rows) else np.array([])
    return np.unique(np.searchsorted(edges, sizes), return_inverse=True)[1]


def _by_size(rows: Recalls, found: Floats) -> list[SizeBand]:
    """A small store holds only young facts, so older ones are left out at every size."""
    sized = np.isfinite(rows.store_items)
    rows, found = rows[sized], found[sized]
    if not len(rows):
        return []
    ages = rows.fact_age_s
    first = _size_groups(rows) == 0
    young = ages <= np.quantile(ages[first], 0.75)
    rows, found = rows[young], found[young]
    groups, sizes = _size_groups(rows), rows.store_items
    return [
        SizeBand(float(sizes[groups == group].min()), float(sizes[groups == group].max()), own)
        for group, own in _shares(groups, found)
    ]


def half_life(ages_s: Floats, found: Floats, groups: Indices) -> HalfLife | None:
    """Fits found = ceiling × 2^(−age / half-life), with a ceiling of its own for each store size.

    None unless old facts are clearly found less often.
    """
    if len(found) < FEWEST_PROBES or (oldest_s := float(ages_s.max())) <= 0:
        return None
    half_lives = np.append(oldest_s * np.geomspace(1e-4, 1e2, 280), math.inf)
    ceilings = np.linspace(0.005, 0.999, 100)
    evidence = np.zeros(len(half_lives))
    for group in range(groups.max() + 1):
        ages, hits = ages_s[groups == group], found[groups == group]
        cells = np.unique(np.round(3 * np.log(np.maximum(ages / oldest_s, 1e-5))), return_inverse=True)[1]
        asked, retrieved = np.bincount(cells), np.bincount(cells, hits)
        kept = 2 ** (-(np.bincount(cells, ages) / asked) / half_lives[:, None])
        # The floor keeps one lucky find of an old fact from outweighing all the rest.
        likelihood = np.zeros((len(half_lives), len(ceilings)))
        for shares, found_here, missed in zip(kept.T, retrieved, asked - retrieved, strict=True):
            chance = np.maximum(shares[:, None] * ceilings, 0.002)
            if found_here:
                likelihood += found_here * np.log(chance)
            if missed:
                likelihood += missed * np.log(1 - chance)
        evidence += likelihood.max(axis=1)
    best = int(evidence.argmax())
    if evidence[best] - evidence[-1] < _DECAY_EVIDENCE:
        return None
    plausible = np.flatnonzero(evidence >= evidence[best] - _INTERVAL_EVIDENCE)
    low, high = max(plausible[0] - 1, 0), min(plausible[-1] + 1, len(half_lives) - 2)
    return HalfLife(
        seconds=float(half_lives[best]),
        low_s=float(half_lives[low]),
        high_s=float(half_lives[high]),
        oldest_s=oldest_s,
    )


def _reader(tier: str, rows: Recalls) -> Reader:
    passed, control, absent = (
        rows.has("outcome", "pass"),
        rows.has("arm", "control"),
        rows.has("kind", "absent"),
    )
    # A control's one or two facts lie at the ends of an easy prompt, and would flatter those places.
    placed = (rows.retrieved != 0) & np.isfinite(rows.position) & ~control
    thirds = np.clip(rows.position[placed] * 3, 0, 2).astype(np.intp)
    return Reader(
        tier=tier,
        found=share(passed[(rows.retrieved == 1) & ~control]),
        control=share(passed[control & ~absent]),
        absent=share(passed[absent]),
        overall=share(passed[~control]),
        by_position=[
            PositionBand(POSITIONS[third], own)
            for third, own in _shares(thirds, passed[placed].astype(float))
        ],
    )
