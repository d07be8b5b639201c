"""What each arm of the compaction study sends. With -s, prints the counts."""

from itertools import pairwise

from soakd.daemon.config import Config
from soakd.daemon.studies.arms import study_arms
from soakd.daemon.studies.file import find_study, load_study
from tests.support.agents import FakeRound, build
from tests.support.readers import conversation_partner


async def tokens_by_turn(folder, name):
    folder.mkdir()
    study = load_study(path := find_study("compaction"))
    (table,) = [dict(arm.table) for arm in study_arms(path, study, Config()) if arm.name == name]
    round = FakeRound(conversation_partner, agent_options={"context": 32768})
    tasks = await round.play(build(table.pop("workload"), folder, **table), study.rounds)
    sent = [sum(request.estimated_tokens() for request in task.agent.requests) for task in tasks]
    print(f"| `{name}` | {sum(sent):,} |")
    return sent


async def test_a_full_history_only_grows_and_compaction_cuts_it_back(tmp_path):
    full = await tokens_by_turn(tmp_path / "full", "full")
    assert all(before < after for before, after in pairwise(full))
    for name in ("cleared", "observations"):
        sent = await tokens_by_turn(tmp_path / name, name)
        assert len(sent) == len(full)
        assert sent[0] == full[0], "the arms start from the same conversation"
        assert any(after < before for before, after in pairwise(sent)), name
        assert sum(sent) < sum(full), name
