"""Verdicts on the owner's agent as they feel it: for each client and model, turn by turn."""

from collections.abc import Iterator

from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.signals.turns import failing, overflow, pace, slow
from soakd.analysis.signals.turns.client import clients

SIGNALS: tuple[Signal, ...] = (
    slow.SLOW,
    failing.UNFINISHED,
    failing.FLAWS,
    failing.LOOP,
    pace.RUNAWAY,
    pace.SILENT,
    overflow.OVERFLOW,
)
_RULES = (slow.slowness, failing.unfinished, failing.flaws, failing.loops)


def findings(look: Look) -> Iterator[Finding]:
    for client in clients(look):
        yield from filter(client.still_stands, filter(None, (rule(client) for rule in _RULES)))
    yield from pace.findings(look)
    yield from overflow.findings(look)
