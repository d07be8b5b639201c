from functools import partial
from statistics import mean

from soakd.daemon.sandbox import run as sandbox
from soakd.daemon.sandbox.task import TaskSandbox
from soakd.daemon.workloads.base import Item, Load, Place, Round, Workload
from soakd.daemon.workloads.tools import loop
from soakd.daemon.workloads.tools.options import ToolsOptions
from soakd.daemon.workloads.tools.puzzles import puzzle

# For each level: the prompt tokens that a server with a cache must read, and the output tokens.
_TOKENS = {1: (450, 60), 2: (650, 70), 3: (1200, 250), 4: (2200, 600), 5: (5000, 2500)}
_TOKENS_FOR_A_TOOL = 40


class Tools(Workload[ToolsOptions]):
    Options = ToolsOptions
    version = 1

    def __init__(self, options: ToolsOptions, place: Place) -> None:
        super().__init__(options, place)
        self._sandbox = TaskSandbox(options.limits)

    def load(self) -> Load:
        options = self.options
        prompt, output = (mean(_TOKENS[level][part] for level in options.levels) for part in (0, 1))
        more_tools = options.catalog - 5 if options.loading == "up_front" else 0
        return Load(tasks=1, prompt_tokens=prompt + _TOKENS_FOR_A_TOOL * more_tools, output_tokens=output)

    async def check(self) -> str | None:
        return await sandbox.problem(self.options.limits) if self.options.calling == "program" else None

    async def play(self, round: Round) -> None:
        options = self.options
        level, number = options.pick(round.number)
        attempt = partial(loop.attempt, puzzle(options.seed, level, number), level, options, self._sandbox)
        await round.attempt(Item(f"tools-{options.seed}-{level}-{number}", attempt, level=level))
