"""The report as Markdown, as a page, and as the JSON that a later run takes for its baseline."""

import json
import time
from dataclasses import dataclass, field
from functools import cached_property

from soakd.analysis.studies.judges import StudyFindings, describe_findings
from soakd.analysis.studies.results import Results
from soakd.analysis.studies.text import StudyText
from soakd.common import formatting
from soakd.exporters.study import plots, tables
from soakd.exporters.study.baseline import observation_json
from soakd.exporters.templating import environment


@dataclass(frozen=True, kw_only=True)
class StudyReport:
    name: str
    question: str
    results: Results
    findings: list[StudyFindings]
    remarks: list[str]
    moved: list[str] | None  # since the baseline, if there is one
    receipt: dict[str, str]
    models: dict[str, str] = field(default_factory=dict)  # by tier
    ended_ts: float = field(default_factory=time.time)
    baseline_decision: str | None = None

    @cached_property
    def _text(self) -> StudyText:
        return describe_findings(self.findings)

    @property
    def conclusions(self) -> list[str]:
        """The first is the one decision. With a baseline, that is whether anything has moved."""
        decisions = [self.baseline_decision, self._text.decision or "Too little was measured to decide."]
        if self.findings and self.findings[0].shortfall and not self.moved:
            decisions.reverse()
        return [*filter(None, decisions), *self._text.conclusions]

    @property
    def byline(self) -> str:
        models = formatting.listing([f"{model} (tier {tier})" for tier, model in self.models.items()])
        return ", ".join(filter(None, [models, formatting.date(self.ended_ts)]))

    @property
    def caveats(self) -> list[str]:
        return [*self.remarks, *tables.gaps(self.results)]

    @property
    def sections(self) -> dict[str, list[str]]:
        return {
            "Since the baseline": self.moved or [],
            "Claims that were tested": self._text.hypotheses,
            "Caveats": self.caveats,
        }

    def markdown(self) -> str:
        return self._render("study.md")

    def html(self) -> str:
        return self._render("study.html")

    def json(self) -> str:
        document = {
            "study": self.name,
            "decision": self.conclusions[0],
            "models": self.models,
            "ended_ts": self.ended_ts,
            "conclusions": self.conclusions,
            "hypotheses": self._text.hypotheses,
            "caveats": self.caveats,
            "moved": self.moved,
            "arms": tables.estimates(self.results),
            "receipt": self.receipt,
            "observations": [observation_json(row) for row in self.results.rows],
        }
        return json.dumps(document, indent=1) + "\n"

    def _render(self, template: str) -> str:
        return (
            environment(__package__, is_html=template.endswith(".html"))
            .get_template(template)
            .render(
                report=self,
                tables=[*self._text.tables, tables.by_arm(self.results)],
                items=tables.by_item(self.results),
                plots=plots.plots(self.results),
            )
        )
