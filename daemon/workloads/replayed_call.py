"""One captured call, asked for `soakd compare`, which is handed the reply."""

from dataclasses import asdict

from soakd.daemon.support.fields import Section
from soakd.daemon.workloads.base import Agent, Grade, Item, Load, Place, Round, Workload
from soakd.daemon.workloads.task_files.captured import CapturedCall
from soakd.storage.records import Json


class ReplayOptions(Section):
    call: CapturedCall
    send_to_remote: bool = False


class ReplayedCall(Workload[ReplayOptions]):
    """The command sends the call itself, since the daemon's user may not read the owner's file."""

    Options = ReplayOptions
    version = 1

    def __init__(self, options: ReplayOptions, place: Place) -> None:
        super().__init__(options, place)
        self.reply: Json = {}

    def load(self) -> Load:
        return Load(1, self.options.call.request().estimated_tokens(), 0)

    async def play(self, round: Round) -> None:
        await round.attempt(Item(self.options.call.id, self._attempt))

    async def _attempt(self, agent: Agent) -> Grade:
        reply = await self.options.call.ask(agent, may_leave=self.options.send_to_remote)
        calls = [asdict(call) | {"signature": None} for call in reply.tool_calls]
        self.reply = {"text": reply.text, "tool_calls": calls, "total_s": reply.total_s}
        return self.options.call.grade(reply)
