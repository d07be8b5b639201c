"""A replay of captured calls as Markdown, as a page and as JSON. Only `texts` holds any of their words."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property

from soakd.analysis.studies.moves import Move, ReplaySetting, conditions, decision, moves
from soakd.analysis.studies.replay import KindFinding, ReplayResult, Scored, ScoredPair, TierTally
from soakd.analysis.studies.text import NO_FIGURE, StudyTable
from soakd.common import formatting
from soakd.common.formatting import capitalised, count, dollars, listing, percent, seconds
from soakd.exporters.comparison.report import TONES, sides_table
from soakd.exporters.comparison.side import Side
from soakd.exporters.templating import environment
from soakd.storage.records import Json
from soakd.storage.tier_advice import KINDS, KindAdvice
from soakd.storage.traces import clip

_MOST_PAIRS, _MOST_SPOKEN_PAIRS, _MOST_LINES_NAMED = 30, 5, 8
_ASKED_CHARACTERS, _REPLY_CHARACTERS = 400, 1200
_STEP_TONES = {"move": "stable", "either": "stable", "keep": "degrading", "cannot_tell": "unknown"}
_LIKENESSES = {
    "same": "the same tool call",
    "both_speak": "free text",
    "other_arguments": "other arguments",
    "other_tool": "another tool",
    "other_action": "a tool call in place of text",
}


@dataclass(frozen=True)
class LeftOutCalls:
    reason: str
    tier: str | None
    why: str  # follows "3 calls"
    lines: list[int]

    def __str__(self) -> str:
        named = [*map(str, self.lines[:_MOST_LINES_NAMED])]
        more = [f"{len(self.lines) - len(named):,} more"] * (len(self.lines) > len(named))
        places = f"{'lines' if len(self.lines) > 1 else 'line'} {listing([*named, *more])}"
        return f"Left out: {count(len(self.lines), 'call')} ({places}) {self.why}."


@dataclass(frozen=True, kw_only=True)
class PairText:
    asked: str
    recorded: str
    old: str
    new: str


def _described(pair: ScoredPair, reply: Scored) -> str:
    if reply.flaw:
        return f"the flaw {reply.flaw}"
    return "text in place of a tool call" if pair.is_idle(reply) else _LIKENESSES[reply.likeness]


def _rank(pair: ScoredPair) -> int | None:
    """What is most worth reading comes first."""
    old, new = pair.old, pair.new
    worth = (
        pair.lapses(new) and not pair.lapses(old),
        new.differs and not old.differs,
        pair.lapses(new) or pair.lapses(old) or new.differs or old.differs,
    )
    return worth.index(True) if any(worth) else None


@dataclass(frozen=True, kw_only=True)
class ReplayReport:
    found: ReplayResult
    around: ReplaySetting
    old: Side
    new: Side
    file: str
    pairs: list[ScoredPair]
    left_out: list[LeftOutCalls]
    remarks: list[str]
    texts: dict[int, PairText] | None  # by line, if they were asked for
    ended_ts: float = field(default_factory=time.time)

    @property
    def decision(self) -> str:
        return decision(self.found, self.around)

    @cached_property
    def moves(self) -> list[Move]:
        return moves(self.found, self.around)

    @property
    def byline(self) -> str:
        overall = self.found.overall
        return (
            f"{self.new.name} beside {self.old.name}, on {count(overall.calls, 'call')} of "
            f"{count(overall.conversations, 'conversation')} from {self.file}, "
            f"{formatting.date(self.ended_ts)}."
        )

    @property
    def caveats(self) -> list[str]:
        return [*map(str, self.left_out), *self.remarks, *conditions(self.found, self.around)]

    def advice(self) -> list[KindAdvice]:
        return [
            KindAdvice(
                ts=self.ended_ts,
                old=self.old.name,
                new=self.new.name,
                old_model=self.old.model,
                new_model=self.new.model,
                kind=move.kind,
                step=move.step,
                text=move.text,
                calls=found.calls,
                conversations=found.conversations,
                saved_s_a_month=move.saved_s_a_month,
                saved_usd_a_month=move.saved_usd_a_month,
            )
            for move, found in zip(self.moves, self.found.kinds, strict=True)
        ]

    def _to_read(self) -> list[Json]:
        ranked = sorted(
            (rank, pair.line, n) for n, pair in enumerate(self.pairs) if (rank := _rank(pair)) is not None
        )
        return [self._pair(self.pairs[n]) for *_, n in ranked]

    def _spoken(self) -> list[Json]:
        """Code cannot judge these, so the owner gets a few of each kind to read."""
        plain = [x for x in self.pairs if _rank(x) is None and not x.new.acts] if self.texts else []
        samples = ([pair for pair in plain if pair.kind == kind][:_MOST_SPOKEN_PAIRS] for kind in KINDS)
        return [self._pair(pair) for sample in samples for pair in sample]

    def _pair(self, pair: ScoredPair) -> Json:
        text = (self.texts or {}).get(pair.line)
        return {
            "line": pair.line,
            "kind": pair.kind,
            "is_lapse": pair.lapses(pair.new),
            "asked": text and clip(text.asked, _ASKED_CHARACTERS),
            "recorded": text and clip(text.recorded, _REPLY_CHARACTERS),
            "old": {"is": _described(pair, pair.old), "reply": text and clip(text.old, _REPLY_CHARACTERS)},
            "new": {"is": _described(pair, pair.new), "reply": text and clip(text.new, _REPLY_CHARACTERS)},
        }

    def markdown(self) -> str:
        return self._render("replay.md")

    def html(self) -> str:
        return self._render("replay.html")

    def json(self) -> str:
        kinds = zip(self.moves, self.found.kinds, strict=True)
        document = {
            "answer": self.found.answer,
            "decision": self.decision,
            "ended_ts": self.ended_ts,
            "old": asdict(self.old),
            "new": asdict(self.new),
            "overall": _finding_json(self.found.overall),
            "kinds": [asdict(move) | _finding_json(found) for move, found in kinds],
            "memory_together_bytes": self.around.together_bytes,
            "pairs": [*self._to_read(), *self._spoken()],
            "left_out": [asdict(each) for each in self.left_out],
            "caveats": self.caveats,
        }
        return json.dumps(document, indent=1) + "\n"

    def _table(self, found: KindFinding) -> StudyTable:
        def share(part: Callable[[TierTally], int]) -> Callable[[TierTally], str]:
            return lambda tally: (
                f"{part(tally):,} ({percent(part(tally) / found.calls)})" if part(tally) else "0"
            )

        def figure(name: str, unit: formatting.Unit) -> Callable[[TierTally], str]:
            return lambda tally: NO_FIGURE if (value := getattr(tally, name)) is None else unit(value)

        def matching(*likenesses: str) -> Callable[[TierTally], str]:
            whole = found.calls if "both_speak" in likenesses else found.acting
            return lambda tally: (
                f"{sum(n for name, n in tally.likeness.items() if name in likenesses):,} of {whole:,}"
            )

        def flawed(flaw: str) -> Callable[[TierTally], str]:
            return share(lambda tally: tally.flaws[flaw])

        acted = ("same", "other_arguments", "other_tool")
        rows = {
            "without a flaw": share(lambda tally: found.calls - tally.flawed),
            **{f"with the flaw {flaw}": flawed(flaw) for flaw in sorted(found.old.flaws + found.new.flaws)},
            "acts or speaks as recorded": matching("both_speak", *acted),
        }
        if found.acting:
            rows |= {
                "only talks, where the recorded reply acted": share(lambda tally: tally.idle),
                "calls the same tool": matching("same", "other_arguments"),
                "with the same arguments": matching("same"),
            }
        rows |= {
            "length of free text, in characters": figure("characters", formatting.whole),
            f"mean time, of {count(found.timed, 'call')}": figure("mean_s", seconds),
            "cost per call without a flaw": figure("cost_per_clean_usd", dollars),
        }
        title = f"{capitalised(KINDS[found.kind or ''])} ({found.calls:,})"
        every = ([name, cell(found.old), cell(found.new)] for name, cell in rows.items())
        cells = [row for row in every if row[1:] != [NO_FIGURE] * 2]
        return StudyTable(title, ["", f"{self.old.name}, asked again", self.new.name], cells)

    def _render(self, template: str) -> str:
        to_read = self._to_read()
        return (
            environment(__package__, "soakd.exporters.study", is_html=template.endswith(".html"))
            .get_template(template)
            .render(
                report=self,
                tone=TONES[self.found.answer],
                step_tones=_STEP_TONES,
                tables=[self._table(found) for found in self.found.kinds if found.calls],
                sides=sides_table(self.old, self.new),
                pairs=[*to_read[:_MOST_PAIRS], *self._spoken()],
                more_pairs=max(0, len(to_read) - _MOST_PAIRS),
            )
        )


def _finding_json(found: KindFinding) -> Json:
    def tally(side: TierTally) -> Json:
        return vars(side) | {"flaws": dict(side.flaws), "likeness": dict(side.likeness)}

    return vars(found) | {"old": tally(found.old), "new": tally(found.new)}
