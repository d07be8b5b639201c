"""From a real folder to questions, and from a search's results to found or missed."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.common.units import MIB
from soakd.daemon.workloads.recall.notes import folder as reading
from soakd.daemon.workloads.recall.notes.ledger import Ledger, NoteQuestion
from soakd.daemon.workloads.recall.notes.matching import is_returned
from soakd.daemon.workloads.recall.notes.passages import cue, cue_words, letters, own_words, split
from soakd.daemon.workloads.recall.notes.survey import SurveyJob, survey

NOW = 1.8e9
NOTE = """---
title: Garden
created: 2026-03-04
---
# Garden

Marta planted tomatoes beside the greenhouse, where the afternoon sun
reaches them longest.
- The plumber quoted 480 euros for replacing the boiler valve.
"""
TEXT = "The plumber quoted 480 euros for replacing the boiler valve, and can come on Friday."
QUESTION = NoteQuestion(1, "", TEXT, "home/a b.md", "", 9, 10, 0)


@pytest.fixture
def look(tmp_path):
    (tmp_path / "notes").mkdir()
    (ledger := Ledger(tmp_path / "state/.private")).folder.mkdir(parents=True)

    def look():
        found = survey(SurveyJob(str(tmp_path / "notes"), str(ledger.folder), 1, NOW, stands_in=False))
        return found, ledger.due(1000, NOW)

    return look


@pytest.mark.parametrize(
    "content",
    [
        NOTE.encode(),
        NOTE.replace("\n", "\r\n").encode("utf-8-sig"),
        NOTE.replace("\n", "\r").encode(),
        NOTE.encode("utf-16"),
    ],
)
def test_a_note_reads_the_same_however_it_was_saved(tmp_path, look, content):
    (tmp_path / "notes/GARDEN.MD").write_bytes(content)
    os.utime(tmp_path / "notes/GARDEN.MD", (NOW, NOW))
    questions = sorted(look()[1], key=lambda question: question.first_line)
    assert [(q.first_line, q.last_line, q.cue.split()[0]) for q in questions] == [
        (7, 8, "Marta"),
        (9, 9, "plumber"),
    ]
    assert {question.born for question in questions} == {reading.date_in("2026-03-04")}


def test_each_awkward_file_gives_a_result_or_a_message_that_names_it(tmp_path, look):
    notes = tmp_path / "notes"
    (notes / "empty.md").touch()
    (notes / "huge.md").write_bytes(b"word " * MIB)
    (notes / "latin.md").write_bytes("Café crème au matin".encode("latin-1"))
    (notes / "binary.md").write_bytes(b"PK\0\0")
    (notes / "photo.png").write_bytes(b"\x89PNG")
    (notes / os.fsdecode(b"odd\xff\x1b.md")).write_text(TEXT)
    (notes / "long line.md").write_text("x" * (MIB // 8))
    (notes / ".git").mkdir()
    (notes / ".git/hidden.md").write_text(NOTE)
    (notes / "loop").symlink_to(notes)
    (notes / "self\n.md").symlink_to("self\n.md")
    os.mkfifo(notes / "pipe.md")
    found, questions = look()
    named = sorted(problem.split()[0] for problem in found.problems)
    assert named == ["binary.md", "huge.md", "latin.md", "loop", "pipe.md", "self?.md"]
    assert ([question.text for question in questions], found.skipped) == ([TEXT], 6)
    again, _ = look()
    assert (again.problems, again.read, again.skipped) == ([], 0, 6)


def test_a_note_that_changes_while_it_is_read_waits_a_round(tmp_path, look, monkeypatch):
    (note := tmp_path / "notes/a.md").write_text(NOTE)
    fstat = os.fstat

    def then_append(descriptor):
        stat = fstat(descriptor)
        with note.open("a") as file:
            file.write("\n")
        return stat

    with monkeypatch.context() as patched:
        patched.setattr(os, "fstat", then_append)
        found, questions = look()
    assert (found.problems[0].startswith("a.md changed while it was read"), questions) == (True, [])
    assert len(look()[1]) == 2


def test_a_folder_past_the_limit_is_refused_before_it_is_read(tmp_path, look, monkeypatch):
    monkeypatch.setattr(reading, "MOST_NOTES", 2)
    for name in "abc":
        (tmp_path / f"notes/{name}.md").write_text(NOTE)
    with pytest.raises(reading.Unsearchable, match="over the limit of 2 notes"):
        look()


@given(st.text("ab -#.\n語é", max_size=200), st.integers(1, 8))
def test_passages_lose_nothing_and_an_appended_item_changes_none(text, times):
    passages = list(split(body := text * times))
    assert "".join(letters(passage.text) for passage in passages) == letters(body)
    assert list(split(f"{body}\n- More."))[:-1] == passages


def test_a_question_has_a_few_plain_words_and_none_that_is_found_for_ever():
    text = "Deploy 4f9a77c1e2 of https://example.org/unique/path failed with ticket 88213 during migration"
    assert cue_words(text) == ["Deploy", "failed", "ticket", "during", "migration"]
    (passage,) = split(text)
    assert {len(cue(seed, passage).split()) for seed in range(20)} == {2, 3}


@pytest.mark.parametrize(
    ("printed", "is_found"),
    [
        (f"0.9 {TEXT.upper()}", True),
        (TEXT.replace("boiler ", "**boiler**\n"), True),
        (f"Earlier things. {TEXT[:60]}…", True),
        (json.dumps({"hits": [{"text": TEXT.replace(" for ", "\nfor ")}]}, indent=2), True),
        ("0.46 memory/home/a b.md:1-10\nOnly the start of those lines", True),
        (
            json.dumps({"results": [{"path": "home/a b.md", "startLine": 8, "endLine": 9, "snippet": "x"}]}),
            True,
        ),
        ("/data/memory/home/a b.md", True),
        ("memory/home/a b.md:11-30\nOther lines", False),
        ("memory/old/home/a b.md:1-10", False),
        ("Indexing memory/home/a b.md", False),
        (TEXT.replace("Friday", "Monday"), False),
        (TEXT.replace("480", "390"), False),
        (f"No results for {own_words(TEXT)}", False),
        ("", False),
    ],
)
def test_what_counts_as_returning_a_passage(printed, is_found):
    assert is_returned(QUESTION, Path("/data/memory"), printed.splitlines()) == is_found


def test_a_number_is_not_found_in_a_longer_one():
    question = replace(QUESTION, text="The gate was mended under ticket 1.")
    assert not is_returned(question, Path("memory"), ["The gate was mended under ticket 12."])
