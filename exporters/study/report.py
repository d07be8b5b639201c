"""The report as Markdown, as a page, and as the JSON that a later run takes for its baseline."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from soakd.analysis.studies.results import Findings, Results
from soakd.exporters.study import plots, tables
from soakd.exporters.templating import environment
from soakd.storage.errors import SoakdError
from soakd.storage.studies import Observation

MAX_BASELINE_BYTES = 64 * 2**20


@dataclass(frozen=True, kw_only=True)
class StudyReport:
    name: str
    question: str
    results: Results
    findings: Findings
    remarks: list[str]
    moved: list[str] | None  # since the baseline, if there is one
    receipt: dict[str, str]

    @property
    def conclusions(self) -> list[str]:
        return self.findings.conclusions or ["Too little was measured to conclude anything."]

    @property
    def caveats(self) -> list[str]:
        return [*self.remarks, *tables.gaps(self.results)]

    @property
    def sections(self) -> dict[str, list[str]]:
        since = [] if self.moved is None else self.moved or ["No figure has moved."]
        return {
            "Since the baseline": since,
            "Reported elsewhere": self.findings.hypotheses,
            "Caveats": self.caveats,
        }

    def markdown(self) -> str:
        return self._render("study.md")

    def html(self) -> str:
        return self._render("study.html")

    def json(self) -> str:
        document = {
            "study": self.name,
            "conclusions": self.conclusions,
            "hypotheses": self.findings.hypotheses,
            "caveats": self.caveats,
            "moved": self.moved,
            "arms": tables.estimates(self.results),
            "receipt": self.receipt,
            "observations": self.results.rows,
        }
        return json.dumps(document, indent=1, default=asdict) + "\n"

    def _render(self, template: str) -> str:
        return (
            environment(__package__, is_html=template.endswith(".html"))
            .get_template(template)
            .render(
                report=self,
                tables=[*self.findings.tables, tables.by_arm(self.results)],
                items=tables.by_item(self.results),
                plots=plots.plots(self.results),
            )
        )


@dataclass(frozen=True)
class _Baseline:
    study: str
    observations: list[Observation]


def read_baseline(path: Path, study: str) -> list[Observation]:
    if path.stat().st_size > MAX_BASELINE_BYTES:
        raise SoakdError(f"{path} is larger than the limit of {MAX_BASELINE_BYTES // 2**20} MiB.")
    try:
        baseline = TypeAdapter(_Baseline).validate_json(path.read_text("utf-8-sig"))
    except (ValidationError, UnicodeDecodeError):
        raise SoakdError(f"{path} is not a study's JSON report. --format json writes one.") from None
    if baseline.study != study:
        raise SoakdError(f"{path} is a report of the study {baseline.study!r}, not of {study!r}.")
    return baseline.observations
