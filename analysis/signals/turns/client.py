"""One client's turns on one model, and what the findings about them have in common."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from soakd.analysis.judging import cause
from soakd.analysis.judging.clients import (
    MOST_JUDGED,
    OUT_OF_USE_S,
    named,
    series_name,
    still_stands,
    tier_of,
)
from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.like_for_like import baseline_start
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.stats.arrays import known, median
from soakd.analysis.stats.drift.samples import PROVISIONAL_S
from soakd.analysis.stats.drift.verdict import Drift, State
from soakd.common import formatting as say
from soakd.storage.columns import Flags, Floats, Indices
from soakd.storage.history import History
from soakd.storage.owner_calls import OwnerCalls

TURNS_TO_JUDGE, LATEST_TURNS = 12, 30
_AROUND_ONSET, _TURNS_TO_SHOW = 8, 3


@dataclass(frozen=True)
class ClientTurns:
    look: Look
    gateway: str
    client: str | None
    model: str | None
    calls: OwnerCalls  # those of turns

    @property
    def history(self) -> History:
        return self.look.history

    @property
    def name(self) -> str:
        return named(self.client)

    @property
    def series(self) -> str:
        return series_name(self.client, self.model)

    @cached_property
    def tier(self) -> str | None:
        return tier_of(self.calls)

    @cached_property
    def turn_of_call(self) -> Indices:
        """Turns are numbered in the order in which they began."""
        return np.unique(self.calls.turn, return_inverse=True)[1]

    @cached_property
    def first(self) -> OwnerCalls:
        """The first call of each turn."""
        return self.calls[np.unique(self.turn_of_call, return_index=True)[1]]

    @cached_property
    def last(self) -> OwnerCalls:
        return self.calls[len(self.calls) - 1 - np.unique(self.turn_of_call[::-1], return_index=True)[1]]

    def __len__(self) -> int:
        return len(self.first)

    def total(self, of_calls: Floats | Flags) -> Floats:
        """For each turn. What is unknown adds nothing."""
        return np.bincount(self.turn_of_call, np.nan_to_num(of_calls)).astype(np.float64)

    def calls_in(self, turns: slice) -> Flags:
        return np.asarray((self.turn_of_call >= turns.start) & (self.turn_of_call < turns.stop))

    def drift(self, state: State, onset: int | None = None, **figures: float | None) -> Drift:
        times = self.first.ts
        drift = Drift(state=state, samples=len(self), provisional=self.history.end - times[0] < PROVISIONAL_S)
        if state == "too_early" and 1 < len(self) < TURNS_TO_JUDGE:
            spacing_s = (self.history.end - times[0]) / len(self)
            figures["expected_by"] = self.history.end + (TURNS_TO_JUDGE - len(self)) * spacing_s
        if onset is not None:
            drift = replace(drift, shape="step", since=float(times[onset]))
        return replace(drift, **figures)  # type: ignore[arg-type]

    def finding(self, kind: Signal, drift: Drift, summary: str) -> Finding:
        return Finding(
            kind=kind,
            subject=self.gateway,
            series=self.series,
            drift=drift,
            summary=summary,
            control_tier=self.tier,
            client=self.name,
        )

    def too_early(self, kind: Signal) -> Finding:
        summary = f"too early to judge {kind.noun} of {self.series} ({say.count(len(self), 'turn')})"
        return self.finding(kind, self.drift("too_early"), summary)

    def still_stands(self, finding: Finding) -> bool:
        return still_stands(finding, float(self.calls.ts[-1]), self.history.end)

    def note_changes(self, finding: Finding, onset: int) -> None:
        """What came with its onset: on the server, and in what the agent sends."""
        tier = next((each for each in self.look.tiers if each.name == self.tier), None)
        subjects = cause.subjects_of(self.history, tier) if tier else {"host"}
        # A fault need not show in the first turns after its cause.
        times = self.first.ts[onset % _TURNS_TO_SHOW :: _TURNS_TO_SHOW]
        cause.note_coincidences(finding, self.history, {self.gateway, *subjects}, times)
        for part, sizes in (("system prompt", self.first.system_chars), ("tools", self.first.tools_chars)):
            before, after = known(sizes[:onset][-LATEST_TURNS:]), sizes[onset : onset + _AROUND_ONSET]
            old, new = median(before), median(after)
            if old and new is not None and abs(new - old) > 2 * np.ptp(before[: max(1, len(before) - 2)]):
                finding.note(f"Its {part} went from {say.whole(old)} to {say.whole(new)} characters then")


def clients(look: Look) -> Iterator[ClientTurns]:
    for gateway, every in look.history.traffic.by("gateway"):
        rows = every.between(baseline_start(look.history, gateway))
        pairs = [
            ClientTurns(look, gateway, client or None, model or None, calls)
            for client, own in rows[np.isfinite(rows.turn)].by("client")
            for model, calls in own.by("model")
        ]
        # Those in use come first, so that a busy past does not hide a new model.
        recent = look.history.end - OUT_OF_USE_S
        pairs.sort(key=lambda each: (-len(each.calls.between(recent)), -each.calls.ts[-1]))
        yield from pairs[:MOST_JUDGED]
