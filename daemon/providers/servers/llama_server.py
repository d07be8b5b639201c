"""llama.cpp's server, which is also the embedded engine and the runner of newer Ollamas."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from pydantic import TypeAdapter, ValidationError

from soakd.common.units import MIB
from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.dialect import Count, Target, Wire
from soakd.daemon.providers.http import request_json
from soakd.daemon.providers.inspection import (
    Facts,
    ListedModel,
    fetch,
    get,
    listed_models,
    read_metrics,
)
from soakd.daemon.providers.servers.base import ServerKind
from soakd.storage.records import Json

CACHE_VARIABLE = "LLAMA_ARG_CACHE_RAM"
CACHE_FLAGS = ("--cache-ram", "-cram")
RUNNER = r"^\S*llama.server|^(\S*/)?llama serve\b"
DEFAULT_PROMPT_CACHE_BYTES = 8192 * MIB
_CLEAR_S = 20


class _Settings(Wire):
    n_ctx: Count | None = None


class LlamaProps(Wire):
    role: str | None = None
    max_instances: Count | None = None  # of a router; 0 is no limit
    default_generation_settings: _Settings
    build_info: str | None = None
    is_sleeping: bool | None = None
    chat_template: str | None = None
    chat_template_caps: Json | None = None


class _Slot(Wire):
    id: Count | None = None
    id_task: int | None = None  # of its latest call; they are numbered upward
    is_processing: bool | None = None


_SLOTS = TypeAdapter(list[_Slot])


def prompt_cache_bytes(stated: str | None) -> int:
    """The most that it keeps of old prompts; -1 is no limit."""
    if stated and re.fullmatch(r"-?\d{1,9}", stated):
        return max(int(stated) * MIB, -1)
    return DEFAULT_PROMPT_CACHE_BYTES


def weights_of(model: ListedModel | None) -> str | None:
    """Of the model that it has loaded, whatever lies at that path now."""
    counts = [((model and model.meta) or {}).get(name) for name in ("n_params", "size")]
    if not all(isinstance(count, int) and 0 < count < 10**15 for count in counts):
        return None
    return "{:,} parameters in {:,} bytes".format(*counts)


def with_props(known: Facts, props: LlamaProps) -> Facts:
    abilities = props.chat_template_caps
    return replace(
        known,
        version=props.build_info,
        template=props.chat_template,
        native_tools=bool(abilities.get("supports_tools")) if abilities else None,
        context_tokens=props.default_generation_settings.n_ctx,
        loaded=not props.is_sleeping,
        sleeping=bool(props.is_sleeping),
    )


async def with_work(target: Target, known: Facts, query: str = "") -> Facts:
    """Whether it is at work, and the mark of its latest call."""
    processing, generated = await read_metrics(
        target, "llamacpp:requests_processing", "llamacpp:tokens_predicted_total", query=query
    )
    known = replace(known, generated_tokens=None if generated is None else int(generated))
    try:
        slots = _SLOTS.validate_python(await get(target, f"/slots{query}"))
    except ValidationError:
        marks = None if generated is None else {"": generated} if generated else {}
        return replace(known, busy=None if processing is None else processing > 0, use_marks=marks)
    used = [(slot.id_task, slot.id) for slot in slots if slot.id_task is not None and slot.id_task >= 0]
    task, last_slot = max(used, key=lambda pair: pair[0], default=(None, None))
    return replace(
        known,
        busy=any(slot.is_processing for slot in slots),
        use_marks={} if task is None else {"": task},
        last_slot=last_slot,
    )


class LlamaServer(ServerKind):
    title = watch_name = "llama-server"
    program = r"llama(-server| serve)( |$)"
    watch_pattern = r"(^|/)llama(-server| serve)( |$)"
    usual_port = 8080
    keep_alive_flag = "--sleep-idle-seconds"
    bypass_cache: ClassVar[Json] = {"cache_prompt": False}
    saves_idle_slots = True

    def __init__(self) -> None:
        self._sleeps = False

    async def identify(self, target: Target) -> Facts | None:
        if not (props := await fetch(target, "/props", LlamaProps)) or props.role == "router":
            return None
        listed = await listed_models(target)
        return with_props(
            Facts(self.title, weights=weights_of(listed[0] if len(listed) == 1 else None)), props
        )

    async def observe(self, target: Target, known: Facts) -> Facts:
        self._sleeps = self._sleeps or known.sleeping
        if self._sleeps and (props := await fetch(target, "/props", LlamaProps)):
            known = replace(known, loaded=not props.is_sleeping, sleeping=bool(props.is_sleeping))
        if known.sleeping:
            return replace(known, busy=False)  # to ask for its slots or metrics would wake it
        return await with_work(target, known)

    async def clear_slot(self, target: Target, slot: int) -> None:
        """A request that names its slot overwrites it unsaved, in builds up to about 9670."""
        body = {"model": target.model, "prompt": ".", "n_predict": 1, "id_slot": slot} | self.bypass_cache
        with suppress(CallError):
            await request_json(
                target, f"{target.url.removesuffix('/v1')}/completion", body, timeout_s=_CLEAR_S
            )
