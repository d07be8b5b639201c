"""What each tool option saves the reference agent. With -s, prints the counts."""

import tomllib
from statistics import mean

import pytest

from soakd.daemon.providers.chat import estimate_tokens
from soakd.daemon.studies.file import bundled
from tests.support.agents import FakeRound, build
from tests.support.programs import require
from tests.support.solver import reference_agent

ITEMS = 12
ARMS = {
    (study, arm): table["common"] | options
    for study in ("tool-results", "tool-use")
    for table in [tomllib.loads(bundled()[study].read_text())]
    for arm, options in table["arms"].items()
}


async def measure(folder, study, arm):
    """The mean calls and prompt tokens of a task."""
    folder.mkdir()
    options = {key: value for key, value in ARMS[study, arm].items() if key not in ("workload", "against")}
    if options.get("calling") == "program":
        require("bwrap")
    round = FakeRound(reference_agent, agent_options={"native_tools": True})
    tasks = await round.play(build("tools", folder, **options), ITEMS)
    assert {task.grade.outcome for task in tasks} == {"pass"}
    calls = mean(len(task.agent.requests) for task in tasks)
    tokens = mean(
        sum(sent.estimated_tokens() + estimate_tokens(sent.tools_text()) for sent in task.agent.requests)
        for task in tasks
    )
    print(f"| `{study}` | `{arm}` | {calls:.1f} | {tokens:,.0f} |")
    return calls, tokens


async def test_filtering_saves_tokens_and_a_blind_cut_costs_calls(tmp_path):
    (raw_calls, raw), (cut_calls, _), (filtered_calls, filtered) = [
        await measure(tmp_path / arm, "tool-results", arm) for arm in ("raw", "cut", "filtered")
    ]
    assert raw_calls == filtered_calls == 2  # read the log, then write the answer
    assert 2 < cut_calls < 3  # one more search, where the cut lost the line
    assert filtered < raw


async def test_loading_on_demand_trades_calls_for_tokens_and_examples_add_tokens(tmp_path):
    (plain_calls, plain), (on_demand_calls, on_demand), (examples_calls, examples) = [
        await measure(tmp_path / arm, "tool-use", arm) for arm in ("up-front", "on-demand", "examples")
    ]
    assert plain_calls == examples_calls == 2  # look the value up, then write it
    assert on_demand_calls == 4  # each of the two tools has to be found first
    assert on_demand < plain < examples


@pytest.mark.parametrize(
    ("round_trips", "program"), [("up-front", "program"), ("long-round-trips", "long-program")]
)
async def test_a_program_takes_one_call_and_fewer_tokens_than_one_round_trip(tmp_path, round_trips, program):
    program_calls, program_tokens = await measure(tmp_path / program, "tool-use", program)
    calls, tokens = await measure(tmp_path / round_trips, "tool-use", round_trips)
    assert program_calls == 1 < calls
    assert program_tokens < tokens / calls
