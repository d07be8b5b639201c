"""A config's prompts, which its tests may pick by label."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from soakd.common.errors import SoakdError
from soakd.daemon.workloads.task_files.documents import parse_yaml
from soakd.daemon.workloads.task_files.left_out import LeftOut, Omissions
from soakd.daemon.workloads.task_files.promptfoo.javascript import stringify
from soakd.daemon.workloads.task_files.promptfoo.sources import FILE, Sources
from soakd.daemon.workloads.task_files.promptfoo.templates import rendered
from soakd.daemon.workloads.task_files.tables import Table
from soakd.storage.records import Json

_A_REFERENCE = re.compile(
    r"\S+\.(txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s|sh|rb)(:\S+)?|(file|portkey|langfuse|helicone)://.*|exec:.*"
)
_SHAPE_THE_REPLY = ("tools", "functions", "response_format", "format", "mcp")


def require_plain_settings(settings: Any) -> None:
    """Of a prompt, a test or a provider. Assertions may well rest on them."""
    if key := next(
        (key for key in _SHAPE_THE_REPLY if isinstance(settings, dict) and settings.get(key)), None
    ):
        raise LeftOut(
            f"it sets `{key}`, which soakd does not send. Remove that, and ask for it in the prompt"
        )


@dataclass(frozen=True)
class PromptTemplate:
    text: str
    label: str
    id: str = ""

    def answers_to(self, wanted: str) -> bool:
        starts = (f"{wanted}:", *([wanted[:-1]] if wanted.endswith("*") else []))
        return any(name == wanted or name.startswith(starts) for name in (self.label, self.id) if name)

    def filled(self, variables: Json, prefix: str, suffix: str) -> str | list[Any]:
        """A text, or the messages of a chat. In JSON, a variable cannot break out of its string."""
        text = f"{prefix}{self.text}{suffix}"
        if turns := _as_chat(text):
            return list(rendered(turns, variables))
        text = rendered(text, variables)
        if text.lstrip().startswith("- role:"):
            try:
                return list(parse_yaml(text, Path("its prompt")))
            except SoakdError as error:
                raise LeftOut(f"{error} Put the chat in a .yaml or .json file") from None
        return _as_chat(text) or text


def _as_chat(text: str) -> list[Any] | None:
    with suppress(ValueError):
        turns = from_json(text) if text.lstrip().startswith("[") else None
        if turns and all(isinstance(turn, dict) and "role" in turn for turn in turns):
            return list(turns)
    return None


def read_prompts(stated: Any, sources: Sources, left_out: Omissions) -> Iterator[PromptTemplate]:
    if isinstance(stated, dict) and stated.keys().isdisjoint(("raw", "id")):
        stated = [{"raw": raw, "label": label} for raw, label in stated.items()]
    for number, each in enumerate(stated if isinstance(stated, list) else [stated] if stated else [], 1):
        table = each if isinstance(each, dict) else {"raw": each}
        raw, label, id = table.get("raw") or table.get("id"), table.get("label") or "", table.get("id") or ""
        raw = raw if isinstance(raw, str) else stringify(raw)
        with left_out.noting(f"prompt {number}"):
            require_plain_settings(table.get("config"))
            if not _A_REFERENCE.fullmatch(raw):
                yield PromptTemplate(raw, str(label or raw), str(id))
                continue
            for path in sources.paths(raw):
                yield from _prompts_in(path, str(label), raw.removeprefix(FILE), sources)


def _prompts_in(path: Path, label: str, name: str, sources: Sources) -> Iterator[PromptTemplate]:
    text = sources.text(path)
    match path.suffix.lower():
        case ".txt":
            parts = filter(None, map(str.strip, re.split(r"^[ \t]*---[ \t]*$", text, flags=re.M)))
            yield from (PromptTemplate(p, ": ".join(filter(None, (label, name, p)))) for p in parts)
        case ".jsonl":
            lines = filter(str.strip, text.split("\n"))
            yield from (PromptTemplate(line, f"{label or name}: {line}") for line in lines)
        case ".csv":
            for _, row in Table(text, path, lambda names: "prompt" in names, "`prompt`").records():
                yield from [PromptTemplate(row["prompt"], row.get("label") or label)] if row["prompt"] else []
        case ".yaml" | ".yml":
            yield PromptTemplate(stringify(_with_files(sources.content(path), sources)), label or name)
        case _:
            turns = _as_chat(text)
            yield PromptTemplate(stringify(_with_files(turns, sources)) if turns else text, label or name)


def _with_files(value: Any, sources: Sources) -> Any:
    if isinstance(value, dict):
        return {key: _with_files(inner, sources) for key, inner in value.items()}
    return (
        [_with_files(each, sources) for each in value] if isinstance(value, list) else sources.resolved(value)
    )
