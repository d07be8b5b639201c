"""What to do about a finding that brings no advice of its own."""

from soakd.analysis.signals.finding import Finding
from soakd.common.formatting import capitalised, sentences
from soakd.exporters.wording.registry import word

_ACCEPT = "or accept it with `soakd decide {subject} --rebaseline`"
_BY_SIGNAL = {
    "availability": "Check that the server of {subject} is running, and read its log",
    "streak": "Restart the server of {subject} now",
    "memory": "Restart {subject}, and cap its memory or its cache",
    "pressure": "Stop or restart the program that holds the most memory",
    "orphans": "End the orphaned runners, or restart {subject}",
    "truncation": "Raise the context window of {subject}",
}
_BY_CAUSE = {
    "host": "Look for other programs, swap or heat on this machine",
    "server": f"Restart the server of {{subject}}; if that does not help, undo its last change, {_ACCEPT}",
    "store": f"Rebuild or prune the store of {{subject}}, {_ACCEPT}",
}
_OTHERWISE = f"Look for what changed then among the report's events and undo it, {_ACCEPT}"


def advice(finding: Finding) -> str:
    if finding.advice:
        return sentences(capitalised(word(finding.advice)))
    usual = _BY_SIGNAL.get(finding.signal) or _BY_CAUSE.get(finding.cause or "") or _OTHERWISE
    return sentences(usual.format(subject=finding.subject))
