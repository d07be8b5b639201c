"""What the analysis child hands to the daemon."""

from dataclasses import dataclass

from soakd.health.tracker import Problem
from soakd.storage.records import Verdict


@dataclass(frozen=True)
class Assessment:
    ts: float
    verdicts: list[Verdict]
    problems: list[Problem]
    page_error: str | None = None
