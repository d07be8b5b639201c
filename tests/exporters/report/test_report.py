"""The report in its three formats, and the commands around it."""

import dataclasses
import json
import subprocess
import sys
import time

import pytest
import typer
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from soakd.common.errors import SoakdError
from soakd.daemon.cli import build_app
from soakd.exporters.page.exchange import PageRequest
from soakd.exporters.page.routes import respond
from soakd.exporters.report import contents, formats
from soakd.storage import queries
from soakd.storage.connection import reading
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Decision, Passage, ProcessSample, Runner, Verdict
from soakd.storage.traits import Traits, traits_record
from tests.support.browser import chromium
from tests.support.runs import START, Run, day, times

MARKUP = '</pre></details><script>document.title="run"</script><img src=x> | [a](b) *c*\n# d\x1b[2J'


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


@pytest.fixture
def soakd(run, capsys):
    def invoke(*arguments):
        arguments = [*map(str, arguments), "--database", str(run.write())]
        typer.main.get_command(build_app(arguments))(arguments, standalone_mode=False)
        return capsys.readouterr().out

    return invoke


def slowed(run, shift_s=0, **fields):
    for ts in times(8):
        for arm in ("miss", "hit"):
            run.task(ts + shift_s, arm=arm, call={"ttft_s": 0.5 if ts < day(5) else 1}, **fields)


@pytest.fixture
def marked_up(run):
    """Markup wherever a user or a model can put text."""
    run.tier(MARKUP, model=MARKUP)
    slowed(run, tier=MARKUP)
    run.event(day(5), EventKind.NOTE, "soakd", MARKUP)
    run.add(Decision(ts=START, subject=MARKUP, decision=MARKUP, owner=MARKUP, retest_ts=1))
    run.add(
        Runner(id=1, ts=START, name="server", identity="1", pid=1, model=MARKUP, command=MARKUP + "x" * 300)
    )
    failure = run.task(
        day(8), tier=MARKUP, schedule=MARKUP, workload="prompts", outcome="fail", reason="wrong"
    )
    run.add(Passage(task_id=failure.id, call=1, role="reply", text=MARKUP))
    return contents.build(run.write(), with_traces=True)


def test_the_page_in_chromium(marked_up, tmp_path):
    file = tmp_path / "report.html"
    # Without the page's own policy, so that escaping alone is on trial.
    file.write_text(formats.as_html(marked_up).replace("Content-Security-Policy", "none"))
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 360, "height": 700})
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(file.as_uri())
        assert requested == [file.as_uri()]
        assert page.locator("script, img").count() == 0
        assert page.locator(".conclusion .line").first.bounding_box()["width"] > 200

        reply = page.locator(".trace pre")
        expect(reply).to_be_hidden()
        page.get_by_role("link", name="1 wrong").click()
        expect(reply).to_be_in_viewport()
        assert reply.text_content() == MARKUP.replace("\x1b", r"\x1b")
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        def brightness(scheme):
            page.emulate_media(color_scheme=scheme)
            return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])

        assert brightness("dark") < 50 < 200 < brightness("light")


def test_markup_stays_text_in_markdown(marked_up):
    text = formats.as_markdown(marked_up)
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert "&lt;script&gt;" in html
    assert "<table>" in html
    assert html.count("<h1>") == 1
    assert not [found for found in ("<script", "<img", "<a ", "<em>", "\x1b") if found in html]


def test_one_change_is_one_conclusion_and_comes_first(run):
    slowed(run)
    report = contents.build(run.write())
    (conclusion,) = report.summary.conclusions
    assert report.summary.headline == "small is degrading"
    assert conclusion.lead.series == "canary/miss"
    assert "first token on canary/hit" in conclusion.explanation
    text = formats.as_markdown(report)
    assert text.index("slower since") < text.index("## Tiers") < text.index("## Receipts")


def test_the_card_tells_cold_from_warm_and_silence_from_declining(run):
    run.tier(model="mine")
    for number, model in enumerate(("mine", "another")):
        run.add(
            Runner(id=number, ts=START, name="server", identity="", pid=1, model=model, command=f"-m {model}")
        )
    run.task(
        START, call={"cold": True, "ttft_s": 9}, duration_s=10, energy_joules=420, peak_memory_bytes=2**31
    )
    run.task(START + 1, arm="hit", call={"ttft_s": 0.01})
    run.task(START + 2, outcome="abstain", reason="empty", call={"ttft_s": 3})
    report = contents.build(run.write())
    (card,) = report.cards
    assert (card.cold_start_s, card.p50_ttft_s) == pytest.approx((9, 3), rel=0.15)
    for words in ("-m mine", "Peak memory: 2.0 GiB", "42 W", "Abstentions: 1 empty (silent)", "has no price"):
        assert words in formats.as_markdown(report)


@pytest.mark.parametrize(
    ("api", "url", "cold_start_s"), [("ollama", "http://127.0.0.1:11434", 9), ("embedded", None, 16)]
)
def test_a_cold_start_counts_the_load_once(run, api, url, cold_start_s):
    run.tier(api=api, url=url)
    run.task(START, call={"cold": True, "load_s": 7, "ttft_s": 9})
    assert contents.build(run.write()).cards[0].cold_start_s == pytest.approx(cold_start_s, rel=0.1)


@pytest.mark.parametrize(("loaded_models", "flags"), [(None, "-m weights"), (1, None)])
def test_a_lone_runner_is_the_tiers_unless_the_server_loads_on_demand(run, loaded_models, flags):
    run.tier()
    run.add(Runner(id=1, ts=START, name="server", identity="", pid=1, model="weights", command="-m weights"))
    run.add(ProcessSample(ts=START, name="server", processes=2, runners=1, loaded_models=loaded_models))
    assert contents.build(run.write()).cards[0].launch_flags == flags


def test_a_workload_is_known_by_its_traits_and_not_by_its_name(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: day(8))  # each report says when it judged

    def page(workload, miss, hit):
        (folder := tmp_path / workload).mkdir()
        run = Run(folder)
        run.add(traits_record(workload, Traits(control=True, cache_hit_arm=hit)))
        for ts in times(8):
            for tier in ("small", "large"):
                for arm, ttft_s in ((miss, 0.5 if ts < day(5) else 1), (hit, 0.05)):
                    run.task(
                        ts,
                        tier=tier,
                        schedule="fixed",
                        workload=workload,
                        item="one",
                        arm=arm,
                        call={"ttft_s": ttft_s},
                    )
        return formats.as_html(contents.build(run.write()))

    theirs = page("pingpong", "novel", "replay")
    assert theirs.replace("pingpong", "canary").replace("/novel", "/miss").replace("/replay", "/hit") == page(
        "canary", "miss", "hit"
    )


def test_traces_are_bounded_and_the_rest_name_their_command(run):
    for n in range(200):
        task = run.task(START + n, outcome="fail", reason=f"reason{n}")
        run.add(*(Passage(task_id=task.id, call=1, role="user", text="x" * 8000) for _ in range(30)))
    html = formats.as_html(contents.build(run.write(), with_traces=True))
    assert html.count('href="#task-') == html.count('id="task-') == contents.MOST_TRACES
    assert "soakd trace 200" in html
    assert len(html) < 1_000_000


@pytest.mark.parametrize("format_", ["md", "HTML", "json"])
@pytest.mark.parametrize(
    ("tasks", "headline"), [(0, "Nothing has been judged yet"), (1, "Too early to tell")]
)
def test_a_new_database_gets_a_report(run, soakd, format_, tasks, headline):
    for _ in range(tasks):
        run.task(START)
    assert headline in soakd("report", "--format", format_)


def test_json_is_judged_afresh_and_nothing_is_stored(run, soakd):
    slowed(run)
    run.add(Verdict(ts=1, subject="stale", signal="ttft", state="stable", explanation="stale"))
    verdicts = json.loads(soakd("report", "--format", "json"))["verdicts"]
    assert list(verdicts[0]) == [field.name for field in dataclasses.fields(Verdict)]
    assert {verdict["subject"] for verdict in verdicts} == {"small"}
    with reading(run.path) as connection:
        assert len(list(queries.read(connection, Verdict))) == 1


def test_steady_lesser_signals_are_no_all_clear_before_speed_is_judged(run, soakd):
    for n in range(24):
        for arm, idle_s in (("miss", 100), ("hit", 0)):
            run.task(START + 150 * n + (arm == "hit"), arm=arm, call={"idle_s": idle_s})
    assert "stable" in {
        verdict["state"] for verdict in json.loads(soakd("report", "--format=json"))["verdicts"]
    }
    text = soakd("report")
    assert text.startswith("# soakd: Too early to tell")
    assert "**small** (too early): Too early to judge first token" in text


def test_since_narrows_the_run(run, soakd):
    slowed(run, shift_s=time.time() - day(8))
    assert "small is degrading" in soakd("report", "--since", "30d")
    assert "Nothing is degrading" in soakd("report", "--since", "2.5 days")
    assert "Nothing has been judged" in soakd("report", "--since", "2999-01-01")


def test_the_output_file_chooses_the_format_and_is_never_the_database(run, soakd, tmp_path):
    soakd("report", "--output", tmp_path / "r.HTML")
    assert (tmp_path / "r.HTML").read_text().startswith("<!doctype html>")
    with pytest.raises(SoakdError, match="the database itself"):
        soakd("report", "--output", run.path)


def test_a_decision_shows_with_its_owner_and_an_overdue_retest(run, soakd):
    slowed(run)
    soakd("decide", "Small", "keep", "it", "--owner", "ops", "--retest", "14d")
    assert "Owner: ops. Retest on" in soakd("report")
    soakd("decide", "small", "roll back", "--retest", "2020-01-31")
    text = soakd("report")
    assert text.index("Retest overdue since 31 Jan 2020") < text.index("## Tiers")
    assert "Decision: roll back" in text


def test_rebaseline_clears_a_verdict(run, soakd):
    slowed(run, shift_s=time.time() - day(8))
    soakd("decide", "small", "--rebaseline")
    assert "Too early to tell" in soakd("report")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["decide", "smal", "keep"], "nothing called 'smal'. It has: canary, host, small"),
        (["decide", "small"], "Say what was decided"),
        (["decide", "small", "x" * 3000], "at most 2,000"),
        (["decide", "small", "keep", "--retest", "soon"], "--retest takes a date"),
        (["report", "--since", "lately"], "--since takes a span"),
        (["report", "--output", "no/such/folder/r.md"], "There is no folder"),
        (["demo", "--days", "0"], "--days must be"),
        (["demo", "--days", "nan"], "--days must be"),
        (["demo"], "holds real measurements"),
    ],
)
def test_mistakes_get_one_message_and_change_nothing(run, soakd, arguments, message):
    run.task(START)
    before = run.write().read_bytes()
    with pytest.raises(SoakdError, match=message):
        soakd(*arguments)
    assert run.path.read_bytes() == before


def test_the_daemons_child_prints_verdicts(run):
    slowed(run)
    command = [sys.executable, "-P", "-m", "soakd.daemon.runtime.monitor.analysis_child", run.write()]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    verdicts = [Verdict(**verdict) for verdict in printed["verdicts"]]
    assert verdicts[0].state == "degrading"
    assert len({verdict.ts for verdict in verdicts}) == 1
    assert [problem["subject"] for problem in printed["problems"]] == ["small"]


def test_the_page_draws_the_report_when_it_is_asked_for(run):
    slowed(run)
    request = PageRequest(
        path="/report", query="", takes_gzip=False, may_read_text=False, running=False, unsaved={}
    )
    assert b"small is degrading" in respond(run.write(), request).body


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has this score")
def test_the_daemons_child_is_the_first_to_be_killed_for_memory(tmp_path):
    script = (
        "import atexit, runpy; atexit.register(lambda: print(open('/proc/self/oom_score_adj').read()));"
        "runpy.run_module('soakd.daemon.runtime.monitor.analysis_child', run_name='__main__')"
    )
    command = [sys.executable, "-P", "-c", script, tmp_path / "none.db"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == "1000"


def test_a_report_holds_prompts_only_when_asked_and_is_then_private(run, soakd, tmp_path):
    failure = run.task(START, outcome="fail", reason="wrong")
    run.add(Passage(task_id=failure.id, call=1, role="user", text="my private prompt"))
    for format_ in ("html", "md", "json"):
        assert "private prompt" not in soakd("report", "--format", format_)
    soakd("report", "--traces", "--output", file := tmp_path / "mine.html")
    assert "my private prompt" in file.read_text() and not file.stat().st_mode & 0o007
