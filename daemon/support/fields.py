"""The building blocks of every table in a config, task or study file."""

import difflib
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from soakd.common.errors import SoakdError
from soakd.common.terminal import one_line
from soakd.common.units import parse_duration, parse_size
from soakd.daemon.support.paths import expanded
from soakd.storage.regular_files import require_a_file

T = TypeVar("T")


def suggestion(word: str, choices: Iterable[str]) -> str:
    names = list(choices)
    if close := difflib.get_close_matches(word.lower()[:100], names, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Choose from: {', '.join(names)}." if names else "There are none yet."


def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def with_plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for key, value in table.items():
        if plain_key(key) in plain:
            raise mistake_at(key, "is given twice")
        plain[plain_key(key)] = value
    return plain


class Section(BaseModel):
    """Takes keys in any letter case, and meets an unknown one with the likely fix."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def shape_for(cls, table: dict[str, Any]) -> type["Section"]:
        """The class that reads this table, where one of its keys decides which others it takes."""
        return cls

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        for key in table:
            if plain_key(key) not in cls.model_fields:
                raise mistake_at(key, f"unknown key. {suggestion(key, cls.model_fields)}")
        return with_plain_keys(table)


def mistake_at(key: str, problem: str) -> PydanticCustomError:
    """For a validator of a whole table, to name the key at fault."""
    return PydanticCustomError("at_key", "{problem}", {"key": key, "problem": problem})


def first_mistake(error: ValidationError) -> PydanticCustomError:
    """For a validator that builds another table from some of its own keys."""
    key, _, problem = _explain(error.errors()[0]).partition(": ")
    return mistake_at(key, problem)


def _with_unit(value: Any) -> str:
    return str(value)  # a bare number then fails with the advice to add a unit


def _positive(seconds: float) -> float:
    if seconds < 0.001:
        raise ValueError("must be at least 1ms")
    return seconds


def _from_folder(path: Path, info: ValidationInfo) -> Path:
    if "\0" in str(path):
        raise ValueError("holds a NUL character, which no path has")
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    try:
        return expanded(path, folder)
    except SoakdError as error:
        raise ValueError(str(error)) from None


def _share(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\s*\d+(\.\d+)?\s*%\s*", value):
        return float(value.replace("%", "")) / 100
    if isinstance(value, bool):
        raise ValueError("is a share between 0 and 1, such as 0.1")
    if isinstance(value, int | float) and 1 < value <= 100:
        raise ValueError(f"is a share between 0 and 1. For {value:g}%, write {value / 100:g}")
    return value


def _name(name: str) -> str:
    if not re.fullmatch(r"[^\W][\w.:-]{0,63}", name):
        raise ValueError("a name is up to 64 letters, digits, dots, colons, dashes and underscores")
    return name


def _pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


AnyCase = BeforeValidator(lambda value: plain_key(value) if isinstance(value, str) else value)
OneOrMore = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value]), Field(min_length=1)
]
Duration = Annotated[
    float,
    BeforeValidator(lambda value: parse_duration(_with_unit(value))),
    AfterValidator(_positive),
    PlainSerializer(lambda seconds: f"{seconds:.3f}s"),
]
Size = Annotated[
    int,
    BeforeValidator(lambda value: parse_size(_with_unit(value))),
    PlainSerializer(lambda size: f"{size}B"),
]
Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]
LocalPath = Annotated[Path, AfterValidator(_from_folder)]
Name = Annotated[str, AfterValidator(_name)]
Pattern = Annotated[str, AfterValidator(_pattern)]


def _explain(error: ErrorDetails) -> str:
    context = error.get("ctx", {})
    location = [*error["loc"], *([context["key"]] if error["type"] == "at_key" else [])]
    key = ".".join(part for part in location if isinstance(part, str) and "[" not in part)
    match error["type"]:
        case "missing":
            problem = "is missing: add it"
        case "literal_error":
            choices = re.findall(r"'(.*?)'", context["expected"]) or [context["expected"]]
            problem = f"{error['input']!r} is not known. {suggestion(str(error['input']), choices)}"
        case "model_type" | "dict_type":
            problem = "should be a table of keys and values"
        case "recursion_loop":
            problem = "is nested too deeply"
        case "string_pattern_mismatch" if context["pattern"] == r"\S":
            problem = "is empty"
        case "path_type":
            problem = "should be a path, in quotes"
        case _:
            problem = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    key, problem = one_line(key), one_line(problem, 400)
    return f"{key}: {problem}" if key else problem


def explain(source: str, error: ValidationError) -> SoakdError:
    """Names the file, each key at fault, and the likely fix."""
    return SoakdError("\n".join(f"{source}: {_explain(details)}" for details in error.errors()[:10]))


def read_text(path: Path, limit_bytes: int) -> str:
    require_a_file(path)
    try:
        with path.open("rb") as file:
            content = file.read(limit_bytes + 1)
        if len(content) > limit_bytes:
            raise SoakdError(f"{path} is larger than the limit of {limit_bytes // 2**20} MiB.")
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SoakdError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except OSError as error:
        raise SoakdError(f"Cannot read {path}: {error.strerror}.") from None


def _a_list(arguments: Any) -> Any:
    if isinstance(arguments, str):
        raise ValueError('should be a list, such as ["python3", "./agent.py"]: no shell reads it')
    return arguments


def _from_config_folder(arguments: list[str], info: ValidationInfo) -> list[str]:
    """The command runs elsewhere, so a path that names a file beside the config is made absolute."""
    if not arguments[0].strip() or any("\0" in word for word in arguments):
        raise ValueError("needs a program's name first, and no NUL character")
    folder: Path = (info.context or {}).get("folder", Path.cwd())

    def placed(position: int, word: str) -> str:
        if word.startswith("~/"):
            return str(Path(word).expanduser())
        is_path = word.startswith(("./", "../")) or (position == 0 and "/" in word)
        with suppress(OSError):
            if is_path and (position == 0 or (folder / word).is_file()):
                return str((folder / word).absolute())
        return word

    return [placed(position, word) for position, word in enumerate(arguments)]


Arguments = Annotated[
    list[Annotated[str, Field(coerce_numbers_to_str=True)]],
    Field(min_length=1),
    BeforeValidator(_a_list),
    AfterValidator(_from_config_folder),
]
