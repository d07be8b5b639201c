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
    question: str = ""
    judge: Annotated[str, AnyCase] = "compare"
    figures: OneOrMore[Annotated[str, AnyCase]] = Field(
        default_factory=lambda: ["pass_rate", "duration_s", "prompt_tokens"]
    )
    split: list[str] = Field(default_factory=list)
    trials: Annotated[int, Field(ge=SEEDS, le=10_000)] = 30  # of each arm, if there is time
    rounds: Rounds = 1  # in a row, in each trial
    fewest_rounds: Rounds | None = None  # when time is short
    tiers: OneOrMore[str] | None = None
    own: Annotated[Literal["folders", "schedules"] | None, AnyCase] = None  # more arms, from the config
    bars: dict[Annotated[str, AnyCase], float] = Field(default_factory=dict)
    common: Options = Field(default_factory=dict)
    arms: Annotated[dict[Name, Options], Field(min_length=1)]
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
