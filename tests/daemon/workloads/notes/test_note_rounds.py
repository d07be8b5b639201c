"""Weeks of rounds over a folder of notes, with a scripted index in the place of the agent's."""

import os
import shutil
import sys
import time
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from pydantic import ValidationError

from soakd.common.note_ages import NOTE_AGES, band_start_s
from soakd.common.units import DAY, HOUR
from soakd.daemon.workloads.recall.memory import StoreFault
from soakd.daemon.workloads.recall.notes import rounds, survey, writes
from soakd.daemon.workloads.recall.notes.folder import Unsearchable
from soakd.daemon.workloads.recall.stores.base import StoreError, keywords
from soakd.daemon.workloads.recall.stores.commands import Commands
from soakd.exporters.backups import archive
from soakd.storage.records import Event, NoteSample, Recall
from tests.support.agents import FakeRound, build
from tests.support.notes import sentence, write_note, write_notes
from tests.support.programs import require

OWN = {"store": "command", "search": ["true"]}
COUNTING = """
import pathlib, sys
with (pathlib.Path(sys.argv[1]) / ".recalls").open("a") as counts:
    counts.write("x")
print(*(path.read_text() for path in pathlib.Path(sys.argv[1]).glob("*.md")))
"""


@dataclass
class Agent:
    """Its notes, its index, and soakd's rounds over them."""

    folder: Path
    now: float = 1.8e9
    held: list = field(default_factory=list)
    queries: list = field(default_factory=list)
    round: FakeRound = field(default_factory=lambda: FakeRound(None))

    @property
    def notes(self):
        return self.folder / "memory"

    def index(self):
        lines = (line for path in sorted(self.notes.glob("*.md")) for line in path.read_text().splitlines())
        self.held = [(keywords(line), line) for line in lines]

    async def search(self, query, limit):
        self.queries.append(query)
        wanted = keywords(query)
        return [line for _, line in sorted(self.held, key=lambda each: len(wanted & each[0]))[-limit:]]

    def workload(self, **options):
        return build("recall", self.folder, **{"notes": "memory", "probes": 100} | options)

    async def play(self, workload, after_s=HOUR):
        self.now += after_s
        self.round.records.clear()
        await self.round.play(workload)
        return next(iter(self.rows(NoteSample)), None)

    def rows(self, kind=Recall):
        return [record for record in self.round.records if isinstance(record, kind)]


@pytest.fixture
def agent(tmp_path, monkeypatch):
    async def in_this_process(options, ledger, *, stands_in):
        try:
            return survey.survey(
                survey.SurveyJob(str(options.notes), str(ledger.folder), options.seed, agent.now, stands_in)
            )
        except Unsearchable as refusal:
            raise StoreFault(refusal.error, str(refusal)) from None

    agent = Agent(tmp_path)
    monkeypatch.setattr(time, "time", lambda: agent.now)
    monkeypatch.setattr(rounds, "run_survey", in_this_process)
    monkeypatch.setattr(writes, "_SETTLING_S", 0.01)
    monkeypatch.setattr(Commands, "search", lambda _, query, limit: agent.search(query, limit))
    write_notes(agent.notes, agent.now, days=4)
    agent.index()
    return agent


async def test_each_age_has_questions_that_stay_for_weeks_as_new_ones_join(agent):
    write_notes(agent.notes, agent.now, days=120)
    workload, panels = agent.workload(probes=0, **OWN), []
    for _ in range(8):
        await agent.play(workload, 3 * DAY)
        panels.append({question.item: question for question in workload.notes.ledger.due(999, agent.now)})
        write_notes(agent.notes, agent.now + 4 * DAY - HOUR, days=3)
    assert (
        panels[0].items()
        and {item: q.cue for item, q in panels[0].items()}.items()
        <= {item: q.cue for item, q in panels[-1].items()}.items()
    )
    assert {band_start_s(agent.now - question.born) for question in panels[-1].values()} == NOTE_AGES.keys()
    for _ in range(3):
        sample = await agent.play(workload, 28 * DAY)
    assert 120 <= sample.questions <= 200


async def test_the_seed_makes_the_same_questions_again_and_a_backup_has_none_of_them(agent, tmp_path):
    async def asked(**options):
        agent.queries.clear()
        await agent.play(agent.workload(**OWN, **options), 0)
        return sorted(agent.queries), {row.item for row in agent.rows()}

    first = await asked()
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as backup:
        archive._add_folder(backup, tmp_path / "recall", "recall", tmp_path / "scratch")
        assert [Path(name).name for name in backup.namelist()] == ["recall", "journal.db"]
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("recall/*/.private")} == {0o700}
    shutil.rmtree(tmp_path / "recall")
    zipfile.ZipFile(tmp_path / "b.zip").extractall(tmp_path)
    assert await asked() == first and not agent.round.losses
    shutil.rmtree(tmp_path / "recall")
    assert await asked() == first and agent.round.losses
    assert (await asked(seed=2))[0] != first[0]


async def test_a_lost_question_is_put_down_to_crowding_the_index_or_the_owner(agent):
    workload = agent.workload(**OWN)
    before = await agent.play(workload)
    crowded, dropped, deleted, rewritten = sorted(agent.notes.iterdir())
    assert (before.questions, before.found_once, before.crowded_out, before.dropped) == (24, 24, 0, 0)
    deleted.unlink()
    rewritten.write_text(
        rewritten.read_text().replace(sentence(rewritten.name, 5), "Something else entirely.")
    )
    agent.index()
    agent.held = [each for each in agent.held if each[1] not in dropped.read_text()]
    rivals = [q.cue for q in workload.notes.ledger.due(99, agent.now) if q.file == crowded.name][:2]
    agent.held += [(keywords(cue), "A newer note") for cue in rivals] * 6
    after = await agent.play(workload)
    assert (after.crowded_out, after.dropped, after.deleted, after.rewritten) == (2, 6, 6, 1)
    assert (
        sorted(row.lost for row in agent.rows() if not row.retrieved) == ["crowded_out"] * 2 + ["dropped"] * 6
    )
    agent.index()
    mended = await agent.play(workload)
    assert (mended.crowded_out, mended.dropped, mended.deleted, mended.rewritten) == (0, 0, 0, 0)


async def test_a_note_that_is_renamed_or_appended_to_keeps_its_questions_and_their_age(agent):
    workload = agent.workload()
    await agent.play(workload)
    before = {row.item: row.fact_age_s for row in agent.rows()}
    first, second, *_ = sorted(agent.notes.iterdir())
    first.rename(agent.notes / "undated.md")
    second.write_text(f"{second.read_text()}- {sentence('more')}\n")
    sample = await agent.play(workload, 0)
    assert before.items() < {row.item: row.fact_age_s for row in agent.rows()}.items()
    assert (sample.questions, sample.deleted, sample.rewritten, sample.dropped) == (25, 0, 0, 0)


async def test_a_note_that_is_edited_during_its_search_is_no_miss(agent, monkeypatch):
    async def delete_all(*_):
        for path in agent.notes.iterdir():
            path.unlink()
        return []

    await agent.play(workload := agent.workload(probes=1, **OWN))
    monkeypatch.setattr(Commands, "search", delete_all)
    await agent.play(workload)
    assert {(row.retrieved, row.lost) for row in agent.rows()} == {(None, None)}


async def test_a_question_that_breaks_the_store_does_not_hold_up_the_others(agent, monkeypatch):
    async def choking(_, query, limit):
        results = await agent.search(query, limit)
        if query == agent.queries[0]:
            raise StoreError("no")
        return results

    monkeypatch.setattr(Commands, "search", choking)
    monkeypatch.setattr(rounds, "has_view_of_notes", lambda _: False)
    await agent.play(workload := agent.workload(probes=1, **OWN))
    assert [(row.error, row.retrieved) for row in agent.rows()] == [("store_error", None)]
    await agent.play(workload)
    assert [row.error for row in agent.rows()] == [None] * 8


async def test_the_wait_for_a_new_note_grows_until_the_index_takes_it_in(agent):
    workload = agent.workload(probes=0, **OWN)
    assert ((sample := await agent.play(workload)).fresh_s, sample.waiting_s) == (None, 0)
    waits = []
    for number in range(3):
        write_note(agent.notes, agent.now + 600, number)
        waits.append((await agent.play(workload)).waiting_s)
    assert waits == [3000, 3000 + HOUR, 3000 + 2 * HOUR]
    agent.index()
    assert ((sample := await agent.play(workload)).fresh_s, sample.waiting_s) == (3000 + 3 * HOUR, 0)


async def test_a_note_that_the_agent_leaves_out_is_no_stopped_index(agent):
    await agent.play(workload := agent.workload(probes=0, **OWN))
    (agent.notes / "left out.txt").write_text(sentence("left out"))
    assert (await agent.play(workload)).waiting_s == 0
    assert (await agent.play(workload)).waiting_s == HOUR
    write_note(agent.notes, agent.now + 600)
    agent.index()
    assert ((sample := await agent.play(workload)).fresh_s, sample.waiting_s) == (3000, 0)


@pytest.mark.parametrize("store", ["fts5", "files", "sharded", "window"])
async def test_a_built_in_store_holds_the_passages_that_the_folder_has(agent, store):
    await agent.play(workload := agent.workload(store=store, probes=1))
    next(agent.notes.iterdir()).unlink()
    sample = await agent.play(workload)
    assert (await workload.notes.memory.store.count(), sample.waiting_s) == (21, None)
    assert {(row.store_owner, row.store_items, row.error) for row in agent.rows()} == {("soakd", 3, None)}


@pytest.mark.parametrize("name", ["store.db", "ledger.db"])
@pytest.mark.parametrize("harm", [os.unlink, lambda path: path.write_bytes(b"ruined" * 999)])
async def test_a_lost_or_damaged_index_is_built_again_and_is_no_decay(agent, name, harm):
    before = await agent.play(workload := agent.workload())
    harm(workload.notes.ledger.folder / name)
    await agent.play(workload)
    assert not any(row.lost for row in agent.rows())
    assert (await agent.play(workload)).found_ratio == before.found_ratio > 0.9


async def test_notes_in_other_scripts_are_asked_about_and_found(agent):
    shutil.rmtree(agent.notes)
    agent.notes.mkdir()
    texts = [
        "田中さんは来週の火曜日に東京で予算会議を開く予定です。",
        "王经理说下个月要把仓库搬到深圳去。",
        "Ирина перенесла встречу бухгалтеров на четверг.",
        "राहुल ने सोमवार को दिल्ली में नई दुकान खोली",
        "سافر أحمد إلى القاهرة لزيارة عائلته",
        "Zoe\u0308 a re\u0301serve\u0301 une chambre pre\u0300s de la cathe\u0301drale.",
    ]
    for number, text in enumerate(texts):
        (agent.notes / f"{number}.md").write_text(text, "utf-8")
    await agent.play(workload := agent.workload(memories=1))
    assert [row.retrieved for row in agent.rows()] == [True] * 6
    assert {len(question.cue.split()) for question in workload.notes.ledger.due(9, agent.now)} <= {2, 3}


async def test_a_folder_that_is_gone_for_a_while_loses_no_question(agent):
    await agent.play(workload := agent.workload())
    away = agent.notes.rename(agent.folder / "away")
    agent.notes.mkdir()
    assert await agent.play(workload) is None and agent.rows()[0].error == "no_notes"
    assert str(agent.notes) in agent.rows(Event)[0].message
    away.replace(agent.notes)
    assert ((sample := await agent.play(workload)).found_once, sample.deleted) == (24, 0)


async def test_soakd_keeps_nothing_among_the_notes(agent):
    before = sorted(agent.folder.rglob("*"))
    await agent.play(agent.workload(notes="."))
    assert "must not write" in agent.rows(Event)[0].message and sorted(agent.folder.rglob("*")) == before


@pytest.mark.parametrize(("name", "stops"), [("memory/.recalls", True), ("MEMORY.md", False)])
async def test_a_search_that_changes_the_owners_files_is_noticed(agent, monkeypatch, name, stops):
    async def counting(_, query, limit):
        with (agent.folder / name).open("a") as counts:
            counts.write("x")
        return await agent.search(query, limit)

    monkeypatch.setattr(Commands, "search", counting)
    await agent.play(workload := agent.workload(probes=1, **OWN))
    (event,) = agent.rows(Event)
    assert (event.kind, name in event.message) == ("search_wrote", True)
    await agent.play(workload)
    assert ({row.error for row in agent.rows()}, agent.rows(Event)) == (
        {"search_writes" if stops else None},
        [],
    )
    assert (len(agent.queries) == 4) == stops


async def test_the_agents_own_writing_during_a_search_is_not_the_searchs(agent, monkeypatch):
    async def while_it_writes(_, query, limit):
        if len(agent.queries) < 2:
            (agent.notes / ".draft").write_text(query)
        return await agent.search(query, limit)

    monkeypatch.setattr(Commands, "search", while_it_writes)
    await agent.play(agent.workload(probes=1, **OWN))
    assert ({row.error for row in agent.rows()}, agent.rows(Event)) == ({None}, [])


async def test_a_command_that_must_write_among_the_notes_gets_a_copy_unasked(tmp_path):
    require("bwrap")
    first, _ = write_notes(notes := tmp_path / "memory", time.time(), days=2)
    search = [sys.executable, "-ISc", COUNTING, str(notes)]
    workload = build("recall", tmp_path, notes="memory", store="command", search=search, probes=0)
    await (round := FakeRound(None)).play(workload)
    first.unlink()
    write_note(notes, time.time())
    await round.play(workload)
    assert [row.retrieved for row in round.records if isinstance(row, Recall)] == [True, True]
    assert round.records[-1].fresh_s > 0 and "private copy" in round.records[0].message
    (copy,) = tmp_path.glob("recall/*/.private/*/copy")
    assert {path.name for path in copy.iterdir()} - {".recalls"} == {path.name for path in notes.iterdir()}
    assert await workload.check() is None and not (notes / ".recalls").exists()


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"questions": "q.csv"}, "does not go with `notes`"),
        ({"send_to_model": True}, "does not go with `notes`"),
        ({"store": "agent"}, "applies only where"),
        ({"copy_of": "."}, "only for a store that soakd starts"),
    ],
)
def test_refusals(tmp_path, options, says):
    with pytest.raises(ValidationError, match=says):
        build("recall", tmp_path, notes=".", **options)
