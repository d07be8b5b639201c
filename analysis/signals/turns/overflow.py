"""The agent's prompts do not fit the window, and the server cuts or refuses them. It needs no baseline."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from soakd.analysis.judging import cause
from soakd.analysis.judging.clients import by_model, named, still_stands, tier_of
from soakd.analysis.judging.finding import Finding, without_baseline
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.signals.traffic import TRAFFIC_PROMPT_CHART
from soakd.analysis.stats.arrays import latest, quantile, trailing
from soakd.common import formatting as say
from soakd.common.units import DAY
from soakd.common.wait_causes import LLAMA_SERVER, OLLAMA
from soakd.storage import records
from soakd.storage.columns import Floats
from soakd.storage.history import History
from soakd.storage.owner_calls import OwnerCalls

OVERFLOW = Signal(
    name="traffic_truncation",
    subject="gateway",
    degrading_when="three of a client's latest 100 prompts in a day, or all so far, were cut or refused "
    "for the window, and none as long has fitted since. A refusal that its turn gets over does not count",
    noun="prompts that were cut",
    label="the prompts that were cut",
    advice="Raise the context window of {model}",
    group="prompts",
    echoes=("truncation",),
    is_seen_directly=True,
    charts=(TRAFFIC_PROMPT_CHART,),
)

_LATEST_PROMPTS, _FEWEST_LOST = 100, 3
_CHARACTERS_A_TOKEN, _ROOM_TO_GROW = 4, 2
_SETTINGS = {
    OLLAMA: " (OLLAMA_CONTEXT_LENGTH, or any `num_ctx` that overrides it)",
    LLAMA_SERVER: " (--ctx-size)",
}


@dataclass(frozen=True)
class _Overflow:
    client: str
    lost: OwnerCalls  # among its latest prompts
    of: int
    since: float


def findings(look: Look) -> Iterator[Finding]:
    for gateway, model, every in by_model(look.history):
        rows = every[np.isfinite(every.truncated) | every.has("error", records.OVERFLOW)]
        if not len(rows):
            continue
        finding = Finding(
            kind=OVERFLOW,
            subject=gateway,
            series=model,
            drift=without_baseline(False, len(rows)),
            summary=f"the server cut {int(np.nansum(rows[-_LATEST_PROMPTS:].truncated)) or 'none'} of the "
            f"last {say.count(len(rows[-_LATEST_PROMPTS:]), 'prompt')} to {model or 'the model'}",
            control_tier=tier_of(rows),
        )
        if found := [each for client, own in rows.by("client") if (each := _overflow(named(client), own))]:
            _tell(finding, look.history, rows, sorted(found, key=lambda each: -len(each.lost)))
        if still_stands(finding, float(rows.ts[-1]), look.history.end):
            yield finding


def _overflow(client: str, calls: OwnerCalls) -> _Overflow | None:
    is_cut, is_refused = calls.truncated > 0, calls.has("error", records.OVERFLOW)
    # An agent may learn of the window from a refusal, compact, and go on.
    ends = calls[len(calls) - 1 - np.unique(calls.turn[::-1], return_index=True)[1]]
    is_lost = is_cut | (is_refused & ~np.isin(calls.turn, ends.turn[ends.has("error", "")]))
    first = max(len(calls) - _LATEST_PROMPTS, int(np.searchsorted(calls.ts, calls.ts[-1] - DAY)))
    lost, of_turns = calls[first:][is_lost[first:]], np.isfinite(calls.turn)
    if len(lost) < _FEWEST_LOST and not (of_turns.any() and is_cut[of_turns].all() and len(lost)):
        return None
    after = calls.between(lost.ts[-1])[1:]
    if (_sizes(after[after.has("error", "")]) >= (quantile(_sizes(lost), 0.5) or math.inf)).any():
        return None
    times = calls.ts[is_lost]
    return _Overflow(client, lost, len(calls) - first, float(times[-1 - trailing(np.diff(times) <= DAY)]))


def _sizes(calls: OwnerCalls) -> Floats:
    """In tokens, as they were sent."""
    characters = calls.system_chars + calls.tools_chars + calls.history_chars
    return np.where(np.isnan(characters), calls.sent_tokens, characters / _CHARACTERS_A_TOKEN)


def _tell(finding: Finding, history: History, rows: OwnerCalls, found: list[_Overflow]) -> None:
    worst, model = found[0], finding.series or "the model"
    window, longest = latest(rows.context_tokens), quantile(_sizes(worst.lost), 1)
    did = "silently cut" if 2 * (worst.lost.truncated > 0).sum() >= len(worst.lost) else "refused"
    size = f" ({say.count(window, 'token')})" if window else ""
    finding.drift = without_baseline(True, len(rows), worst.since)
    finding.cause, finding.client = "context", worst.client
    finding.retell(
        f"{worst.client} overflows the context window of {model}{size}: the server {did} "
        f"{len(worst.lost)} of its last {say.count(worst.of, 'prompt')}{say.since(worst.since)}"
    )
    finding.note(f"The longest had about {say.figure(longest)} tokens" if longest else None)
    finding.note(*(f"The prompts of {other.client} overflow too" for other in found[1:]))
    needed = _ROOM_TO_GROW * max(longest or 0, window or 0)
    larger = f" to {2 ** round(math.log2(needed)):,} tokens or more" if needed else ""
    setting = _SETTINGS.get(history.servers.get(finding.subject, ""), "")
    finding.advice = (
        f"Raise the context window of {model}{larger}{setting}, "
        f"and give {worst.client} its size, so that it compacts in time"
    )
    cause.note_coincidences(finding, history, {finding.control_tier, finding.subject}, rows.ts)
