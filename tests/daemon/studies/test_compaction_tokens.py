"""The counts in docs/studies.md that need no model's answer."""

import re
from pathlib import Path

import pytest

from soakd.daemon.config import Config
from soakd.daemon.studies.arms import study_arms
from soakd.daemon.studies.file import find_study, load_study
from tests.support.agents import FakeRound, build
from tests.support.readers import conversation_partner

DOC = Path(__file__).parents[3] / "docs" / "studies.md"


@pytest.mark.parametrize("name", ["full", "cleared", "observations"])
async def test_the_documented_tokens(tmp_path, name):
    study = load_study(path := find_study("compaction"))
    (table,) = [dict(arm.table) for arm in study_arms(path, study, Config()) if arm.name == name]
    round = FakeRound(conversation_partner, agent_options={"context": 32768})
    tasks = await round.play(build(table.pop("workload"), tmp_path, **table), study.rounds)
    sent = sum(request.estimated_tokens() for task in tasks for request in task.agent.requests)
    documented = re.search(rf"^\| `{name}` \| ([\d,]+) \|", DOC.read_text(), re.M)[1]
    assert sent == pytest.approx(int(documented.replace(",", "")), rel=0.1)
