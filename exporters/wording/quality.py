"""Words for pass rates and long conversations."""

from soakd.analysis.observations import quality as observed
from soakd.common.formatting import (
    percent,
    seconds,
)
from soakd.exporters.wording.registry import word


@word.register
def _reader_missed_facts(seen: observed.ReaderMissedFacts) -> str:
    return "The fact was in the prompt each time, so the cause is the model's reading"


@word.register
def _commonest_failure(seen: observed.CommonestFailure) -> str:
    return f"{seen.count:,} of the {seen.failures:,} failures since then were “{seen.reason}”"


@word.register
def _compared_at_equal_context(seen: observed.ComparedAtEqualContext) -> str:
    return "Turns are compared at equal context size"


@word.register
def _context_cost(seen: observed.ContextCost) -> str:
    return f"At {_turns(seen.short)}; at {_turns(seen.long)}"


def _turns(turns: observed.TurnsAtSize) -> str:
    passed = f" and {percent(turns.passed.rate)} of {turns.passed.n:,} pass" if turns.passed else ""
    return f"{turns.tokens:,.0f} tokens of context the first token takes {seconds(turns.ttft_s)}{passed}"
