"""A comparison as Markdown, as a page and as JSON."""

import json
import time
from dataclasses import asdict, dataclass, field

from soakd.analysis.studies.text import StudyTable
from soakd.analysis.studies.upgrade import Compared, Flip, UpgradeResult
from soakd.common import formatting
from soakd.exporters.comparison import wording
from soakd.exporters.comparison.side import Side
from soakd.exporters.templating import environment
from soakd.storage.records import Json, Passage

MOST_TRACED_FLIPS = 20
_EXCERPT_CHARACTERS = 300
_SIDE_ROWS = {
    "model": "model",
    "served_model": "model that answered",
    "digest": "weights",
    "server_version": "server",
    "context_tokens": "window",
    "flags": "flags",
}
TONES = {"dont": "degrading", "take": "stable", "no_difference": "stable", "cannot_tell": "unknown"}


def _excerpt(passages: list[Passage], *roles: str) -> str | None:
    text = next((" ".join(p.text.split()) for p in reversed(passages) if p.role in roles), None)
    return text and (text if len(text) <= _EXCERPT_CHARACTERS else f"{text[:_EXCERPT_CHARACTERS]}…")


def sides_table(old: Side, new: Side) -> StudyTable:
    sides = asdict(old), asdict(new)
    facts = [
        [label, *(str(side[key] or "unknown") for side in sides)]
        for key, label in _SIDE_ROWS.items()
        if key in ("server_version", "flags")
        or any(side[key] not in (None, side["model"]) or key == "model" for side in sides)
    ]
    return StudyTable("The two sides", ["", old.name, new.name], facts)


@dataclass(frozen=True, kw_only=True)
class ComparisonReport:
    found: UpgradeResult
    old: Side
    new: Side
    subject: str  # what was compared
    remarks: list[str]
    traces: dict[int, list[Passage]] | None  # of the first flips, by task, if they were asked for
    is_simulated: bool = False
    ended_ts: float = field(default_factory=time.time)

    @property
    def _names(self) -> tuple[str, str]:
        """As a sentence calls them."""
        is_in_time = (self.old.name, self.new.name) == ("before", "after")
        return ("the tier before", "the tier afterwards") if is_in_time else (self.old.name, self.new.name)

    @property
    def decision(self) -> str:
        return wording.decision(self.found, *self._names)

    @property
    def byline(self) -> str:
        simulated = "Simulated data, from `soakd demo`" if self.is_simulated else None
        return formatting.sentences(simulated, f"{self.subject}, {formatting.date(self.ended_ts)}")

    @property
    def caveats(self) -> list[str]:
        return [*wording.caveats(self.found, *self._names), *self.remarks]

    def _flip(self, flip: Flip) -> Json:
        traces = [(self.traces or {}).get(task_id, []) for task_id in flip.task_ids]
        sides = (
            {
                "passes": passes,
                "runs": runs,
                "task_id": task_id,
                "reply": _excerpt(trace, "reply", "run output"),
                "grade": _excerpt(trace, "grade"),
            }
            for (passes, runs), task_id, trace in zip(flip.passes, flip.task_ids, traces, strict=True)
        )
        return {
            "schedule": flip.arm,
            "item": flip.item,
            "change": "lost" if flip.is_loss else "gained",
            "prompt": _excerpt(traces[0] + traces[1], "user"),
            "expected": _excerpt(traces[0] + traces[1], "expected"),
            **dict(zip(("old", "new"), sides, strict=True)),
        }

    def markdown(self) -> str:
        return self._render("comparison.md")

    def html(self) -> str:
        return self._render("comparison.html")

    def json(self) -> str:
        document = {
            "answer": self.found.answer,
            "decision": self.decision,
            "simulated": self.is_simulated,
            "ended_ts": self.ended_ts,
            "old": asdict(self.old),
            "new": asdict(self.new),
            "figures": [*map(_figure_json, self.found.figures)],
            "flips": [*map(self._flip, self.found.flips)],
            "caveats": self.caveats,
        }
        return json.dumps(document, indent=1) + "\n"

    def _render(self, template: str) -> str:
        heads = ["Figure", self.old.name, self.new.name, "Change, with its 95% interval", "Pairs", "Result"]
        return (
            environment(__package__, "soakd.exporters.study", is_html=template.endswith(".html"))
            .get_template(template)
            .render(
                report=self,
                tone=TONES[self.found.answer],
                figures=StudyTable("Figures", heads, [*map(wording.figure_row, self.found.figures)]),
                sides=sides_table(self.old, self.new),
                flips=[*map(self._flip, self.found.flips[:MOST_TRACED_FLIPS])],
                more_flips=max(0, len(self.found.flips) - MOST_TRACED_FLIPS),
            )
        )


def _figure_json(each: Compared) -> Json:
    contrast, values = (
        each.contrast,
        {"old": "before", "new": "after", "change": "value", "change_low": "low", "change_high": "high"},
    )
    return {
        "figure": each.name,
        "schedule": each.arm,
        "client": each.client,
        "result": wording.standing_of(each),
        **{key: getattr(contrast, name, None) for key, name in values.items()},
        **{key: getattr(contrast, key, None) for key in ("is_ratio", "pairs")},
    }
