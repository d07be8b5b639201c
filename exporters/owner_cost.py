"""What soakd's visits cost the owner of a shared server, for the report and `soakd check`."""

from soakd.common.formatting import count, listing, moment, seconds, sentences
from soakd.storage.owner_cost import OwnerCost


def rereading(thousand_tokens_s: float) -> str:
    return (
        "After a visit, your agent's next call may have to read its prompt again: "
        f"about {seconds(thousand_tokens_s)} for each 1,000 tokens."
    )


def did_cost(cost: OwnerCost) -> str:
    visits = "So far, no call of the owner's was seen to follow a visit"
    if cost.visits:
        calls = count(cost.visits, "call")
        visits = f"So far, {calls} of the owner's followed a visit, and may have missed the cache"
    short = cost.short_visits and (
        f"soakd made {count(cost.short_visits, 'short visit')} to a server that was never idle, "
        f"of {seconds(cost.short_visits_s)} in all"
    )
    timed = None
    if cost.ttft_after_visit_s is not None and cost.usual_ttft_s is not None:
        timed = (
            f"Through the gateway, the first token after a visit took {seconds(cost.ttft_after_visit_s)} "
            f"at the median, and {seconds(cost.usual_ttft_s)} in the calls after it"
        )
    harm = {"reloaded": cost.reloads, "evicted": cost.evictions}
    done = [f"{verb} a model of the owner's {count(times, 'time')}" for verb, times in harm.items() if times]
    return sentences(
        visits,
        short or None,
        timed,
        f"soakd {listing(done)}" if done else None,
        f"It last waited for the owner on {moment(cost.gave_way_ts)}" if cost.gave_way_ts else None,
    )
