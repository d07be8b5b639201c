"""What one task's model is offered, and what happens when it calls."""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

from soakd.daemon.providers.chat import Tool
from soakd.daemon.workloads.tools.catalog import CATALOG, Spec
from soakd.daemon.workloads.tools.options import ToolsOptions
from soakd.daemon.workloads.tools.results import present, whole
from soakd.daemon.workloads.tools.workspace import ToolError, Workspace
from soakd.storage.records import Json

_LOADED_AT_ONCE = 3
_FIND = "Loads the tools that match a few words. There are tools for files, logs, tables, sums and dates."
_RUN = (
    "Runs a Python program, and gives what it prints. The program can call the functions described to you. "
    "Each returns its whole result as text, and raises ToolError when it fails."
)

ProgramRunner = Callable[[str, "Toolbox"], Awaitable[str]]


class Toolbox:
    def __init__(
        self, workspace: Workspace, options: ToolsOptions, run_program: ProgramRunner, *, native: bool
    ) -> None:
        self.workspace, self.errors = workspace, 0
        self.specs = {spec.name: spec for spec in CATALOG[: options.catalog]}
        self._options, self._run_program, self._native = options, run_program, native
        self._loaded = dict(self.specs) if options.loading == "up_front" else {}

    def offered(self) -> list[Tool]:
        tools = []
        if self._options.loading == "on_demand":
            tools.append(self._tool("find_tools", _FIND, {"words": "count lines"}))
        if self._options.calling == "program":
            return [*tools, self._tool("run", _RUN, {"code": 'print(read("notes.txt")[:80])'})]
        return [*tools, *map(self._spec_tool, self._loaded.values())]

    def functions(self) -> str:
        """For the system prompt: those that a program may call from the start."""
        known = self._loaded.values() if self._options.calling == "program" else ()
        return "\n".join(map(self._function, known))

    async def call(self, name: str, arguments: Json | None) -> str:
        try:
            if name not in (names := [tool.name for tool in self.offered()]):
                raise ToolError(f"there is no such tool. The tools are: {', '.join(names)}")
            if arguments is None:
                raise ToolError("the arguments are not a JSON object.")
            return await self._call(name, arguments)
        except ToolError as error:
            self.errors += 1
            return f"Error: {error}"

    def serve(self, message: Any) -> Json:
        """A call from a program. Its result reaches the model only if the program prints it."""
        try:
            match message:
                case [str(name), dict(arguments)] if name in self.specs:
                    return {"result": whole(self.specs[name].run(self.workspace, arguments))}
            raise ToolError("there is no such function.")
        except ToolError as error:
            self.errors += 1
            return {"error": str(error)}

    async def _call(self, name: str, arguments: Json) -> str:
        if name == "find_tools":
            return self._find(str(arguments.get("words", "")))
        if name == "run":
            return present(
                await self._run_program(str(arguments.get("code", "")), self), name, None, self._options
            )
        spec, page = self.specs[name], arguments.get("page")
        if page is not None and not re.fullmatch(r"[0-9]{1,6}", str(page)):
            raise ToolError("page should be a whole number.")
        result = spec.run(self.workspace, arguments)
        command = " ".join([name, *(str(arguments[key])[:60] for key in spec.example)])
        return present(result, command, None if page is None else int(page), self._options)

    def _find(self, query: str) -> str:
        def score(spec: Spec) -> int:
            return 2 * len(wanted & _stems(spec.name)) + len(wanted & _stems(spec.description))

        wanted = _stems(query)
        found = sorted(filter(score, self.specs.values()), key=score, reverse=True)[:_LOADED_AT_ONCE]
        if not found:
            return f"Nothing matches. The tools are: {', '.join(self.specs)}"
        self._loaded |= {spec.name: spec for spec in found}
        if self._options.calling == "program":
            return "\n".join(map(self._function, found))
        if self._native:  # their definitions come with the next request
            return f"Loaded: {', '.join(spec.name for spec in found)}"
        return "\n".join(signature(self._spec_tool(spec)) for spec in found)

    def _spec_tool(self, spec: Spec) -> Tool:
        paged = spec.paged and self._options.results == "filtered"
        return self._tool(spec.name, spec.description, spec.example, paged=paged)

    def _tool(self, name: str, description: str, example: Json, *, paged: bool = False) -> Tool:
        shown = example | ({"page": 1} if paged else {})
        types = {
            key: {"type": "integer" if isinstance(value, int) else "string"} for key, value in shown.items()
        }
        if self._options.examples:
            description += f" Example input: {json.dumps(example)}"
        return Tool(name, description, {"type": "object", "properties": types, "required": list(example)})

    def _function(self, spec: Spec) -> str:
        example = f" Example: {spec.name}({', '.join(map(json.dumps, spec.example.values()))})"
        return f"{spec.name}({', '.join(spec.example)}): {spec.description}{example * self._options.examples}"


def signature(tool: Tool) -> str:
    required = tool.parameters["required"]
    names = [name if name in required else f"{name}?" for name in tool.parameters["properties"]]
    return f"{tool.name}({', '.join(names)}): {tool.description}"


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:5] for word in re.findall(r"[a-z]{3,}", text.lower())} - {"the", "and"}
