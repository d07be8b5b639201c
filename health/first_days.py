"""What the owner of a young run wants to know: what works, when each first verdict is due, and what to do."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from soakd.common import formatting as say
from soakd.common.units import DAY
from soakd.health import gap_wording
from soakd.health.snapshot import Snapshot, TierNow
from soakd.health.state import next_step
from soakd.health.unknown import UNKNOWN
from soakd.storage.gaps import Gap
from soakd.storage.records import ProcessSample

_YOUNG_S = 3 * DAY  # until then, verdicts are provisional
_ADD_A_GATEWAY = (
    "Put a gateway in front of your agent, to have its own calls measured. `soakd why` shows how."
)
_ADD_A_DESTINATION = "Add a destination under `[notify]`, to be told when something goes wrong."


@dataclass(frozen=True)
class MeasuredPart:
    name: str
    works: bool | None  # None until it has been tried
    text: str


@dataclass(frozen=True)
class AwaitedVerdict:
    subject: str
    signal: str
    due_ts: float | None  # of its first series, at the pace so far


def is_young(began_ts: float | None, now_ts: float) -> bool:
    return now_ts - (began_ts or now_ts) < _YOUNG_S


def parts(now: Snapshot) -> Iterator[MeasuredPart]:
    """An incident, or a gap that has a reason, overrules what was last measured."""
    told: dict[str, tuple[bool | None, str]] = {
        gap.subject: (None if _is_normal(gap) else False, say.capitalised(gap_wording.summary([gap])))
        for gap in sorted(now.health.gaps, key=_is_normal, reverse=True)
        if gap.is_whole and not gap_wording.is_pending(gap)
    }
    told |= {x.subject: (False, f"It has an open incident, number {x.id}") for x in reversed(now.health.open)}
    for part in _as_measured(now):
        works, text = told.get(part.name, (part.works, part.text))
        yield MeasuredPart(part.name, works, say.sentences(text))


def _is_normal(gap: Gap) -> bool:
    return gap.reason == "giving_way" or gap_wording.is_pending(gap)


def _as_measured(now: Snapshot) -> Iterator[MeasuredPart]:
    for each in now.arrivals:
        is_down = each.outlasts_the_daemon is None
        works = False if is_down or each.is_bypassed else bool(each.last_call_ts) or None
        yield MeasuredPart(each.gateway, works, "The gateway does not answer." if is_down else each.text)
    yield from map(_tier, sorted(now.tiers, key=lambda each: each.tier))
    tiers = {each.tier for each in now.tiers}
    yield from (_tree(each) for each in now.processes if each.name not in ("soakd", *tiers))
    if now.host and (available := now.host.mem_available_bytes) is not None:
        yield MeasuredPart("host", True, f"It is sampled, and has {say.format_size(available)} available.")
    for sent in now.caveats.destinations:
        text = f"A message was sent on {say.moment(sent.last_sent_ts)}." if sent.last_sent_ts else None
        works = False if sent.problem else bool(text) or None
        yield MeasuredPart(sent.destination, works, sent.problem or text or "No message has been sent yet.")


def _tier(tier: TierNow) -> MeasuredPart:
    if tier.down_since:
        return MeasuredPart(tier.tier, False, f"It has been down since {say.moment(tier.down_since)}.")
    if not tier.graded:
        errors = tier.outcomes["error"]
        text = f"{say.count(errors, 'task')} ended in an error." if errors else "It has had no task yet."
        return MeasuredPart(tier.tier, False if errors else None, text)
    speed = f", with its first token in {say.seconds(tier.ttft_s.present)}" if tier.ttft_s.present else ""
    return MeasuredPart(tier.tier, True, f"It answers{speed}.")


def _tree(tree: ProcessSample) -> MeasuredPart:
    if tree.anon_bytes is None:
        return MeasuredPart(
            tree.name, False, "It cannot be read." if tree.processes else "It is not running."
        )
    held = say.format_size(tree.anon_bytes + (tree.swap_bytes or 0))
    return MeasuredPart(tree.name, True, f"Its memory is watched, and it holds {held}.")


def awaited(now: Snapshot) -> list[AwaitedVerdict]:
    """Of each signal that has no verdict on any of its subject's series. The soonest first."""
    due, judged = defaultdict[tuple[str, str], list[float]](list), set()
    for verdict in now.health.verdicts:
        key = verdict.subject, verdict.signal
        due_ts = (verdict.detail or {}).get("expected_by")
        if verdict.state == "too_early":
            due[key] += filter(None, [due_ts])
        elif verdict.state == UNKNOWN and due_ts:  # measuring has stopped, so its date no longer holds
            due[key] += []
        else:
            judged.add(key)
    # What has not been measured at all has no verdict to wait for, and so no date.
    silent = {gap.subject for gap in now.health.gaps if gap.is_whole}
    expected = [(each.gateway, "agent_slow") for each in now.gateways if each.url and not each.calls]
    expected += [(each.tier, "ttft") for each in now.tiers if not each.graded or each.tier in silent]
    due.update({key: [] for key in expected if key not in due})
    found = [
        AwaitedVerdict(*key, min(times, default=None)) for key, times in due.items() if key not in judged
    ]
    return sorted(found, key=lambda each: each.due_ts or float("inf"))


def one_next_step(now: Snapshot) -> str:
    """What keeps soakd from measuring comes before what would let it measure more."""
    steps = (
        *map(next_step, now.health.open),
        *(gap_wording.explanation([gap]) for gap in now.health.gaps if not _is_normal(gap)),
        now.next_step,
        *(each.advice for each in now.suggestions),
        not now.gateways and _ADD_A_GATEWAY,
        not now.caveats.destinations and _ADD_A_DESTINATION,
    )
    return next((step for step in steps if step), "Leave it running. Nothing else needs doing.")
