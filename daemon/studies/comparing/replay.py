"""Replays captured calls on two tiers. The old one is asked again, as the control. No tool is executed."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from soakd.analysis.studies.replay import Likeness, Scored, ScoredPair
from soakd.common.errors import SoakdError
from soakd.common.formatting import count, dollars, format_duration, listing
from soakd.common.units import MINUTE
from soakd.daemon.config.plan import Plan
from soakd.daemon.execution.cost import energy_cost, tokens_usd
from soakd.daemon.execution.sharing.owner import server_key
from soakd.daemon.execution.tiers.speed import Speed, guess_speed
from soakd.daemon.providers.chat import Message, ToolCall
from soakd.daemon.studies.comparing.call_order import PlannedCall, in_threads, shortened
from soakd.daemon.studies.comparing.tier_pair import TierPair
from soakd.daemon.studies.runner import known_speed
from soakd.daemon.studies.trials import GIVE_UP_AFTER, NOT_STARTED
from soakd.daemon.workloads.task_files.captured import CaptureFile
from soakd.storage.records import GRADED
from soakd.storage.studies import Observation, gave_way

_OVERHEAD_S = 0.1  # of a call
_SETTLING_S = 5  # before the pace so far counts toward the time that is left
_STINTS_ON_ONE_SERVER = 4
_LONGEST_STINT_S = 30 * MINUTE
# These errors are the tier's answer to a call. The others say nothing about it.
_REFUSALS = ("bad_request", "server_error", "runaway")
_WEIGH_EVERY = 10  # calls
_NOT_WORTH_A_RETRY = ("bad_request", "reasoning_only", "runaway", "timeout")
_END_THE_RUN = (*NOT_STARTED, "unreachable", "unauthorized", "timeout", "private_text", "would_reload")

Progress = Callable[[int, int, float], None]  # the calls that are done and in all, and the seconds left


@dataclass(frozen=True)
class Replayed:
    row: Observation
    reply: Message | None
    total_s: float | None  # None unless the server was left to it
    was_spared_reading: bool  # a cache held more of its prompt than the call before it explains

    @property
    def is_scored(self) -> bool:
        return self.row.outcome in GRADED or self.row.reason in _REFUSALS


def likeness(recorded: Message, reply: Message) -> Likeness:
    if not recorded.tool_calls or not reply.tool_calls:
        return "other_action" if recorded.tool_calls or reply.tool_calls else "both_speak"
    if {call.name for call in recorded.tool_calls} != {call.name for call in reply.tool_calls}:
        return "other_tool"
    old, new = ([(x.name, x.parsed_arguments()) for x in each.tool_calls] for each in (recorded, reply))
    is_same = len(old) == len(new) and all(old.count(call) == new.count(call) for call in old)
    return "same" if is_same else "other_arguments"


class Replay(TierPair):
    def __init__(self, plan: Plan, old: str, new: str, file: CaptureFile, *, may_leave: bool) -> None:
        super().__init__(plan, old, new, math.inf)
        self.file, self._config, self._may_leave = file, plan.config, may_leave
        self._threads = in_threads(file.calls)
        self.calls = [call for thread in self._threads for call in thread]
        self.replies: dict[str, list[Replayed]] = {old: [], new: []}  # in the order of `calls`
        servers = [
            None if x.embedded else server_key(x.base_url)
            for x in map(plan.config.tiers.__getitem__, self.tiers)
        ]
        self.share_a_server = servers[0] is not None and servers[0] == servers[1]
        self._last_tier: str | None = None

    def complete(self, for_s: float | None, say: Callable[[str], None], show: Progress) -> None:
        """However it ends, what both tiers have answered stands."""
        try:
            if self._prepare(for_s, say):
                self._ask_all(show)
        except TimeoutError:
            self.remarks.append("Its time ran out. A longer `--for` replays the rest.")
        except KeyboardInterrupt:
            self.remarks.append("It was interrupted.")
        except SoakdError as error:
            if not any(self.answered()):
                raise
            self.remarks.append(f"It ended early. {error}")

    def _prepare(self, for_s: float | None, say: Callable[[str], None]) -> bool:
        """Says what it will take before anything is paid for. Returns whether both tiers generate."""
        self.log.note(f"A replay of captured calls on {self.tiers[0]} and {self.tiers[1]} began.")
        self.log.limit_to(for_s or math.inf)
        billed = [tier for tier in self.tiers if self._config.tiers[tier].billed]
        if not all(self.warm_up(tier) for tier in self.tiers if tier not in billed):
            return False
        self._fit_into(self.log.left_s())
        for line in self._statement(for_s):
            say(line)
        return all(map(self.warm_up, billed))

    def _speed(self, tier: str) -> Speed:
        return known_speed(self._config, tier).or_else(guess_speed(self._config.tiers[tier]))

    def _expected_s(self, tier: str, calls: Sequence[PlannedCall]) -> list[float]:
        speed = self._speed(tier)
        return [
            _OVERHEAD_S + speed.seconds(call.fresh_tokens(earlier), call.output_tokens)
            for earlier, call in pairwise([None, *calls])
            if call
        ]

    def _total_s(self, calls: Sequence[PlannedCall]) -> float:
        return sum(sum(self._expected_s(tier, calls)) for tier in self.tiers)

    def _fit_into(self, left_s: float) -> None:
        length = max(map(len, self._threads))
        is_measured = all(known_speed(self._config, tier).prefill_tps for tier in self.tiers)
        while is_measured and length > 2 and self._total_s(self.calls) > left_s:
            self.calls = shortened(self._threads, length := max(2, int(0.75 * length)))
        if len(self.calls) < len(self.file.calls):
            self.remarks.append(
                f"To fit `--for`, it took the first {length} calls of each conversation: "
                f"{len(self.calls):,} of {len(self.file.calls):,}."
            )

    def _statement(self, for_s: float | None) -> Iterator[str]:
        guessed = [tier for tier in self.tiers if not known_speed(self._config, tier).prefill_tps]
        yield (
            f"It replays {count(len(self.calls), 'call')} of "
            f"{count(len({call.conversation for call in self.calls}), 'conversation')} on each tier, and "
            f"executes no tool. That will take about {format_duration(math.ceil(self._total_s(self.calls)))}"
            + f", going by a guess at the speed of {listing(guessed)}" * bool(guessed)
            + (f". It stops after {format_duration(for_s)} at the latest." if for_s else ".")
            + " Ctrl-C gives the answer so far."
        )
        yield from filter(None, map(self._spend, self.tiers))
        if not any(self._config.tiers[tier].billed for tier in self.tiers):
            yield "It spends $0, since neither tier is billed."

    def _spend(self, tier: str) -> str | None:
        settings = self._config.tiers[tier]
        if not (price := settings.price):
            return None
        if energy := energy_cost(price, sum(self._expected_s(tier, self.calls)), None):
            return f"{tier} will use about {dollars(energy.usd)} of electricity."
        usd = sum(tokens_usd(price, call.prompt_tokens, call.output_tokens) for call in self.calls)
        budget = settings.daily_budget
        limit = "It has no budget" if budget is None else f"It stops at its daily_budget of {dollars(budget)}"
        return (
            f"{tier} will cost about {dollars(usd)}, less what it caches. {limit}." if price.billed else None
        )

    def _ask_all(self, show: Progress) -> None:
        expected = {tier: self._expected_s(tier, self.calls) for tier in self.tiers}
        whole_s, took_s = sum(map(sum, expected.values())), 0.0
        for tier in self._turns(min(whole_s, self.log.left_s())):
            done_s = sum(sum(expected[each][: len(self.replies[each])]) for each in self.tiers)
            pace = (took_s + _SETTLING_S) / (done_s + _SETTLING_S)
            left_s = min(pace * (whole_s - done_s), self.log.left_s())
            show(sum(map(len, self.replies.values())), 2 * len(self.calls), left_s)
            (own := self.replies[tier]).append(self._ask(tier, len(own)))
            took_s += own[-1].row.figures.get("busy_s", 0) + _OVERHEAD_S
            reasons = [each.row.reason for each in own[-GIVE_UP_AFTER:]]
            if len(reasons) == GIVE_UP_AFTER and all(reason in _END_THE_RUN for reason in reasons):
                self.remarks.append(f"It stopped early, since {tier} took no more calls.")
                return

    def _turns(self, whole_s: float) -> Iterator[str]:
        """The tier of each call: old, new, new, old. Each change may cost a shared server its cache."""
        stint_s = min(whole_s / _STINTS_ON_ONE_SERVER / 2, _LONGEST_STINT_S) if self.share_a_server else 0
        (leader, follower), calls = self.tiers, self.calls
        while (first := len(self.replies[leader])) < len(calls):
            began = time.monotonic()
            for place in range(first, len(calls)):
                yield leader
                took_s = time.monotonic() - began
                is_break = (
                    place + 1 < len(calls) and calls[place + 1].conversation != calls[place].conversation
                )
                if (is_break and took_s >= stint_s) or took_s > min(_LONGEST_STINT_S, whole_s / 4 + MINUTE):
                    break
            yield from [follower] * (len(self.replies[leader]) - len(self.replies[follower]))
            leader, follower = follower, leader

    def _ask(self, tier: str, place: int) -> Replayed:
        planned, tries = self.calls[place], 0
        table = {"call": planned.call.model_dump(mode="json"), "send_to_remote": self._may_leave}
        trial = replace(self.trial(tier, planned.call.kind, table, place), is_replay=True)
        # After another's call, the server may have had to read what this tier had cached.
        is_undisturbed = place > 0 and not (self.share_a_server and self._last_tier != tier)
        self._last_tier = tier
        while True:
            if not (rows := self.send(trial, weigh=place % _WEIGH_EVERY == 0)):
                raise SoakdError("The daemon cannot write its database just now.")
            tries += not gave_way(rows)
            row, told = rows[-1], self.log.told
            if not gave_way(rows) and (
                row.outcome != "error" or row.reason in _NOT_WORTH_A_RETRY or tries > 1
            ):
                break
            is_undisturbed = False
        is_undisturbed &= "disturbance" not in row.labels and not told.get("waited_for_owner")
        reply = told.get("reply")
        read = row.figures.get("prompt_tokens", math.inf) * (1 - row.figures.get("cached_ratio", 0))
        return Replayed(
            row,
            Message("assistant", reply["text"], [ToolCall(**x) for x in reply["tool_calls"]])
            if reply
            else None,
            reply["total_s"] if reply and is_undisturbed else None,
            was_spared_reading=read < planned.fresh_tokens(self.calls[place - 1] if place else None) / 3,
        )

    def answered(self) -> Iterator[tuple[PlannedCall, Replayed, Replayed]]:
        """The calls that both tiers were given."""
        return zip(self.calls, *self.replies.values(), strict=False)

    def pairs(self) -> list[ScoredPair]:
        return [_pair(*each) for each in self.answered() if each[1].is_scored and each[2].is_scored]

    def unanswered(self) -> Counter[str]:
        """By kind, the calls that make no pair. A run that ends early speaks for the kinds that it met."""
        given = [
            (planned.call.kind, old.is_scored and new.is_scored) for planned, old, new in self.answered()
        ]
        met = {kind for kind, _ in given}
        unmet = [each.call.kind for each in self.calls if each.call.kind not in met]
        return Counter([*unmet, *(kind for kind, is_paired in given if not is_paired)])


def _pair(planned: PlannedCall, old: Replayed, new: Replayed) -> ScoredPair:
    recorded = planned.call.reply.as_message()

    def scored(side: Replayed) -> Scored:
        reply = side.reply or Message("assistant", "")
        return Scored(
            flaw=None if side.row.outcome == "pass" else side.row.reason,
            acts=bool(reply.tool_calls),
            likeness=likeness(recorded, reply),
            characters=len(reply.content),
            total_s=side.total_s if old.was_spared_reading == new.was_spared_reading else None,
            cost_usd=side.row.figures.get("cost_usd"),
        )

    return ScoredPair(
        line=planned.line,
        kind=planned.call.kind,
        conversation=planned.conversation,
        recorded_acts=None if planned.call.reply.flaw else bool(recorded.tool_calls),
        old=scored(old),
        new=scored(new),
    )
