"""The user's own store, as an MCP server. The config says which tool does what, and with which arguments."""

import json
import re
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from soakd.daemon.support.children import python_command
from soakd.daemon.support.fields import Arguments, Section, mistake_at
from soakd.daemon.support.secrets import read_key
from soakd.daemon.workloads.recall.stores.base import MARK, Memories, keywords
from soakd.daemon.workloads.recall.stores.commands import missing_program
from soakd.daemon.workloads.recall.stores.resident import ResidentOptions, ResidentStore
from soakd.daemon.workloads.recall.stores.results import memories_in
from soakd.daemon.workloads.recall.stores.workers.process import Launch
from soakd.storage.records import Json

_WORKER = "soakd.daemon.workloads.recall.stores.workers.mcp_client"
_PLACEHOLDER = re.compile(r"\{(text|id|namespace|folder|limit|keyword)\}")
_NOT_NAMES = frozenset("who whose when where why do did was were are can take tell i my".split())
_FORGOTTEN_AT_ONCE = 1000


class ToolUse(Section):
    tool: Annotated[str, Field(min_length=1)]
    arguments: dict[str, JsonValue] = Field(default_factory=dict)

    def uses(self, *names: str) -> bool:
        return not set(names).isdisjoint(_PLACEHOLDER.findall(json.dumps(self.arguments)))


class McpOptions(ResidentOptions):
    secret_keys: ClassVar[tuple[str, ...]] = ("run", "url", "env", "remember", "search")
    identity_keys: ClassVar[tuple[str, ...]] = ("url",)

    #: Starts a server on stdio.
    run: Arguments | None = None
    #: In place of `run`: a server that is already running.
    url: Annotated[str, BeforeValidator(lambda url: url if "://" in str(url) else f"http://{url}")] | None = (
        None
    )
    #: The `tool` and `arguments` that store facts.
    remember: ToolUse | None = None
    #: Those that search.
    search: ToolUse
    #: Those that erase, or a command.
    forget: ToolUse | Arguments | None = None  # type: ignore[assignment]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.run) == bool(self.url):
            raise mistake_at("run", 'store = "mcp" needs either `run`, which starts the server, or its `url`')
        if self.url and len(self.keys) > 1:
            raise mistake_at("keys", "takes one name with `url`: that key is sent as the bearer token")
        if not self.search.uses("text", "keyword"):
            raise mistake_at("search", 'has no "{text}" or "{keyword}" in its `arguments`')
        if self.is_read_only:
            return self
        if not self.remember or not self.remember.uses("text"):
            raise mistake_at("remember", 'needs a `tool`, with "{text}" in its `arguments`')
        stated = json.dumps([self.remember.arguments, self.run, self.env, self.url])
        if not self.forget and "{namespace}" not in stated:
            raise mistake_at(
                "namespace",
                'does not reach the server. Put "{namespace}" in `remember`, `run`, `env` or `url`',
            )
        return self


def keyword_of(question: str) -> str:
    """Its longest name, or else its longest word: all that a store which matches substrings can find."""
    runs = re.findall(r"\b[A-Z]\w+(?: [A-Z]\w+)*", question)
    names = [" ".join(w for w in run.split() if keywords(w) - _NOT_NAMES) for run in runs]
    return max(filter(None, names), key=len, default=None) or max(
        sorted(keywords(question)), key=len, default=""
    )


def _filled(template: Any, values: Json, each: list[Json] | None = None) -> Any:
    """With `each`, a list that holds a memory's placeholders gets an entry for every memory."""
    if isinstance(template, dict):
        return {key: _filled(inner, values, each) for key, inner in template.items()}
    if isinstance(template, list):
        repeats = each if each is not None and _names_a_memory(template) else [{}]
        return [_filled(inner, values | own) for own in repeats for inner in template]
    if not isinstance(template, str):
        return template
    if template == "{limit}":
        return values.get("limit")
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), template)


def _names_a_memory(template: Any) -> bool:
    return bool(re.search(r"\{(text|id)\}", json.dumps(template)))


def _takes_many(template: Any) -> bool:
    """Whether a memory's placeholders stand only inside lists."""
    if isinstance(template, dict):
        return all(map(_takes_many, template.values()))
    return isinstance(template, list) or not _names_a_memory(template)


class McpServer(ResidentStore[McpOptions]):
    Options = McpOptions

    def launch(self) -> Launch:
        options = self.options
        uses = (options.search, options.remember, options.forget)
        settings = _filled({"run": options.run, "url": options.url}, self.placeholders) | {
            "tools": [use.tool for use in uses if isinstance(use, ToolUse)],
            "headers": {"Authorization": f"Bearer {read_key(options.keys[0])}"}
            if options.url and options.keys
            else {},
        }
        return Launch(python_command(_WORKER), self.environment, settings)

    async def check(self) -> str | None:
        return missing_program("run", self.options.run)

    async def _call(
        self, use: ToolUse, values: Json, each: list[Json] | None = None, *, returns: bool = False
    ) -> Any:
        arguments = _filled(use.arguments, self.placeholders | values, each)
        return await self.ask({"tool": use.tool, "arguments": arguments, "returns": returns})

    async def _call_for_each(self, use: ToolUse, memories: Memories) -> None:
        prefix = self.options.namespace or "soakd"
        each = [{"id": f"{prefix}-{number}", "text": text} for number, text in memories]
        if _takes_many(use.arguments):
            await self._call(use, {}, each)
            return
        for values in each:
            await self._call(use, values)

    async def remember(self, memories: Memories) -> None:
        assert self.options.remember
        await self._call_for_each(self.options.remember, memories)

    async def search(self, query: str, limit: int) -> list[str]:
        values = {"text": query, "keyword": keyword_of(query), "limit": limit}
        return memories_in(await self._call(self.options.search, values, returns=True))

    async def forget(self, memories: Memories) -> None:
        use = self.options.forget
        assert isinstance(use, ToolUse)
        if not use.uses("id"):
            await self._call(use, {"text": MARK})
            return
        for first in range(0, len(memories), _FORGOTTEN_AT_ONCE):
            await self._call_for_each(use, memories[first : first + _FORGOTTEN_AT_ONCE])
