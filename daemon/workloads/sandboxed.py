"""The sandbox, as part of a task."""

from soakd.common.formatting import format_duration, format_size
from soakd.daemon.sandbox import run as sandbox
from soakd.daemon.sandbox.bubblewrap import NoSandbox
from soakd.daemon.sandbox.limits import Limits
from soakd.daemon.workloads.base import Agent, Ungraded


class TaskSandbox:
    """Without a working sandbox, the task is skipped."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._works = False

    async def require(self, agent: Agent) -> None:
        """Comes before the first call, so that no model writes code that cannot be run."""
        if self._works:
            return
        async with agent.turn(2 * sandbox.START_LIMIT_S):
            problem = await sandbox.problem(self.limits)
        if problem:
            raise Ungraded("skipped", "no_sandbox", problem)
        self._works = True

    async def run(self, agent: Agent, files: dict[str, str], answer: sandbox.Answerer) -> sandbox.Ran:
        try:
            async with agent.turn(self.limits.time + sandbox.START_LIMIT_S):
                ran = await sandbox.run(files, self.limits, answer)
        except NoSandbox as error:
            self._works = False
            raise Ungraded("skipped", "no_sandbox", str(error)) from None
        agent.notes.detail["sandbox"] = ran.enforced_by
        return ran

    def describe(self, stop: sandbox.Stop) -> str:
        allowed = (
            format_duration(self.limits.time) if stop == "time" else format_size(getattr(self.limits, stop))
        )
        return f"The program was stopped at its {stop} limit of {allowed}."
