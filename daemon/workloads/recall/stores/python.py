"""The user's own store, as a class in their own interpreter."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from soakd.daemon.support.fields import Arguments, LocalPath, mistake_at
from soakd.daemon.workloads.recall.stores.base import MARK, Memories
from soakd.daemon.workloads.recall.stores.commands import missing_program
from soakd.daemon.workloads.recall.stores.resident import ResidentOptions, ResidentStore
from soakd.daemon.workloads.recall.stores.results import memories_in
from soakd.daemon.workloads.recall.stores.workers.process import Launch

_WORKER = Path(__file__).with_name("workers") / "python_class.py"
Program = Annotated[Arguments, BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class PythonOptions(ResidentOptions):
    secret_keys: ClassVar[tuple[str, ...]] = ("env",)
    identity_keys: ClassVar[tuple[str, ...]] = ("class_name",)

    #: Your interpreter.
    python: Program = Field(default_factory=lambda: ["python3"])
    #: Holds the class.
    file: LocalPath | None = None
    #: In place of `file`: an importable module.
    module: str | None = None
    #: Its methods may be `async`.
    class_name: Annotated[str, Field(pattern=r"^\w+$")] = "Store"
    #: `true` calls its method `forget(mark)`.
    forget: bool | Arguments | None = None  # type: ignore[assignment]

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.file) == bool(self.module):
            raise mistake_at(
                "file", 'store = "python" needs either a `file` or a `module` that has the class'
            )
        return self


class PythonClass(ResidentStore[PythonOptions]):
    Options = PythonOptions

    def launch(self) -> Launch:
        options = self.options
        source = str(options.file.absolute()) if options.file else options.module
        settings = {"source": source, "name": options.class_name, "namespace": options.namespace}
        return Launch([*options.python, str(_WORKER)], self.environment, settings)

    async def check(self) -> str | None:
        return missing_program("python", self.options.python)

    async def remember(self, memories: Memories) -> None:
        await self.ask({"method": "remember", "arguments": [[text for _, text in memories]]})

    async def search(self, query: str, limit: int) -> list[str]:
        return memories_in(await self.ask({"method": "search", "arguments": [query, limit]}))

    async def forget(self, memories: Memories) -> None:
        await self.ask({"method": "forget", "arguments": [MARK]})
