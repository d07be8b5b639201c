"""Asks the tasks of the user's own file in turn."""

from typing import Annotated, Any

from pydantic import Field

from soakd.common.formatting import count
from soakd.daemon.providers.chat import Request
from soakd.daemon.support.fields import LocalPath, Section
from soakd.daemon.workloads import grading
from soakd.daemon.workloads.base import Agent, Grade, Item, Load, Place, Round, Workload
from soakd.daemon.workloads.task_files import captured, summary
from soakd.daemon.workloads.task_files.captured import FiledCall, read_capture
from soakd.daemon.workloads.task_files.columns import Columns
from soakd.daemon.workloads.task_files.loading import MAX_TASKS, read_task_file
from soakd.daemon.workloads.task_files.once import once
from soakd.daemon.workloads.task_files.prompt import Prompt

_BYTES_A_TOKEN = 4


class PromptsOptions(Section):
    #: A task file, which starts again at its end.
    file: LocalPath
    #: Tasks in each round.
    batch: Annotated[int, Field(gt=0, le=MAX_TASKS)] = 1
    #: Your own names for its keys, such as `{ prompt = "Frage" }`. Its `labels` names columns that only look
    #: like keys.
    columns: Columns | None = None
    #: Lets captured calls go to remote tiers.
    send_to_remote: bool = False


class Prompts(Workload[PromptsOptions]):
    Options = PromptsOptions
    version = 1
    grader_version = grading.VERSION
    own_use = "batch"

    def __init__(self, options: PromptsOptions, place: Place) -> None:
        super().__init__(options, place)
        self._prompts, self._calls = list[Prompt](), list[FiledCall]()
        if capture := once((options.file, "capture"), lambda: read_capture(options.file)):
            self._calls, self.grader_version = capture.calls, captured.GRADER_VERSION
            self.reading = [
                f"{count(len(self._calls), 'captured call')} in {options.file.name}, graded on flaws alone."
            ]
            self.warnings, self.holds_owners_text = (
                list(capture.left_out.sentences()),
                not options.send_to_remote,
            )
        else:
            file = read_task_file(options.file, options.columns)
            self._prompts, self.companion_files = file.tasks, file.companions
            self.reading, self.warnings = list(summary.first_task(file)), list(summary.warnings(file))
        self.pool_size = len(self._prompts or self._calls)

    def inputs(self) -> Any:
        return [prompt.content for prompt in self._prompts] or [call.digest for call in self._calls]

    def load(self) -> Load:
        sample, batch = self._prompts[:100], self.options.batch
        if self._calls:
            size_bytes = sum(call.size_bytes for call in self._calls) / len(self._calls)
            return Load(batch, prompt_tokens=batch * size_bytes / _BYTES_A_TOKEN, output_tokens=150 * batch)
        tokens = sum(prompt.request().estimated_tokens() for prompt in sample) / len(sample)
        return Load(tasks=batch, prompt_tokens=1.3 * tokens * batch, output_tokens=60 * batch)

    def sample_requests(self, *, has_native_tools: bool) -> list[Request]:
        with_tools = next((prompt for prompt in self._prompts if prompt.tools), None)
        return [with_tools.request()] if with_tools and has_native_tools else []

    async def play(self, round: Round) -> None:
        first = round.number * self.options.batch
        for number in range(first, first + self.options.batch):
            await round.attempt(self._item(number % self.pool_size))

    def _item(self, place: int) -> Item:
        if self._prompts:
            prompt = self._prompts[place]
            return Item(prompt.name, prompt.attempt, level=prompt.level)

        async def attempt(agent: Agent) -> Grade:
            call = self._calls[place].load()
            return call.grade(await call.ask(agent, may_leave=self.options.send_to_remote))

        return Item(self._calls[place].id, attempt)
