"""What each arm of the tool studies sends on the reference agent's path, against the documented figures."""

import re
import tomllib
from pathlib import Path
from statistics import mean

import pytest

from soakd.daemon.providers.chat import estimate_tokens
from soakd.daemon.studies.file import bundled
from tests.support.agents import FakeRound, build
from tests.support.programs import require
from tests.support.solver import reference_agent

DOCS = Path(__file__).parents[4] / "docs/agent-workloads.md"
ITEMS = 12
ARMS = {
    (study, arm): table["common"] | options
    for study in ("tool-results", "tool-use")
    for table in [tomllib.loads(bundled()[study].read_text())]
    for arm, options in table["arms"].items()
}


@pytest.mark.parametrize(("study", "arm"), ARMS)
async def test_prompt_tokens_are_as_documented(tmp_path, study, arm):
    options = {key: value for key, value in ARMS[study, arm].items() if key not in ("workload", "against")}
    if options.get("calling") == "program":
        require("bwrap")
    round = FakeRound(reference_agent, agent_options={"native_tools": True})
    tasks = await round.play(build("tools", tmp_path, **options), ITEMS)
    assert {task.grade.outcome for task in tasks} == {"pass"}
    calls = mean(len(task.agent.requests) for task in tasks)
    tokens = mean(
        sum(sent.estimated_tokens() + estimate_tokens(sent.tools_text()) for sent in task.agent.requests)
        for task in tasks
    )
    print(f"| `{study}` | `{arm}` | {calls:.1f} | {tokens:,.0f} |")
    row = re.search(rf"^\| `{study}` \| `{arm}` \| ([\d.]+) \| ([\d,]+) \|", DOCS.read_text(), re.M)
    assert (calls, tokens) == pytest.approx((float(row[1]), float(row[2].replace(",", ""))), rel=0.1)
