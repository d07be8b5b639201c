"""Whether to take an upgrade: one side beside another, on the same items."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from soakd.analysis.stats.means import lingering_mean
from soakd.analysis.studies.estimates import FEWEST_UNITS, Contrast, Sample
from soakd.analysis.studies.figures import figure
from soakd.analysis.studies.owners_side import ClientChange
from soakd.analysis.studies.results import value_of
from soakd.analysis.studies.standings import FLOOR, SharedRisk, Standing
from soakd.storage.studies import CACHE_HIT_KEY, Observation

Answer = Literal["take", "dont", "no_difference", "cannot_tell"]
_FLIPPED_BY = 0.5
_LIKELY = 0.1  # a p-value
_FEWEST_TIMINGS = 12
_FIRST_LOOK, _GROWTH = 20, 1.5  # rounds
_LOOKS = 4  # what all of its looks together cost, since each holds the data of those before it
MOST_ROUNDS = 1200


@dataclass(frozen=True, kw_only=True)
class Sides:
    """Rows with the same arm, item and repetition are a pair."""

    old: list[Observation]
    new: list[Observation]
    controls: frozenset[str]  # the arms whose timings count
    timed: tuple[list[Observation], list[Observation]] | None = None  # if not those of `old` and `new`
    memory: str = "memory_bytes"
    wander: float = 0  # how far timings move between the sides' times by themselves
    clients: Sequence[ClientChange] = ()  # the owner's own calls


@dataclass(frozen=True, kw_only=True)
class Compared:
    name: str  # of the figure
    arm: str | None
    contrast: Contrast | None
    standing: Standing
    is_needed: bool  # there is no answer without it
    client: str | None = None  # for a figure of the owner's own calls

    @property
    def is_no_worse(self) -> bool:
        if self.contrast is None:
            return not self.is_needed
        return self.standing == "better" or self.contrast.is_no_worse

    @property
    def is_in_doubt(self) -> bool:
        """The owner's calls cannot be had at will, so only a likely loss in them holds up an answer."""
        if not self.client:
            return not self.is_no_worse
        return bool(self.contrast and self.contrast.looks_worse and self.contrast.p < _LIKELY)


@dataclass(frozen=True, kw_only=True)
class Flip:
    arm: str
    item: str
    is_loss: bool
    passes: tuple[tuple[int, int], tuple[int, int]]  # and runs, on each side
    task_ids: tuple[int, int]  # a run on each side that shows it


@dataclass(frozen=True, kw_only=True)
class UpgradeResult:
    answer: Answer
    figures: list[Compared]
    flips: list[Flip]
    errors: tuple[int, int]
    tasks: tuple[int, int]
    too_weak: list[str]  # arms that neither side passes, and that so cannot show a loss
    clients: Sequence[ClientChange] = ()

    @property
    def is_settled(self) -> bool:
        return self.answer == "dont" or not any(each.is_in_doubt for each in self.figures)

    def standing(self, wanted: Standing) -> list[Compared]:
        return [each for each in self.figures if each.standing == wanted]


def _pair(row: Observation) -> Hashable:
    return row.arm, row.item, row.repetition


def _is_hit(row: Observation) -> bool:
    return row.labels.get(CACHE_HIT_KEY) == "true"


def _contrast(
    name: str,
    sides: tuple[list[Observation], list[Observation]],
    wanted: Callable[[Observation], bool],
    wander: float = 0,
    source: str | None = None,
) -> Contrast | None:
    old, new = (
        Sample(
            figure(name),
            ((_pair(r), v) for r in filter(wanted, rows) if (v := value_of(r, source or name)) is not None),
        )
        for rows in sides
    )
    return new.against(old, lingers=True, wander=wander)


def _cost_per_pass(sides: Sides, arms: set[str]) -> Contrast | None:
    """Failed tasks cost too. The interval allows for the noise of the passes, by the delta method."""
    old, new = (
        {
            _pair(r): (r.figures["cost_usd"], r.outcome == "pass")
            for r in rows
            if r.arm in arms and "cost_usd" in r.figures and r.outcome != "skipped" and not _is_hit(r)
        }
        for rows in (sides.old, sides.new)
    )
    if len(shared := [pair for pair in old if pair in new]) < FEWEST_UNITS:
        return None
    before, after = (np.array([side[pair] for pair in shared], dtype=float) for side in (old, new))
    (old_cost, old_rate), (new_cost, new_rate) = before.mean(axis=0), after.mean(axis=0)
    if not old_rate or not new_rate:
        return None
    kind = figure("cost_per_pass_usd")
    if not old_cost or not new_cost:
        samples = (Sample(kind, enumerate((x[:, 0] / x[:, 1].mean()).tolist())) for x in (after, before))
        return Sample.against(*samples)
    sway = after @ [1 / new_cost, -1 / new_rate] - before @ [1 / old_cost, -1 / old_rate]
    *ends, p = lingering_mean(math.log(new_cost / new_rate * old_rate / old_cost) + sway, sides.wander)
    value, low, high = map(math.exp, ends)
    return Contrast(
        figure=kind,
        is_ratio=True,
        value=value,
        low=low,
        high=high,
        before=float(old_cost / old_rate),
        p=p,
        pairs=len(shared),
    )


def _contrasts(sides: Sides) -> Iterator[tuple[str, str | None, Contrast | None, bool]]:
    both = sides.old, sides.new
    timed, arms = sides.timed or both, list(dict.fromkeys(row.arm for row in [*sides.old, *sides.new]))
    own = [arm for arm in arms if arm not in sides.controls]

    def pass_rate(arm: str) -> Contrast | None:
        return _contrast("pass_rate", both, lambda row: row.arm == arm and not _is_hit(row))

    for arm in sorted(arms, key=lambda arm: arm in sides.controls):
        yield "pass_rate", arm, pass_rate(arm), True
    timing = sides.controls.intersection(arms) or set(own)

    def of_timings(name: str, *, of_hits: bool = False) -> Contrast | None:
        source = "ttft_s" if of_hits else name
        found = _contrast(
            name, timed, lambda r: r.arm in timing and _is_hit(r) == of_hits, sides.wander, source
        )
        return found if found and found.pairs >= _FEWEST_TIMINGS else None

    yield "ttft_s", None, of_timings("ttft_s"), True
    yield "decode_tps", None, of_timings("decode_tps"), False
    if cached := of_timings("cached_ttft_s", of_hits=True):
        yield "cached_ttft_s", None, cached, False
    yield sides.memory, None, _contrast(sides.memory, timed, lambda r: not _is_hit(r)), False
    yield "cost_per_pass_usd", None, _cost_per_pass(sides, set(own or arms)), False


def _flips(sides: Sides) -> Iterator[Flip]:
    runs = defaultdict[tuple[str, str], tuple[list[Observation], list[Observation]]](lambda: ([], []))
    for side, rows in enumerate((sides.old, sides.new)):
        for row in rows:
            if row.outcome != "skipped" and not _is_hit(row):
                runs[row.arm, row.item][side].append(row)
    for (arm, item), (old, new) in runs.items():
        before, after = ([row for row in rows if row.outcome == "pass"] for rows in (old, new))
        if old and new and abs(change := len(after) / len(new) - len(before) / len(old)) > _FLIPPED_BY:
            shown = [
                next(r for r in reversed(rows) if (r.outcome == "pass") == passes)
                for rows, passes in ((old, change < 0), (new, change > 0))
            ]
            yield Flip(
                arm=arm,
                item=item,
                is_loss=change < 0,
                passes=((len(before), len(old)), (len(after), len(new))),
                task_ids=(shown[0].task_id, shown[1].task_id),
            )


def _of_clients(clients: Sequence[ClientChange]) -> Iterator[Compared]:
    family = SharedRisk.of(contrast for each in clients for contrast in each.contrasts.values())
    for each in clients:
        for name, contrast in each.contrasts.items():
            standing = family.standing(contrast)
            yield Compared(
                name=name, arm=None, contrast=contrast, standing=standing, is_needed=False, client=each.client
            )


def compare_sides(sides: Sides, looks: float = 1) -> UpgradeResult:
    """`looks` divides the risk of a false difference, for one who asks more than once."""
    found = list(_contrasts(sides))
    family = SharedRisk.of((contrast for _, _, contrast, _ in found), looks)
    figures = [
        Compared(
            name=name, arm=arm, contrast=contrast, standing=family.standing(contrast), is_needed=is_needed
        )
        for name, arm, contrast, is_needed in found
    ]
    figures += _of_clients(sides.clients)
    rates = [each for each in figures if each.name == "pass_rate"]
    weak = [
        each.arm or ""
        for each in rates
        if each.contrast and max(each.contrast.before, each.contrast.after) <= FLOOR
    ]
    telling = [each.arm for each in rates if each.arm not in sides.controls] or [each.arm for each in rates]
    standings = {each.standing for each in figures}
    answer: Answer = "take" if "better" in standings else "no_difference"
    if "worse" in standings:
        answer = "dont"
    elif any(each.is_in_doubt for each in figures) or set(telling) <= set(weak):
        answer = "cannot_tell"
    old, new = ([row.outcome for row in rows if row.outcome != "skipped"] for rows in (sides.old, sides.new))
    return UpgradeResult(
        answer=answer,
        figures=figures,
        flips=sorted(_flips(sides), key=lambda flip: not flip.is_loss),
        errors=(old.count("error"), new.count("error")),
        tasks=(len(old), len(new)),
        too_weak=weak,
        clients=sides.clients,
    )


class Stopping:
    """When a running comparison looks at its data, and whether it may stop."""

    def __init__(self, rounds_in_a_lap: int) -> None:
        """It does not stop before every one of the user's tasks has had its turn."""
        self._next_look = float(max(_FIRST_LOOK, rounds_in_a_lap))
        self._gain_looks = 0

    def is_over(self, rounds: int, sides: Callable[[], Sides]) -> bool:
        if rounds < self._next_look:
            return rounds >= MOST_ROUNDS
        self._next_look *= _GROWTH
        found = self.conclude(sides())
        # A gain that is seen but not yet proved is worth two more looks.
        is_hopeful = any(
            e.contrast and e.contrast.matters and e.contrast.gain > 0 for e in found.standing("open")
        )
        self._gain_looks += found.is_settled and found.answer == "no_difference" and is_hopeful
        return found.is_settled and not (
            found.answer == "no_difference" and is_hopeful and self._gain_looks <= 2
        )

    def conclude(self, sides: Sides) -> UpgradeResult:
        return compare_sides(sides, _LOOKS)
