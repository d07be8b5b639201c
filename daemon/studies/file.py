"""The tables of a study file."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from soakd.analysis.studies.judges import JUDGES
from soakd.common.errors import SoakdError
from soakd.daemon.config.loading import load_toml
from soakd.daemon.support.fields import AnyCase, Name, OneOrMore, Section, mistake_at, plain_key, suggestion
from soakd.daemon.support.paths import expanded

SEEDS = 3
_BUNDLED = Path(str(files("soakd.daemon") / "studies" / "bundled"))

Options = dict[str, JsonValue]
Rounds = Annotated[int, Field(gt=0, le=1000)]


class ClaimConfig(Section):
    reported: str
    figure: str
    arm: str
    against: str
    ratio: Annotated[float, Field(gt=0)] | None = None
    difference: float | None = None

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if (self.ratio is None) == (self.difference is None):
            raise mistake_at("ratio", "give one of `ratio` and `difference`")
        return self


class StudyFile(Section):
    #: Shown under the report's decision.
    question: str = ""
    #: Or `envelope`, `containment`, `store`, `fork_join` or `routing`.
    judge: Annotated[str, AnyCase] = "compare"
    #: Also `reliability`, `ttft_s`, `decode_tps`, `output_tokens`, `cached_ratio`, `cost_usd`,
    #: `retrieved_ratio`, `assemble_s`, `assemble_per_item_s`, or a number in a task's `detail`.
    figures: OneOrMore[Annotated[str, AnyCase]] = Field(
        default_factory=lambda: ["pass_rate", "duration_s", "prompt_tokens"]
    )
    #: Keys of `detail` by which the pass rate is broken down.
    split: list[str] = Field(default_factory=list)
    #: For each arm, if there is time.
    trials: Annotated[int, Field(ge=SEEDS, le=10_000)] = 30
    #: In a row, in each trial.
    rounds: Rounds = 1
    #: How few will do when time is short.
    fewest_rounds: Rounds | None = None
    #: In place of `--tier`.
    tiers: OneOrMore[str] | None = None
    #: `folders` adds an arm for each watched folder, and `schedules` for each `prompts` or `command`
    #: schedule.
    own: Annotated[Literal["folders", "schedules"] | None, AnyCase] = None
    #: For the envelope judge: a ceiling on a time, or a floor on any other figure.
    bars: dict[Annotated[str, AnyCase], float] = Field(default_factory=dict)
    #: Options for every arm.
    common: Options = Field(default_factory=dict)
    #: Each arm's own options. There may be 200, sweeps included.
    arms: Annotated[dict[Name, Options], Field(min_length=1)]
    #: Hypotheses to test, each with `reported`, `figure`, `arm`, `against`, and a `ratio` or a `difference`.
    claims: list[ClaimConfig] = Field(default_factory=list)

    @field_validator("judge")
    @classmethod
    def _known_judge(cls, judge: str) -> str:
        if judge not in JUDGES:
            raise ValueError(f"{judge!r} is not known. {suggestion(judge, JUDGES)}")
        return judge


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.toml"))}


def find_study(name: str) -> Path:
    if path := bundled().get(plain_key(name).replace("_", "-")):
        return path
    if not (path := expanded(Path(name))).is_file() and not (path.suffix or "/" in name):
        raise SoakdError(f"There is no study {name!r}. {suggestion(name, bundled())}")
    return path.absolute()


def load_study(path: Path) -> StudyFile:
    return load_toml(path, StudyFile)
