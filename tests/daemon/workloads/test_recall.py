import sys
import time

import pytest
from pydantic import ValidationError

from soakd.common.units import DAY, HOUR
from soakd.daemon.workloads.base import Ungraded
from soakd.storage.records import Recall
from tests.support.agents import FakeRound, build
from tests.support.readers import recall_answer, recall_reader, whole


@pytest.fixture
def clock(monkeypatch):
    now = [1.8e9]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def rows(round, arm):
    return [record for record in round.records if isinstance(record, Recall) and record.arm == arm]


def own_store(folder, search="cat"):
    notes = f"{folder}/{{namespace}}.txt"
    return {
        "store": "command",
        "namespace": "scratch",
        "remember": ["sh", "-c", 'printf "%s\\n" "$1" >> "$0"', notes, "{text}"],
        "search": [search, notes] if search == "cat" else search,
    }


@pytest.mark.parametrize("store", ["fts5", "files", "sharded", "window", "embeddings", "command"])
async def test_the_first_round_plants_facts_and_finds_them_at_once(tmp_path, scripted, store):
    options = own_store(tmp_path) if store == "command" else {"store": store}
    if store == "embeddings":
        options["embedder"] = {"api": "ollama", "url": scripted("ollama").url, "model": "tiny"}
    workload, round = build("recall", tmp_path, **options), FakeRound(recall_reader)
    assert await workload.check() is None
    reader, control = await round.play(workload)
    assert (reader.grade.outcome, control.grade.outcome) == ("pass", "pass")
    (row,), (handed,) = rows(round, "reader"), rows(round, "control")
    assert (row.retrieved, row.store_items, row.store, row.task_id) == (True, 16, store, 1)
    assert row.store_owner == ("user" if store == "command" else "soakd")
    assert row.assemble_s > 0 and 0 <= row.position <= 1 and 0 <= row.fact_age_s < 120
    assert (handed.retrieved, handed.assemble_s) == (None, None)


async def test_each_round_probes_every_age_at_one_store_size_across_restarts(tmp_path, clock):
    round = FakeRound(recall_reader)
    for wait_s in (0, 10 * DAY, 5 * DAY, 3 * DAY, 1.5 * DAY, 9 * HOUR, 2.5 * HOUR, HOUR / 2):
        clock[0] += wait_s
        round.records.clear()
        await round.play(build("recall", tmp_path, levels=1))
    probes = rows(round, "probe")
    assert [probe.fact_age_s / HOUR for probe in probes] == [0, 0.5, 3, 12, 48, 120, 240, 480]
    assert {(probe.store_items, probe.retrieved, probe.task_id) for probe in probes} == {(72, True, None)}


async def test_a_window_loses_old_facts_and_the_reader_is_not_blamed(tmp_path):
    workload = build("recall", tmp_path, store="window", window=8, preload=80, ask_first=16, levels=1)
    round = FakeRound(lambda request: recall_reader(request).replace("I do not know", "Locker 1000"))
    reader, control = await round.play(workload)
    assert (reader.grade.reason, control.grade.outcome) == ("not_retrieved", "pass")
    assert (rows(round, "reader")[0].retrieved, rows(round, "reader")[0].position) == (False, None)


async def test_every_kind_is_asked_and_gets_a_control(tmp_path):
    round = FakeRound(recall_reader)
    await round.play(build("recall", tmp_path, levels=[1, 2, 3, 4], probes=0), rounds=12)
    kinds = {"plain", "paraphrase", "absent", "updated", "order", "two_facts"}
    assert (
        {row.kind for row in rows(round, "reader")} == {row.kind for row in rows(round, "control")} == kinds
    )
    assert {task.grade.outcome for task in round.played if task.item.arm == "control"} == {"pass"}
    assert {(r.retrieved, r.fact_age_s) for r in rows(round, "reader") if r.kind == "absent"} == {
        (None, None)
    }


async def test_tiers_read_the_same_search_and_the_store_grows_once(tmp_path):
    workload, rounds = build("recall", tmp_path), [FakeRound(recall_reader, tier) for tier in ("a", "b")]
    for _ in range(3):
        first, second = [await round.play(workload) for round in rounds]
        assert [task.agent.requests for task in first] == [task.agent.requests for task in second]
    assert rows(rounds[1], "reader")[-1].store_items == 32
    assert not rows(rounds[1], "probe")


async def test_a_truncated_prompt_is_an_error_and_the_store_keeps_its_credit(tmp_path):
    def truncated(_):
        raise Ungraded("error", "truncated", "")

    round = FakeRound(truncated)
    reader, _ = await round.play(build("recall", tmp_path))
    assert (reader.grade.outcome, rows(round, "reader")[0].retrieved) == ("error", True)


@pytest.mark.parametrize(
    ("search", "reason", "says"),
    [
        (["sleep", "60"], "store_timeout", "did not answer"),
        (["sh", "-c", "echo no index >&2; exit 3"], "store_error", "status 3. no index"),
        ([sys.executable, "-c", "print('x' * 300_000)"], "store_error", "limit"),
    ],
)
async def test_a_failing_store_is_not_decay(tmp_path, search, reason, says):
    await FakeRound(recall_reader).play(build("recall", tmp_path, **own_store(tmp_path), probes=0))
    timeout = "0.2s" if reason == "store_timeout" else "60s"
    round = FakeRound(recall_reader)
    options = own_store(tmp_path, search) | {"timeout": timeout, "grow": False}
    (task,) = await round.play(build("recall", tmp_path, **options))
    assert (task.grade.outcome, task.grade.reason, task.agent.requests) == ("skipped", reason, [])
    assert says in task.grade.explanation
    assert [(row.error, row.retrieved) for row in round.records] == [(reason, None)]


async def test_an_embedder_that_is_down_is_named_and_no_fact_counts_as_told(tmp_path, scripted):
    server = scripted("openai")
    workload = build(
        "recall", tmp_path, store="embeddings", embedder={"api": "openai", "url": server.url, "model": "tiny"}
    )
    server.stop()
    round = FakeRound(recall_reader)
    assert "Cannot reach" in await workload.check()
    assert [task.grade.reason for task in await round.play(workload)] == ["store_error"]
    server.start()
    assert (await round.play(workload))[0].grade.outcome != "skipped"
    assert rows(round, "reader")[-1].store_items == 16


async def test_shards_are_bounded(tmp_path):
    await FakeRound(recall_reader).play(build("recall", tmp_path, store="sharded", shard_size=3, preload=200))
    sizes = [len(list(shard.iterdir())) for shard in tmp_path.glob("recall/*/notes/*/*")]
    assert (max(sizes), sum(sizes)) == (3, 200)


async def test_a_copy_of_the_users_files_competes_but_reaches_no_prompt(tmp_path):
    (own := tmp_path / "own").mkdir()
    for number in range(10):
        (own / f"{number}.md").write_text("#1: PRIVATE locker keep")
    round = FakeRound(recall_reader)
    reader, _ = await round.play(build("recall", tmp_path, store="files", background="own", memories=20))
    assert rows(round, "reader")[0].store_items == 26
    assert "(another note)" in whole(reader.agent.requests[0])
    assert "PRIVATE" not in whole(reader.agent.requests[0])


async def test_forget_runs_before_the_first_fact_and_when_they_expire(tmp_path, clock):
    (notes := tmp_path / "scratch.txt").write_text("a real memory\nleft over [soakd]\n")
    options = own_store(tmp_path) | {"forget": ["sed", "-i", r"/\[soakd\]/d", str(notes)], "keep_for": "2d"}
    round, lengths = FakeRound(recall_reader), []
    for _ in range(3):
        await round.play(build("recall", tmp_path, **options))
        lengths.append(len(notes.read_text().splitlines()))
        clock[0] += 1.5 * DAY
    assert lengths == [17, 25, 17]
    assert notes.read_text().startswith("a real memory\n#4")


def test_the_forget_command_erases_the_facts(daemon, scripted):
    (notes := daemon.folder / "scratch.txt").write_text("a real memory\n")
    options = own_store(daemon.folder) | {"forget": ["sed", "-i", r"/\[soakd\]/d", str(notes)]}
    schedule = {"workload": "recall", "tiers": ["local"], "every": "1h", **options}
    daemon.configure(scripted("ollama").tier(), schedules={"mine": schedule}).start()
    assert daemon.wait_for("recalls", 1, arm="reader")[0].retrieved == 1
    assert "Did you mean `mine`" in daemon.command("forget", "mien").stderr
    assert daemon.command("forget", "mine").returncode == 0
    assert notes.read_text() == "a real memory\n"


async def test_an_agent_is_told_once_and_asked_with_no_history(tmp_path, clock):
    heard = []

    def agent(request):
        if request.user != "scratch":
            return "I do not know."
        if len(request.messages) > 1:
            return recall_reader(request)
        if (text := whole(request)).startswith("Remember"):
            heard.append(text)
            return "OK"
        return recall_answer("\n".join(heard), text)

    round = FakeRound(agent)
    for _ in range(10):
        await round.play(build("recall", tmp_path, store="agent", namespace="scratch"))
        clock[0] += DAY
    assert {task.grade.outcome for task in round.played} == {"pass"}
    assert "".join(heard).count("#1:") == 1
    assert {(row.store_owner, row.retrieved) for row in round.records} == {("user", None)}
    assert max(row.fact_age_s or 0 for row in rows(round, "reader")) >= 2 * DAY


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"store": "agent"}, "must not stay in your agent's memory"),
        ({"store": "command", "remember": ["a"], "search": ["b"]}, "must not stay"),
        ({"store": "command", "namespace": "n", "remember": ["a"]}, "needs it"),
        ({"store": "embeddings", "embedder": {"api": "openai", "model": "m"}}, "budget"),
        ({"window": 5}, "applies only where `store` is window"),
        ({"preload": 100_000, "note_size": "1MiB"}, "limit"),
    ],
)
def test_refusals(tmp_path, options, says):
    with pytest.raises(ValidationError, match=says):
        build("recall", tmp_path, **options)


async def test_a_namespace_that_no_command_is_given_still_reaches_it(tmp_path):
    options = own_store(tmp_path, ["sh", "-c", 'echo "$SOAKD_NAMESPACE $(cat)"'])
    _, reader = await FakeRound(recall_reader).play(build("recall", tmp_path, **options), 2)
    assert "scratch Which storage" in whole(reader.agent.requests[0])


async def test_a_store_that_ignores_its_namespace_is_told_one_fact_and_no_more(tmp_path):
    options = own_store(tmp_path)
    shared = {key: [w.replace("{namespace}", "all") for w in options[key]] for key in ("remember", "search")}
    tasks = await (round := FakeRound(recall_reader)).play(build("recall", tmp_path, **options | shared), 2)
    assert ["does not keep the namespace scratch apart" in task.grade.explanation for task in tasks] == [
        True
    ] * 2
    assert {row.error for row in round.records} == {"namespace_shared"}
    assert len((tmp_path / "all.txt").read_text().splitlines()) == 1


async def test_an_agent_that_ignores_its_namespace_is_told_one_fact_and_no_more(tmp_path):
    heard = []

    def agent(request):
        heard.extend([text] if (text := whole(request)).startswith("Remember") else [])
        return recall_answer("\n".join(heard), text) if "?" in text else "OK"

    workload = build("recall", tmp_path, store="agent", namespace="scratch", control_every=0)
    tasks = await FakeRound(agent).play(workload, 3)
    assert ({task.grade.reason for task in tasks}, "".join(heard).count("[soakd]")) == ({"store_error"}, 1)
