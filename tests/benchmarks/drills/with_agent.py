"""Real faults between a real opencode and Granite on Ollama: is each told, after how many turns, and as what?

It takes one healthy baseline, and starts each drill from a copy. Run it again to go on where it stopped. It
runs in a network namespace that has only loopback, as `make bench-drills.with_agent` does.
"""

import argparse
import json
import os
import re
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import psutil

from soakd.common.formatting import format_duration
from soakd.common.units import parse_duration
from tests.benchmarks.drills import rig
from tests.benchmarks.drills.opencode import Opencode
from tests.benchmarks.drills.servers import GraniteOnOllama
from tests.benchmarks.drills.supplies import GRANITE_TEMPLATE, granite
from tests.support import owner

_BASELINE_TURNS, _SETTLING_TURNS, _MOST_TURNS = 20, 2, 30
_LAST_LOOK_S = 60


def _freeze(server, agent):
    """All of it: Ollama replaces a frozen runner once one call has been given up."""
    for process in [ollama := psutil.Process(server.process.pid), *ollama.children()]:
        process.suspend()
    agent.patience_s = 30


def _break_template(server, _):
    """Ollama finds a call by the text that opens `if .ToolCalls`."""
    server.template = GRANITE_TEMPLATE.replace("{{- if .ToolCalls }}", "{{- if $calls }}")
    server.create(server.supplies.model)


@dataclass(frozen=True)
class AgentDrill:
    name: str
    change: str
    apply: Callable  # to the server and the agent
    words: str  # a pattern that the right incident matches


DRILLS = (
    AgentDrill("clock", "A clock in the prompt", lambda _, agent: setattr(agent, "has_clock", True), "clock"),
    AgentDrill("calls-as-text", "A template that turns tool calls into text", _break_template, "plain text"),
    AgentDrill(
        "small-window",
        "A window of 512 tokens",
        lambda server, _: server.create(server.supplies.model, "num_ctx 512"),
        "window",
    ),
    AgentDrill("frozen", "A frozen server", _freeze, "hang|hung|finish|given up"),
)


class AgentRig(rig.Rig):
    @contextmanager
    def _running(self, folder):
        with self._server(GraniteOnOllama, folder, core=None, shared=False) as server:
            if not (folder / "soakd.toml").exists():
                rig.init(server)
            url = rig.narrow(server, faster=1)
            with (
                self._daemon(folder, None, shared=False) as daemon,
                Opencode(folder, url, server.model) as agent,
            ):
                self._wait(daemon, _LAST_LOOK_S, until=lambda: owner.answers(url))
                yield server, daemon, agent

    def baseline(self):
        if not ((folder := self.folder / "baseline") / rig.RESULT).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            with self._running(folder) as (_, _, agent):
                for _ in range(_BASELINE_TURNS):
                    agent.take_turn()
            (folder / rig.RESULT).write_text("{}")
        return folder

    def play(self, drill):
        if not ((folder := self.folder / drill.name) / rig.RESULT).exists():
            rig.copy_baseline(self.baseline(), folder)
            with self._running(folder) as (server, daemon, agent):
                for _ in range(_SETTLING_TURNS):
                    agent.take_turn()
                drill.apply(server, agent)
                applied = time.time()

                def opened():
                    return rig.rows(folder, "incidents", f"opened_ts >= {applied}")

                while not opened() and time.time() < applied + self.watch_s:
                    if len(agent.turns) == _SETTLING_TURNS + _MOST_TURNS:
                        break
                    agent.take_turn()
                self._wait(daemon, _LAST_LOOK_S, until=opened)
            result = {"applied_ts": applied, "turns": agent.turns, "incidents": rig.rows(folder, "incidents")}
            (folder / rig.RESULT).write_text(json.dumps(result, indent=1))
        return json.loads((folder / rig.RESULT).read_text())


def _row(drill, result):
    """Its cells, and whether it was told rightly, once, and not before its time."""
    if not (incidents := result["incidents"]):
        return [drill.change, "**missed**", "", ""], False
    first, applied = incidents[0], result["applied_ts"]
    turns = sum(applied <= began < first["opened_ts"] for began in result["turns"])
    said = " ".join(f"{each['title']}. {each['advice']}" for each in incidents)
    is_right = len(incidents) == 1 and first["opened_ts"] >= applied and bool(re.search(drill.words, said))
    after = f"{turns} turns, {format_duration(max(0, first['opened_ts'] - applied))}"
    return [drill.change, "yes" if is_right else "**wrongly**", after, said], is_right


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="*", choices=[drill.name for drill in DRILLS], help="with no name, the baseline")
    add(
        "--folder", type=Path, default=Path("build/agent_drills"), help="keeps each drill's database and logs"
    )
    add("--ollama", type=Path, default=Path(".servers/ollama/bin/ollama"))
    add("--watch", type=parse_duration, default="15m", help="the longest wait for an incident")
    options = parser.parse_args()
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        sys.exit("This runs a real agent, so it needs a network namespace that has only loopback.")
    os.environ.pop("OLLAMA_HOST", None)
    supplies = SimpleNamespace(ollama=options.ollama.resolve(), model=granite())
    drills = AgentRig(options.folder.resolve(), supplies, baseline_s=0, settle_s=0, watch_s=options.watch)
    drills.baseline()
    by_name = {drill.name: drill for drill in DRILLS}
    chosen = DRILLS if options.only is None else [by_name[name] for name in options.only]
    rows = [_row(drill, drills.play(drill)) for drill in chosen]
    print("| Change | Told | After | The incident, and its advice |\n|---|---|---|---|")
    print("\n".join(f"| {' | '.join(cells)} |" for cells, _ in rows))
    return not all(is_right for _, is_right in rows)


if __name__ == "__main__":
    sys.exit(main())
