"""The demo month, backfilled into a real Prometheus and read by the dashboards' own queries."""

import sqlite3
import subprocess
import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import pytest

from soakd.common.units import DAY, HOUR, MIB
from soakd.daemon.demo.story import UPGRADE_SLOWDOWN, Story
from soakd.exporters.metrics.catalog import VERDICT_STATES
from soakd.exporters.metrics.fold import FACT_AGES, NOTE_AGE_LABELS
from soakd.health.snapshot import take_snapshot
from soakd.storage.connection import connect_read_only, reading
from tests.support.daemon import SOAKD
from tests.support.demo_month import demo_month
from tests.support.programs import require
from tests.support.prometheus import DASHBOARDS, PANELS, Server, View, import_blocks, panel_named, prometheus

pytestmark = pytest.mark.timeout(900)
OF_A_PARTIAL_COST = (
    *("calls priced", "usually priced", "{{client}} on {{model}}, some calls"),
    "{{model}} via {{gateway}}, without the calls that have no price",
)


@dataclass
class Month:
    database: Path
    server: Server

    def __post_init__(self):
        (span,) = self.sql("SELECT max(ts) AS end FROM host_samples")
        self.story, self.view = Story(span["end"], 30), View(span["end"] + 60, 30 * DAY)

    def sql(self, query):
        with closing(connect_read_only(self.database)) as connection:
            connection.row_factory = sqlite3.Row
            return connection.execute(query).fetchall()

    def shown(self, title, at=None, span_s=None):
        """The last value of each line of a panel, by its legend."""
        view = replace(self.view, end=at or self.view.end, span_s=span_s or self.view.span_s)
        lines = self.server.panel(panel_named(title), view).values()
        return {series.legend.removesuffix(" (demo)"): series.last for found in lines for series in found}

    def on_the_day_of(self, row, title):
        """The window is a day, so at the end of a view's day the two cover the same time."""
        return self.shown(title, at=row["ts"] + DAY, span_s=HOUR)


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    require("promtool")
    folder = (database := demo_month(tmp_path_factory)).parent
    history = folder / "history.om"
    export = ["export", "openmetrics", "--database", database, "--instance=demo", "--output", history]
    subprocess.run([SOAKD, *export], check=True)
    import_blocks(history, folder, block="1458h")
    history.unlink()
    with prometheus(folder) as server:
        yield Month(database, server)


@pytest.mark.parametrize("span_s", [HOUR, 10 * DAY, 30 * DAY], ids=["1h", "10d", "30d"])
def test_every_query_returns_data(month, span_s):
    silent = {
        target.get("legendFormat", panel["title"]).removesuffix(" ({{instance}})")
        for _, panel in PANELS
        for target in panel["targets"]
        if not month.server.target(target, replace(month.view, span_s=span_s), points=30)
    }
    # The simulated machine has no GPU, and each of its calls has a price.
    assert silent == {"GPU", "GPU, in system RAM", *OF_A_PARTIAL_COST}


def test_the_lines_of_a_panel_have_legends_that_differ(month):
    for _, panel in PANELS:
        found = month.server.panel(panel, replace(month.view, span_s=HOUR))
        legends = [series.legend for lines in found.values() for series in lines]
        assert len(set(legends)) == len(legends) and "{{" not in "".join(legends), panel["title"]


def test_latency_agrees_with_its_view(month):
    for row in month.sql("SELECT * FROM latency_curve WHERE schedule = 'canary' AND day IN (3, 20, 28)"):
        tier = row["tier"]
        assert month.on_the_day_of(row, "First token, median")[tier] == pytest.approx(row["p50_ttft_s"], 0.02)
        assert month.on_the_day_of(row, "First token, p95")[tier] == pytest.approx(row["p95_ttft_s"], 0.05)


def test_memory_agrees_with_its_views(month):
    for row in month.sql("SELECT * FROM memory_curve WHERE day IN (3, 20, 28)"):
        lines = month.server.panel(panel_named("Memory of each process tree"), View(row["ts"] + DAY, DAY))
        (points,) = (series.points for series in lines["A"] if series.labels["name"] == row["name"])
        assert median(value for _, value in points) == pytest.approx(row["p50_bytes"], rel=0.005, abs=MIB)
    (row,) = month.sql("SELECT * FROM pressure_curve WHERE day = 28")
    assert month.on_the_day_of(row, "Swap in use")["host"] == pytest.approx(row["max_swap_used_bytes"], 0.01)
    assert month.on_the_day_of(row, "zram")["RAM cost"] == pytest.approx(row["max_zram_ram_bytes"], 0.01)


def test_retrieval_agrees_with_its_view(month):
    ages = month.sql(
        "SELECT sum(n * retrieved_ratio) / sum(n) FROM recall_curve WHERE schedule = 'recall' "
        "GROUP BY min_age_s ORDER BY min_age_s"
    )
    expected = {f"recall {age}": share for age, (share,) in zip(FACT_AGES, ages, strict=True)}
    assert month.shown("Facts found by age, whole run") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("title", "value"),
    [
        ("Pass rate, whole run", "pass_rate"),
        ("Cost of 1,000 passes, whole run", "1000 * cost_per_pass_usd"),
        ("Passes an hour of work, whole run", "passes_per_hour"),
    ],
)
def test_economics_agree_with_their_view(month, title, value):
    expected = dict(month.sql(f"SELECT schedule || ' on ' || tier, {value} FROM tier_economics"))
    assert month.shown(title) == pytest.approx(expected)


def test_verdicts_agree_with_their_view(month):
    expected = {}
    for subject, state in month.sql("SELECT subject, state FROM latest_verdicts"):
        expected[subject] = max(expected.get(subject, 0), VERDICT_STATES.index(state))
    assert month.shown("Verdicts") == expected
    ((wall,),) = month.sql("SELECT min(wall_earliest_ts) FROM latest_verdicts")
    assert month.shown("Time to the wall")["demo"] == pytest.approx((wall - month.view.end) / DAY, abs=1e-4)


def test_the_overview_lists_the_open_incidents_and_keeps_them_after_the_data_ends(month):
    expected = dict(
        month.sql("SELECT id || ': ' || title, 1000 * since FROM incidents WHERE closed_ts IS NULL")
    )
    for later_s in (0, 5 * DAY):
        at = month.view.end + later_s
        assert month.shown("Open incidents", at=at) == pytest.approx(expected, abs=1)
        assert month.shown("Incidents", at=at) == {"demo": len(expected)}


def test_an_incident_starts_when_its_title_says_in_the_list_and_as_a_mark(month):
    dated = {title: ms for title, ms in month.shown("Open incidents").items() if " since " in title}
    assert len(dated) >= 3
    for title, since_ms in dated.items():
        start = time.gmtime(since_ms / 1000)
        assert time.strftime(f"since {start.tm_mday} %b %H:%M", start) in title

    def marks(name):
        (annotation,) = (x for x in DASHBOARDS[name]["annotations"]["list"] if x["name"] == "Incidents")
        found = month.server.target(annotation, month.view)
        return {(int(series.labels["id"]), round(ms)) for series in found for _, ms in series.points}

    query = "SELECT id, round(1000 * since) FROM incidents"
    assert marks("overview") == set(map(tuple, month.sql(query)))
    assert set() < marks("traffic") == set(map(tuple, month.sql(f"{query} WHERE subject = 'home'")))


def test_the_headline_and_the_suggestions_are_those_of_the_status_also_after_the_data_ends(month):
    with reading(month.database) as connection:
        now = take_snapshot(connection, running=False)
    latest, usual = now.agents.total.latest, now.agents.total.usual
    expected = {
        "Agent's wait, median": (latest.p50_wait_s, usual.p50_wait_s),
        "Agent's wait, p95": (latest.p95_wait_s, usual.p95_wait_s),
        "Turns that finish": (latest.finished_ratio, usual.finished_ratio),
        "Flawed replies": (latest.flawed_ratio, usual.flawed_ratio),
        "Agent's cost a day": (latest.cost_usd, usual.cost_usd_per_day),
    }
    suggested = {f"{each.client}: {each.cause}": each.seconds_per_day for each in now.suggestions}
    for at in (month.view.end, month.view.end + 5 * DAY):
        for title, (day, before) in expected.items():
            assert month.shown(title, at=at) == pytest.approx({"last 24 h": day, "usual": before})
        assert month.shown("Suggestions", at=at) == pytest.approx(suggested) and suggested


def test_the_wait_agrees_with_its_views(month):
    causes = month.sql("SELECT client || ': ' || cause, sum(seconds) FROM wait_curve GROUP BY 1")
    assert month.shown("Wait by cause, whole run") == pytest.approx(dict(causes))
    for day in (3, 15, 28):
        (row,) = month.sql(f"SELECT ts, sum(seconds) AS seconds FROM wait_curve WHERE day = {day}")
        ((turns,),) = month.sql(f"SELECT count(*) FROM turns WHERE ts - {row['ts']} BETWEEN 0 AND {DAY}")
        layers = month.shown("Where a turn's wait went, mean", at=row["ts"] + DAY, span_s=DAY)
        assert sum(layers.values()) == pytest.approx(row["seconds"] / turns, rel=0.1)
        assert (max(layers, key=layers.get) == "system_changed") is (day == 15)


def test_the_notes_agree_with_their_rows_and_stay_apart_from_invented_facts(month):
    (last,) = month.sql("SELECT * FROM note_samples ORDER BY ts DESC LIMIT 1")
    assert month.shown("Your notes found") == {"notes on command": last["found_ratio"]}
    assert month.shown("Search time against its limit")["notes, limit"] == last["limit_s"]
    ages = month.sql(
        "SELECT sum(n * retrieved_ratio) / sum(n) FROM recall_curve WHERE schedule = 'notes' "
        "GROUP BY min_age_s ORDER BY min_age_s"
    )
    expected = {f"notes {age}": share for age, (share,) in zip(NOTE_AGE_LABELS.values(), ages, strict=True)}
    assert month.shown("Your notes found by age, whole run") == pytest.approx(expected)
    assert set(month.shown("Store size")) == {"recall"}


def test_no_line_runs_on_after_the_data_ends(month):
    view = View(month.view.end + DAY, DAY - 2 * HOUR)
    for _, panel in PANELS:
        if panel["type"] in ("timeseries", "state-timeline"):
            assert not any(month.server.panel(panel | {"maxDataPoints": 24}, view).values()), panel["title"]


def test_the_control_is_charted_apart_by_its_trait(month):
    shown = month.shown("Pass rate")
    assert shown["triage canary"] > 0.97 > 0.8 > shown["triage"]


def test_each_story_is_plain_and_the_healthy_tier_has_none(month):
    story = month.story
    drift = month.shown("First token against its baseline")
    assert drift["triage"] == pytest.approx(UPGRADE_SLOWDOWN - 1, abs=0.06)
    assert drift["coder"] > 0.5 and abs(drift["cloud"]) < 0.05
    outage = month.shown("Generating", at=(story.outage + story.recovery) / 2, span_s=HOUR)
    assert outage == {"triage": 0, "coder": 1, "cloud": 1}
    early, late = (month.shown("Facts found", at=story.at(share)) for share in (0.1, 1))
    assert early["recall, under a day"] - late["recall, under a day"] > 0.15


def test_events_and_notes_are_annotations_at_their_own_times(month):
    marks = {
        (series.labels["kind"], round(value))
        for annotation in DASHBOARDS["overview"]["annotations"]["list"]
        if annotation["name"] != "Incidents"
        for series in month.server.target(annotation, month.view)
        for _, value in series.points
    }
    assert marks == {(kind, round(ts * 1000)) for kind, ts in month.sql("SELECT kind, ts FROM events")}
