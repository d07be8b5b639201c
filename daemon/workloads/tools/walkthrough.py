"""A solved task, shown first: a model that was not trained on tools makes no useful call without one."""

import json

from soakd.daemon.providers.chat import Message
from soakd.daemon.workloads.base import seeded
from soakd.daemon.workloads.tools import puzzles
from soakd.daemon.workloads.tools.options import ToolsOptions
from soakd.daemon.workloads.tools.puzzles import ANSWER_FILE
from soakd.daemon.workloads.tools.toolbox import Toolbox
from soakd.daemon.workloads.tools.workspace import Failures, Workspace
from soakd.storage.records import Json

TOP_WALKED_LEVEL = 2


async def walkthrough(level: int, options: ToolsOptions) -> list[Message]:
    """Its results come from the real tools, so it looks as the task will."""
    if level == 1:
        puzzle, tool, key, value = puzzles.locker("Theo", {"Theo": 5170}), "search", "text", "Theo"
    else:
        failures = Failures(busy_call=1 if options.failures and options.calling != "program" else None)
        puzzle = puzzles.failed_job(seeded("walkthrough"), "cleanup", 4, failures)
        tool, key, value = "logs", "job", "cleanup"
    calls: list[Json] = []
    if options.loading == "on_demand":
        calls.append({"tool": "find_tools", "words": f"{tool} write"})
    if options.calling == "program":
        code = f"code = {tool}('{value}').split('code ')[1][:4]\nprint(write('{ANSWER_FILE}', code))"
        calls.append({"tool": "run", "code": code})
    else:
        calls += [{"tool": tool, key: value}] * (2 if puzzle.failures.busy_call else 1)
        calls.append({"tool": "write", "file": ANSWER_FILE, "text": str(puzzle.answer)})
    toolbox = Toolbox(Workspace(dict(puzzle.files), puzzle.failures), options, _as_if_run, native=False)
    messages = [Message("user", puzzle.task)]
    for call in calls:
        messages += [
            Message("assistant", json.dumps(call)),
            Message("user", await toolbox.call(call["tool"], call)),
        ]
    return messages[:-1]  # the task ended with that write


async def _as_if_run(code: str, toolbox: Toolbox) -> str:
    return ""  # the last result is never shown
