"""The agent's turns go wrong: they do not finish, their tool calls break, or they loop."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.signal import Signal
from soakd.analysis.signals.turns.client import LATEST_TURNS, TURNS_TO_JUDGE, ClientTurns
from soakd.analysis.stats.arrays import median, trailing
from soakd.analysis.stats.rise import lasting_rise
from soakd.common import formatting as say
from soakd.common.known_agents import KNOWN_AGENTS
from soakd.common.units import DAY, HOUR
from soakd.storage import series as sources
from soakd.storage.columns import Flags, Floats
from soakd.storage.records import ABANDONED, CANCELLED, MODELS_MISTAKES, OVERFLOW

UNFINISHED = Signal(
    name="agent_unfinished",
    subject="gateway",
    degrading_when="the share of turns that fail or are given up has doubled, by 20 points or more; "
    "or most of the latest did",
    noun="the unfinished turns",
    unit=say.percent,
    preposition="of",
    label="the unfinished turns",
    advice="Read the server's log for why calls fail",
    echoes=("availability",),
    rank=1030,
    place_in_report=0,
    is_seen_directly=True,
    charts=(
        Chart(
            title="your agent's turns that finish",
            unit="ratio",
            source=sources.TURNS,
            lines={"finished": "finished"},
            is_routine=True,
        ),
    ),
)
FLAWS = Signal(
    name="agent_flaws",
    subject="gateway",
    degrading_when="the share of tool calls, or of replies, with a `flaw` has doubled, by 10 points or more; "
    "or half of the latest have one",
    noun="the flawed replies",
    unit=say.percent,
    preposition="of",
    label="the flawed replies",
    advice="Check the model's chat template and the server's tool-call parser",
    echoes=("answers", "served_model"),
    rank=1020,
    place_in_report=0,
    is_seen_directly=True,
    charts=(
        Chart(
            title="your agent's replies with a flaw",
            unit="ratio",
            source=sources.CLIENT_CALLS,
            lines={"flawed": "flawed"},
        ),
    ),
)
LOOP = Signal(
    name="agent_loop",
    subject="gateway",
    degrading_when="three of the last 20 turns had the same tool, arguments and result 6 times in a row, "
    "one of the last 5 had them 25 times, or one request was sent 20 times without a pause",
    columns="traffic.repeats traffic.resent",
    noun="the loops",
    preposition="of",
    label="the loops",
    advice="Stop that turn, and limit the tool calls of a turn in your agent's settings",
    rank=1010,
    is_seen_directly=True,
    charts=(
        Chart(
            title="repeats of one call in a turn",
            unit="count",
            source=sources.TURNS,
            lines={"median": "repeats"},
        ),
    ),
)

_TEMPLATE = "Check the chat template of {model}, and that the server parses its tool calls"
_WEAK_MODEL = "Go back to the model, quantization and temperature that worked, or offer fewer tools"
_FLAWS = {
    "tool_as_text": ("tool calls come back as plain text", _TEMPLATE),
    "bad_tool_call": ("tool calls have broken JSON", _TEMPLATE),
    "unknown_tool": ("it calls tools that do not exist", _WEAK_MODEL),
    "bad_arguments": ("tool calls have arguments that their tools do not take", _WEAK_MODEL),
    "empty": ("replies are empty, with neither text nor a tool call", _TEMPLATE),
    "token_limit": (
        "replies and tool calls are cut at the token limit",
        "Raise the agent's limit on output tokens, or turn thinking off",
    ),
    "repeat_limit": (
        "replies repeat themselves without end",
        "Check the chat template and the stop tokens of {model}, and its repeat penalty",
    ),
}
_PARSER = {"Ollama": " (TEMPLATE in its Modelfile)", "llama-server": " (--jinja, --chat-template)"}
_FEWEST_GOOD_TURNS, _FEWEST_BAD_TURNS = 3, 6
_MORE_FLAWS, _PLAINLY_FLAWED = 0.1, 0.5
_MORE_UNFINISHED, _PLAINLY_UNFINISHED, _MORE_LEFT_OPEN = 0.2, 0.75, 0.5
_NO_WEIGHT = 1e-6
_LATEST = 8  # turns, in which what is plainly wrong needs no baseline
_MOST_FLAWS_A_TURN = 2  # that count, since an agent may retry the same mistake
_CALLS_TO_A_FAILURE = 50  # assumed, until more have been seen
_FAILURES_EVIDENCE = 10  # in nats
_LOOP, _LONG_LOOP, _RESENT = 6, 25, 20
_MOSTLY_TOOLS = 0.8  # a turn that waits in its tools is polling


@dataclass(frozen=True)
class _Trouble:
    onset: int
    now: float
    before: float | None  # None if it was never well

    def told(self, turns: ClientTurns) -> str:
        if self.before is None:
            return f"from its first turn on {say.moment(turns.first.ts[0])}"
        return f"up from {say.percent(self.before)}{say.since(turns.first.ts[self.onset])}"


def _risen(shares: Floats, weights: Floats, least: float) -> _Trouble | None:
    rise = lasting_rise(shares, least, weights)
    if rise and np.count_nonzero(shares[rise.onset :]) > _FEWEST_BAD_TURNS:
        return _Trouble(rise.onset, rise.now, rise.before)
    return None


def _plain(shares: Floats, weights: Floats, least: float) -> _Trouble | None:
    """So much of the latest turns is wrong that it needs no baseline."""

    def mean(part: slice) -> float:
        return float(np.average(shares[part], weights=weights[part]))

    if np.count_nonzero(shares[-_LATEST:]) < _FEWEST_BAD_TURNS or mean(slice(-_LATEST, None)) < least:
        return None
    onset = len(shares) - 1 - int(np.cumsum(((shares - least / 2) * weights)[::-1]).argmax())
    if onset < _FEWEST_GOOD_TURNS:
        return _Trouble(0, mean(slice(None)), None)
    return _Trouble(onset, mean(slice(onset, None)), mean(slice(onset)))


def _steady(kind: Signal, turns: ClientTurns, shares: Floats, weights: Floats, of: str) -> Finding:
    if len(shares) < TURNS_TO_JUDGE:
        return turns.too_early(kind)
    usual, now = (float(np.average(shares[-n:], weights=weights[-n:])) for n in (len(shares), LATEST_TURNS))
    drift = turns.drift("stable", baseline=usual, current=now)
    return turns.finding(kind, drift, f"{say.percent(now)} of the latest {of}")


def _troubled(kind: Signal, turns: ClientTurns, trouble: _Trouble, summary: str) -> Finding:
    drift = turns.drift("degrading", trouble.onset, baseline=trouble.before, current=trouble.now)
    finding = turns.finding(kind, drift, summary)
    turns.note_changes(finding, trouble.onset)
    return finding


def unfinished(turns: ClientTurns) -> Finding | None:
    last = turns.last
    failed = ~last.has("error", "", OVERFLOW, *MODELS_MISTAKES)
    ones, advice = np.ones(len(turns)), UNFINISHED.advice
    trouble = _risen(failed * ones, ones, _MORE_UNFINISHED) or _plain(
        failed * ones, ones, _PLAINLY_UNFINISHED
    )
    if trouble and _is_not_by_length(turns, failed, trouble.onset):
        error = Counter(last.error[trouble.onset :][failed[trouble.onset :]]).most_common(1)[0][0]
        how, is_given_up = f"fail ({error})", error in (CANCELLED, ABANDONED)
        if is_given_up:
            agent = KNOWN_AGENTS.get(turns.client or "")
            setting = f" ({agent.timeout})" if agent and agent.timeout else ""
            how, advice = "are given up", f"Run `soakd why`, and raise the agent's timeout{setting}"
    elif trouble := _left_open(turns):
        how, advice = (
            "stop at a tool call",
            f"Look in the log of {turns.name} for a tool that hangs or crashes",
        )
    else:
        # Told as the view `turns` counts them, whatever the error.
        erred = ~last.has("error", "")
        weights = np.where(~erred & (last.tool_calls > 0), _NO_WEIGHT, 1)
        return _steady(UNFINISHED, turns, erred * ones, weights, f"turns of {turns.series} did not finish")
    summary = f"{turns.series} does not finish: {say.percent(trouble.now)} of its turns {how}"
    finding = _troubled(UNFINISHED, turns, trouble, f"{summary}, {trouble.told(turns)}")
    finding.advice, finding.joins = advice, [("hung", turns.model), ("traffic_errors", turns.model)]
    return finding


def _is_not_by_length(turns: ClientTurns, failed: Flags, onset: int) -> bool:
    """A turn of a hundred calls has a hundred chances to fail."""
    calls, count = turns.total(np.ones(len(turns.calls))), int(failed[onset:].sum())
    hazard = (failed[:onset].sum() + 1) / (calls[:onset].sum() + _CALLS_TO_A_FAILURE)
    expected = float((1 - (1 - hazard) ** calls[onset:]).sum())
    return count > expected and count * math.log(count / expected) - count + expected >= _FAILURES_EVIDENCE


def _left_open(turns: ClientTurns) -> _Trouble | None:
    """Some agents end a turn with a tool, and people interrupt, so only a large rise counts."""
    start, end = turns.history.span or (0, 0)
    is_old = turns.last.ts < end - min(HOUR, (end - start) / 10)
    left = ((turns.last.tool_calls > 0) & is_old)[: len(turns) - trailing(~is_old)]
    rise = lasting_rise(left.astype(np.float64), _MORE_LEFT_OPEN)
    if not rise or len(left) - rise.onset < min(LATEST_TURNS // 2, rise.onset // 2):
        return None
    return _Trouble(rise.onset, rise.now, rise.before)


def _shares_of_flaws(flawed: Floats, among: Floats) -> tuple[Floats, Floats]:
    """For each turn, with its weight."""
    weights = among / np.maximum(flawed / _MOST_FLAWS_A_TURN, 1)
    return flawed / np.maximum(among, 1), weights + _NO_WEIGHT


def flaws(turns: ClientTurns) -> Finding | None:
    calls = turns.calls
    is_flawed = ~calls.has("flaw", "")
    replies = turns.total(is_flawed | calls.has("error", ""))
    if not replies.any():
        return None
    flawed = turns.total(is_flawed)
    of_replies, of_tool_calls = (
        _shares_of_flaws(flawed, each) for each in (replies, turns.total(is_flawed | (calls.tool_calls > 0)))
    )
    # Plain answers would thin the flaws out, for a client that uses tools.
    uses_tools = np.nansum(calls.tool_calls) >= _LATEST
    trouble = _risen(*of_tool_calls, _MORE_FLAWS) if uses_tools else None
    if trouble:
        before, now = (flawed[x].sum() / replies[x].sum() for x in np.s_[: trouble.onset, trouble.onset :])
        trouble = _Trouble(trouble.onset, now, before) if now > before else None
    if not (trouble := trouble or _risen(*of_replies, _MORE_FLAWS) or _plain(*of_replies, _PLAINLY_FLAWED)):
        return _steady(
            FLAWS, turns, of_replies[0], replies + _NO_WEIGHT, f"replies to {turns.series} had a flaw"
        )
    kinds = Counter(calls.flaw[is_flawed & (turns.turn_of_call >= trouble.onset)]).most_common()
    what, advice = _FLAWS.get(kinds[0][0], ("replies are flawed", _TEMPLATE))
    share = f"{say.percent(trouble.now)} of its replies have a flaw, {trouble.told(turns)}"
    finding = _troubled(FLAWS, turns, trouble, f"for {turns.series}, {what}: {share}")
    finding.notes.insert(0, f"The flaws: {say.listing([f'{count:,} {kind}' for kind, count in kinds])}")
    setting = _PARSER.get(turns.history.servers.get(turns.gateway, ""), "") * (advice == _TEMPLATE)
    finding.advice = advice.replace("{model}", turns.model or "the model") + setting
    finding.cause = "model"
    return finding


def loops(turns: ClientTurns) -> Finding | None:
    calls = turns.calls
    if np.isnan(calls.repeats).all() and np.isnan(calls.resent).all():
        return None
    longest = np.zeros(len(turns))
    np.fmax.at(longest, turns.turn_of_call, calls.repeats)
    is_polling = turns.total(calls.seconds("tools")) > _MOSTLY_TOOLS * turns.total(calls.waited_s)
    longest[is_polling] /= 4
    looping = np.flatnonzero(longest >= _LOOP)
    is_latest = turns.last.ts >= turns.first.ts[-5:][0]
    lately = looping[looping >= len(turns) - 20]
    is_habit = len(lately) >= 3 and lately[-1] >= len(turns) - 10
    # A day without one ends a loop, whether or not there were turns since.
    is_recent = turns.last.ts >= turns.history.end - DAY
    if is_recent[looping].any() and (is_habit or longest[is_latest].max() >= _LONG_LOOP):
        onset = int(looping[-1 - trailing(np.diff(looping) <= 10)])
        since = calls[turns.turn_of_call >= onset]
        what = f"it repeated a tool call, with the same result, up to {np.nanmax(since.repeats):,.0f} times"
        what += f" in a row, in {say.count(int((looping >= onset).sum()), 'turn')}"
        advice, wasted = None, since[since.repeats > 1]
    elif is_recent[-1] and (resent := _resent_without_pause(turns)) >= _RESENT:
        onset, wasted = int(turns.turn_of_call[-resent]), calls[-resent:]
        what = f"it has sent the same request {resent:,} times in a row"
        advice = f"Stop or restart {turns.name}, and read its log for why it does not accept the reply"
    else:
        return turns.finding(LOOP, turns.drift("stable"), f"{turns.series} is not looping")
    drift = turns.drift("degrading", onset)
    finding = turns.finding(LOOP, drift, f"{turns.series} loops: {what}{say.since(drift.since)}")
    cost, priced = float(np.nansum(wasted.cost_usd)), int(np.isfinite(wasted.cost_usd).sum())
    finding.note(
        f"The repeats took {say.long_duration(float(np.nansum(wasted.total_s)))} of the server's time"
        + (f", and cost {say.covering(cost, priced, len(wasted))}" if cost else "")
    )
    finding.cause, finding.advice = "agent", advice
    turns.note_changes(finding, onset)
    return finding


def _resent_without_pause(turns: ClientTurns) -> int:
    """A timer may send the same request for ever, but it rests in between."""
    calls = turns.calls
    rests, took = np.diff(calls.ts) - calls.total_s[:-1], calls.total_s[:-1]
    earlier = calls.ts[: len(calls) - trailing(calls.resent > 0)]
    starts = turns.first.ts[turns.first.ts <= earlier[-1]] if len(earlier) else earlier
    usual_s = (median(np.diff(starts)) or 0) if len(starts) > _FEWEST_BAD_TURNS else 0
    is_hasty = (calls.resent[1:] > 0) & (rests <= np.maximum(took / 4, usual_s / 10))
    return trailing(is_hasty) if len(is_hasty) else 0
