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
    found = [
        finding
        for client in clients(look)
        for rule in _RULES
        if (finding := rule(client)) and client.still_stands(finding)
    ]
    # Where clients slow each other, the one that has suffered most leads the incident.
    yield from sorted(found, key=lambda finding: -(finding.drift.change or 0))
    yield from pace.findings(look)
    yield from overflow.findings(look)
