"""What a signal declares about itself. `signals/catalogue.py` lists the signals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from soakd.analysis.judging.chart import Chart
from soakd.analysis.stats.drift.verdict import Direction
from soakd.common import formatting as say

if TYPE_CHECKING:
    from soakd.analysis.judging.finding import Finding

REST_OF_TREE = "rest of the tree"  # a stored series name, in the place of a model's

Group = Literal["speed", "answers", "growth", "life", "gpu", "probe", "folder", "store", "calls", "prompts"]
SharedCause = Literal[
    "other_model",  # it moves when another model answers
    "server_memory",  # it is told when its server's memory grows too
    "server_leak",  # a leak in its server explains it, whenever that began
    "server_exit",  # a server that is gone, or keeps restarting, explains it
]


@dataclass(frozen=True, kw_only=True, eq=False)
class Signal:
    """One that judges several quantities has a copy for each, made with `replace(SIGNAL, noun=...)`."""

    name: str
    subject: Literal["tier", "watched name", "schedule", "host", "gateway"]
    degrading_when: str  # its line in the manual
    columns: str = ""  # the stored columns that it judges, each as table.column
    charts: tuple[Chart, ...]  # the most telling first

    # Its words.
    noun: str  # what is measured, as it reads in "... is steady"
    unit: say.Unit = say.whole
    worse: Direction = "up"
    preposition: str = "on"  # between the noun and a series
    label: str = ""  # in "It also shows in ...", where its name would not do
    advice: str  # unless the rule knows better. It may name {subject}, {server}, {schedule} and {model}

    # Its place in an incident.
    group: Group | None = None  # those of one group on one subject are one incident
    shares: tuple[SharedCause, ...] = ()
    echoes: tuple[str, ...] = ()  # the groups and signals of its control tier that explain it
    explains: "Callable[[Finding, Finding], bool] | None" = None  # given its own finding, and another
    stands_alone: bool = False  # to begin together with another signal does not make it the same trouble
    rank: int = 1000  # the lowest leads an incident, so the nearer to a root cause, the lower
    is_seen_directly: bool = False  # so that it needs no second look

    # Its place in a summary of its subject.
    place_in_report: int | None = None  # among the charts that a report always shows
    is_telling: bool = False  # it speaks for a subject of which there is no news
    all_clear: Literal["first", "otherwise"] | None = None  # whether "steady" waits for its verdict
    may_end_first: bool = False  # its series may end before there is a verdict, so that none is promised

    @property
    def is_share(self) -> bool:
        return self.unit is say.percent

    def where(self, series: str | None) -> str:
        article = "the " if series == REST_OF_TREE else ""
        return f" {self.preposition} {article}{series}" if series else ""

    def on(self, series: str | None) -> str:
        """Such as "first token on canary/miss"."""
        return self.noun + self.where(series)
