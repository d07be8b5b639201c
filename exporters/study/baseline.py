"""Observations as JSON, which a later run reads back as its baseline."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, TypeAdapter, ValidationError

from soakd.common.errors import SoakdError
from soakd.storage.records import Json
from soakd.storage.regular_files import require_a_file
from soakd.storage.studies import REPETITION_KEY, Observation

MAX_BASELINE_BYTES = 64 * 2**20


def observation_json(row: Observation) -> Json:
    return {REPETITION_KEY if key == "repetition" else key: value for key, value in asdict(row).items()}


def _with_field_names(row: Any) -> Any:
    return row | {"repetition": row.get(REPETITION_KEY)} if isinstance(row, dict) else row


@dataclass(frozen=True)
class _Baseline:
    study: str
    observations: list[Annotated[Observation, BeforeValidator(_with_field_names)]]


def read_baseline(path: Path, study: str) -> list[Observation]:
    require_a_file(path)
    if path.stat().st_size > MAX_BASELINE_BYTES:
        raise SoakdError(f"{path} is larger than the limit of {MAX_BASELINE_BYTES // 2**20} MiB.")
    try:
        baseline = TypeAdapter(_Baseline).validate_json(path.read_text("utf-8-sig"))
    except (ValidationError, UnicodeDecodeError):
        raise SoakdError(f"{path} is not a study's JSON report. --format json writes one.") from None
    if baseline.study != study:
        raise SoakdError(f"{path} is a report of the study {baseline.study!r}, not of {study!r}.")
    return baseline.observations
