"""From a finished replay to its report, and to the advice that the database keeps."""

from collections.abc import Iterator
from dataclasses import replace

from soakd.analysis.studies.moves import ReplaySetting
from soakd.analysis.studies.replay import ScoredPair, judge_replay
from soakd.common.formatting import count, listing
from soakd.daemon.config import Config
from soakd.daemon.providers.chat import Message
from soakd.daemon.studies.comparing.call_order import PlannedCall
from soakd.daemon.studies.comparing.replay import Replay
from soakd.exporters.comparison.replay_report import LeftOutCalls, PairText, ReplayReport
from soakd.storage.connection import reading
from soakd.storage.tier_advice import recent_use

_WHY_LEFT_OUT = {
    "context_overflow": "did not fit the window of {tier}",
    "output_cap": "had a reply on {tier} that its `max_output_tokens` or its window cut off",
    "reasoning_only": "spent all of the output of {tier} on reasoning. Raise its `max_output_tokens`",
    "budget": "did not fit in the `daily_budget` of {tier}",
    "private_text": "would have left this machine through {tier}. `--send-to-remote` allows that",
    "would_evict": "would have pushed a model that is in use out of the server of {tier}",
}
_HARMLESS_OPTIONS = {"tool_choice": "auto", "parallel_tool_calls": True, "top_p": 1}


def report_of(replay: Replay, config: Config, *, with_traces: bool) -> ReplayReport:
    (old, new), pairs = replay.tiers, replay.pairs()
    found = judge_replay(pairs, replay.unanswered())
    gateways = {each.call.gateway or "" for each in replay.calls}
    with reading(config.database) as connection:
        use = recent_use(connection, gateways, old, config.tiers[old].model)
    sides = [replay.servers[name].side() for name in replay.tiers]
    is_one_model = replay.share_a_server and len({side.served_model or side.model for side in sides}) == 1
    together_bytes, is_weights_only = _memory(replay, config, is_one_model=is_one_model)
    return ReplayReport(
        found=replace(found, answer="dont") if replay.is_new_dead else found,
        around=ReplaySetting(
            old=old,
            new=new,
            use=use,
            is_one_model=is_one_model,
            together_bytes=together_bytes,
            is_weights_only=is_weights_only,
        ),
        old=sides[0],
        new=sides[1],
        file=replay.file.path.name,
        pairs=pairs,
        left_out=list(_left_out(replay)),
        remarks=[*replay.remarks, *_unsent_options(replay.calls)],
        texts=_texts(replay, pairs) if with_traces else None,
    )


def _memory(replay: Replay, config: Config, *, is_one_model: bool) -> tuple[float | None, bool]:
    """What both need together, and whether that is only their weights. A remote tier needs none here."""
    local = [tier for tier in replay.tiers if not config.tiers[tier].may_be_remote][
        : 1 if is_one_model else 2
    ]
    for name in ("memory_bytes", "model_bytes")[len(local) > 1 and not replay.are_apart :]:
        sizes = [max((row.figures.get(name, 0) for row in replay.rows_of(tier)), default=0) for tier in local]
        if sizes and all(sizes):
            return sum(sizes), name == "model_bytes"
    return None, False


def _left_out(replay: Replay) -> Iterator[LeftOutCalls]:
    for cause, places in replay.file.left_out.items():
        lines = [int(place.rpartition(" ")[2]) for place in places]
        yield LeftOutCalls("damaged", None, f"could not be read: {cause}", lines)
    for tier, replies in replay.replies.items():
        by_reason: dict[str, list[int]] = {}
        for planned, replayed in zip(replay.calls, replies, strict=False):
            if not replayed.is_scored:
                by_reason.setdefault(replayed.row.reason or "", []).append(planned.line)
        for reason, lines in by_reason.items():
            why = _WHY_LEFT_OUT.get(reason, "got no answer from {tier} ({reason})")
            yield LeftOutCalls(reason, tier, why.format(tier=tier, reason=reason), sorted(lines))
    given = {planned.line for planned, *_ in replay.answered()}
    if lines := [call.line for call in replay.file.calls if call.line not in given]:
        yield LeftOutCalls("not_reached", None, "did not get to both tiers before the run ended", lines)


def _unsent_options(calls: list[PlannedCall]) -> Iterator[str]:
    unsent = [
        {
            key
            for key, value in (each.call.options.model_extra or {}).items()
            if _HARMLESS_OPTIONS.get(key) != value
        }
        for each in calls
    ]
    if names := sorted(set().union(*unsent)):
        options, affected = listing([f"`{name[:40]}`" for name in names[:10]]), sum(map(bool, unsent))
        yield f"Your agent set {options} in {count(affected, 'call')}. Replay does not send that."


def _texts(replay: Replay, pairs: list[ScoredPair]) -> dict[int, PairText]:
    scored, nothing = {pair.line for pair in pairs}, Message("assistant", "")
    return {
        planned.line: PairText(
            asked=_asked(planned),
            recorded=planned.call.reply.as_message().as_text(),
            old=(old.reply or nothing).as_text(),
            new=(new.reply or nothing).as_text(),
        )
        for planned, old, new in replay.answered()
        if planned.line in scored
    }


def _asked(planned: PlannedCall) -> str:
    """What follows the model's last reply."""
    messages = planned.call.messages
    start = max((n for n, each in enumerate(messages) if each.role in ("assistant", "system")), default=-1)
    return "\n".join(each.content for each in messages[start + 1 :] or messages[-1:])
