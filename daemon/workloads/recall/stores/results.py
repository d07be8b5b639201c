"""Finds the memories in whatever shape a store returns them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from soakd.common.units import MIB
from soakd.daemon.workloads.recall.stores.base import StoreError

_TEXT_KEYS = (
    "memory",
    "text",
    "content",
    "observations",
    "fact",
    "page_content",
    "document",
    "documents",
    "snippet",
)
_ECHO_KEYS = ("query", "id", "ids", "hash", "user_id", "created_at", "updated_at")
_MOST_CHARACTERS = MIB // 4


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            value = from_json(value)
    if isinstance(value, str):
        yield from value.splitlines()
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, dict):
        yield from _of_record(value)


def _of_record(record: dict[str, Any]) -> Iterator[str]:
    if own := [record[key] for key in _TEXT_KEYS if record.get(key)]:
        if {"path", "startLine", "endLine"} <= record.keys():  # its text may be only the start of those
            yield f"{record['path']}:{record['startLine']}-{record['endLine']}"
        name = f"{record['name']}: " if isinstance(record.get("name"), str) else ""
        yield from (name + text for text in _texts(own))
        return
    rest = [value for key, value in record.items() if key not in _ECHO_KEYS]
    if len(rest) == 1 or any(isinstance(value, list | dict) for value in rest):
        yield from _texts(rest if len(rest) == 1 else [v for v in rest if not isinstance(v, str)])
    else:
        yield " ".join(value for value in rest if isinstance(value, str))


def memories_in(result: Any) -> list[str]:
    memories = [line for text in _texts(result) if (line := " ".join(text.split()))]
    if sum(map(len, memories)) > _MOST_CHARACTERS:
        raise StoreError("a search returned more than the limit of 256 KiB.")
    return memories
