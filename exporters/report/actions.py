"""What was done during the run, and what followed. Only an investigation or a restart's measure proves it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from soakd.analysis.stats.arrays import median
from soakd.common import formatting as say
from soakd.common.terminal import one_line
from soakd.common.units import DAY, HOUR, MINUTE
from soakd.health import restart_wording
from soakd.health.agent_figures import AgentNow, agents_between
from soakd.health.waits.suggestions import Suggestion
from soakd.storage import queries
from soakd.storage.connection import Connection
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import History
from soakd.storage.investigations import CHANGES, changes_of
from soakd.storage.private_text.hiding import HIDDEN_NOTE
from soakd.storage.records import Event, Incident, Investigation, Restart

Result = Literal["better", "worse", "mixed", "no change", "unclear"]
_Effect = tuple[Result, str]

_KINDS = (*CHANGES, EventKind.CONFIG_CHANGED, EventKind.NOTE)  # the most telling first
_TOGETHER_S, _SOON_S = 10 * MINUTE, 6 * HOUR  # in a long run
_SLOWEST_RECOVERY_S = 7 * DAY
_FREED = 0.8  # of its memory, at most, is left to a process whose restart freed some
_FIGURES: dict[str, tuple[str, say.Unit, int]] = {  # with the sign of a change for the better
    "p50_wait_s": ("the median wait", say.long_duration, -1),
    "finished_ratio": ("finished turns", say.percent, 1),
    "flawed_ratio": ("flawed replies", say.percent, -1),
}
_WAIT_SHARE, _SHARE_POINTS = 0.5, 0.1  # that a day differs by before it is worth telling
_FEWEST_TURNS, _MOST_NOTES = 12, 8
_NOTE_CHARACTERS = 120
_ANSWERS: dict[str | None, Result] = {"worse": "worse", "better": "better", "no_change": "no change"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Action:
    ts: float
    result: Result
    text: str


@dataclass(frozen=True, kw_only=True)
class Deeds:
    """What the history does not hold."""

    restarts: Sequence[Restart]
    around_notes: Mapping[float, AgentNow | None]  # by a note's time: the day after it, beside the day before


def read_deeds(connection: Connection, history: History, since: float) -> Deeds:
    times = [note.ts for note in _notes(history)[-_MOST_NOTES:]]
    return Deeds(
        restarts=[restart for restart in queries.read(connection, Restart) if restart.ts >= since],
        around_notes={ts: agents_between(connection, ts, ts + DAY, DAY).total for ts in times},
    )


def _notes(history: History) -> list[Event]:
    """The owner's. One that soakd wrote has a `detail`."""
    return [event for event in history.events if event.kind == EventKind.NOTE and event.detail is None]


def actions(
    history: History, incidents: Sequence[Incident], suggestions: Sequence[Suggestion], deeds: Deeds
) -> list[Action]:
    """In order of time."""
    found = _Occasions(history, incidents, deeds)
    restarts = [restart for restart in deeds.restarts if not restart.dry_run]
    mended = [Action(ts=x.mended.ts, result="better", text=x.text) for x in suggestions if x.mended]
    others = (found.told(events) for events in found.each if not _is_soakds(events, restarts))
    return sorted([*map(_of_restart, restarts), *mended, *others], key=lambda action: action.ts)


def _is_soakds(events: list[Event], restarts: Sequence[Restart]) -> bool:
    lead = events[0]
    return lead.kind == EventKind.RESTARTED and any(
        restart.watch == lead.subject and 0 <= lead.ts - restart.ts < _TOGETHER_S for restart in restarts
    )


def _of_restart(restart: Restart) -> Action:
    result: Result = "better" if restart.helped else "unclear" if restart.helped is None else "no change"
    return Action(ts=restart.ts, result=result, text=restart_wording.account(restart))


class _Occasions:
    """An upgrade, its restart and the note about it are one occasion."""

    def __init__(self, history: History, incidents: Sequence[Incident], deeds: Deeds) -> None:
        self._history, self._deeds = history, deeds
        start, end = history.span or (0, 0)
        self._together_s, self._soon_s = (
            min(_TOGETHER_S, (end - start) / 50),
            min(_SOON_S, (end - start) / 20),
        )
        changes = (event for event in history.events if event.kind in _KINDS[:-1])
        self.each: list[list[Event]] = []
        for event in sorted([*changes, *_notes(history)], key=lambda event: event.ts):
            if not (self.each and self._belongs(event, self.each[-1])):
                self.each.append([])
            self.each[-1].append(event)
        for events in self.each:
            events.sort(key=lambda event: _KINDS.index(EventKind(event.kind)))
        self._open = [each for each in incidents if each.closed_ts is None]
        self._began = [(self._before_its_start(each), each) for each in incidents]
        self._ended = [(self._before_its_end(each), each) for each in incidents]

    def _belongs(self, event: Event, events: list[Event]) -> bool:
        return event.ts - events[0].ts <= self._together_s and self._concern(
            events, {event.subject or "soakd"}
        )

    def _concern(self, events: list[Event], subjects: set[str]) -> bool:
        """A tier and its watched server are one, and a note or a change of the host may concern anything."""
        watches = {name: facts.get("watch") or name for name, facts in self._history.tiers.items()}
        ours, theirs = (
            {watches.get(name, name) for name in names}
            for names in ({event.subject or "soakd" for event in events}, subjects)
        )
        return bool(ours & theirs or (ours | theirs) & {"soakd", "host"})

    def _near(self, incident: Incident, earliest: float, latest: float) -> list[list[Event]]:
        subjects = {incident.subject, *(key.partition("/")[0] for key in incident.evidence)}
        return [x for x in self.each if earliest <= x[0].ts <= latest and self._concern(x, subjects)]

    def _before_its_start(self, incident: Incident) -> list[Event] | None:
        start = min(began(incident), incident.opened_ts)  # a leak is dated from its process's last start
        near = self._near(incident, start - self._soon_s, start + self._together_s)
        return min(near, key=lambda events: abs(events[0].ts - start), default=None)

    def _before_its_end(self, incident: Incident) -> list[Event] | None:
        """The last thing that was done while it lasted. A verdict may take days to recover."""
        if incident.resolution != "recovered" or incident.closed_ts is None:
            return None
        earliest = max(began(incident) + self._together_s, incident.closed_ts - _SLOWEST_RECOVERY_S)
        near = self._near(incident, earliest, incident.closed_ts + 1)
        return near[-1] if near else None

    def told(self, events: list[Event]) -> Action:
        tested = self._tested(events)
        incidents = list(self._incidents(events))
        agents_day = self._agents_day(events, {result for result, _ in incidents})
        effects = [*tested, *self._freed(events), *agents_day, *incidents]
        results = {result for result, _ in effects}
        overall: Result = "mixed"
        if not results >= {"better", "worse"}:
            overall = next((x for x in ("worse", "better", "no change") if x in results), "unclear")
        texts = [text for _, text in effects] or ["Its effect is not known"]
        return Action(
            ts=events[0].ts, result=overall, text=say.sentences(*_named(events, bool(tested)), *texts)
        )

    def _tested(self, events: list[Event]) -> list[_Effect]:
        times = {event.ts for event in events}

        def is_about_it(investigation: Investigation) -> bool:
            return any(change.ts in times for change in changes_of(investigation)[:1])

        return [
            (_ANSWERS[each.answer], f"{each.tier}: {each.explanation}")
            for each in self._history.investigations
            if each.answer in _ANSWERS and is_about_it(each)
        ]

    def _freed(self, events: list[Event]) -> Iterator[_Effect]:
        trees, reach_s = self._history.trees, self._soon_s / 6
        for event in (event for event in events if event.kind == EventKind.RESTARTED):
            before, after = (
                median(rows[rows.has("name", event.subject or "")].held_bytes)
                for start in (event.ts - reach_s, event.ts + 1)
                for rows in [trees.between(start, start + reach_s)]
            )
            if before and after and after < _FREED * before:
                text = f"Its memory fell from {say.format_size(before)} to {say.format_size(after)}"
                lasting = [x for x in self._open if x.subject == event.subject and x.opened_ts < event.ts]
                yield "better", text + "".join(f", but incident {x.id} went on" for x in lasting[:1])

    def _incidents(self, events: list[Event]) -> Iterator[_Effect]:
        def named(pairs: list[tuple[list[Event] | None, Incident]]) -> str:
            numbers = [str(incident.id) for occasion, incident in pairs if occasion is events]
            return f"Incident{'s' * (len(numbers) > 1)} {say.listing(numbers)}" if numbers else ""

        if names := named(self._ended):
            yield "better", f"{names} ended after it"
        if names := named(self._began):
            yield "worse", f"{names} followed"

    def _agents_day(self, events: list[Event], expected: set[Result]) -> Iterator[_Effect]:
        """Days differ by themselves, so a change that no incident bears out has to be twice as large."""
        agent = next(filter(None, (self._deeds.around_notes.get(event.ts) for event in events)), None)
        if not agent or not agent.usual or agent.latest.turns < _FEWEST_TURNS:
            return
        for figure, (name, unit, sign) in _FIGURES.items():
            before, after = getattr(agent.usual, figure), getattr(agent.latest, figure)
            if before is None or after is None:
                continue
            result: Result = "better" if sign * (after - before) > 0 else "worse"
            least = _SHARE_POINTS if unit is say.percent else _WAIT_SHARE * min(before, after)
            if abs(after - before) > least * (1 if result in expected else 2):
                yield result, f"In a day, {name} went from {unit(before)} to {unit(after)}"


def began(incident: Incident) -> float:
    return incident.since or incident.opened_ts


def _named(events: list[Event], is_tested: bool) -> Iterator[str]:
    """An investigation's answer names the change itself."""
    lead = events[0]
    if lead.kind != EventKind.NOTE and not is_tested:
        text = one_line(lead.message, _NOTE_CHARACTERS)
        yield text if (lead.subject or "") in text or lead.subject == "soakd" else f"{lead.subject}: {text}"
    for note in [event for event in events if event.kind == EventKind.NOTE][:1]:
        if note.message != HIDDEN_NOTE:
            yield f"You noted “{one_line(note.message, _NOTE_CHARACTERS)}”"
        elif note is lead:
            yield "A change that you noted"
