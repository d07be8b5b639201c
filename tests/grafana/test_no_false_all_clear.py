"""No tile is green unless soakd is measuring, and knows."""

import time

import pytest

from soakd.common.units import DAY, GIB
from soakd.exporters.metrics.catalog import VERDICT_STATES
from tests.support.prometheus import PANELS, View, import_blocks, prometheus

NOW = int(time.time()) - DAY
STABLE, UNKNOWN = VERDICT_STATES.index("stable"), VERDICT_STATES.index("unknown")
TILES = {panel["title"]: panel for _, panel in PANELS if panel["type"] == "stat"}
JUDGEMENTS = {"Incidents", "Verdicts", "Time to the wall"}
MEMORY = 'subject="small",signal="memory",'


def scrape(instance, ts, *, verdict=STABLE, state=STABLE, progress_ts=None):
    samples = [
        ("build_info", "", 1),
        ("simulated", "", 0),
        ("progress_timestamp_seconds", "", progress_ts or ts),
        ("first_sample_timestamp_seconds", "", ts - DAY),
        ("last_sample_timestamp_seconds", "", progress_ts or ts),
        ("observed_seconds_total", "", DAY),
        ("host_memory_available_bytes", "", 8 * GIB),
        ("incidents_open", "", 0),
        ("subject_state", 'subject="small",', state),
        ("verdict_state", MEMORY, verdict),
        ("verdict_wall_earliest_timestamp_seconds", MEMORY, "+Inf"),
    ]
    return [f'soakd_{name}{{{labels}instance="{instance}"}} {value} {ts}' for name, labels, value in samples]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    lines = [
        *scrape("healthy", NOW),
        *scrape("unknown", NOW, verdict=UNKNOWN, state=UNKNOWN),
        *scrape("paused", NOW, state=UNKNOWN),
        *scrape("hung", NOW, progress_ts=NOW - 3600),
        *scrape("dead", NOW - 5 * DAY),
    ]
    (folder / "history.om").write_text("\n".join([*lines, "# EOF\n"]))
    import_blocks(folder / "history.om", folder)
    with prometheus(folder) as running:
        yield running


def colour(panel, value):
    defaults = panel["fieldConfig"]["defaults"]
    for mapping in defaults["mappings"]:
        if value is None and mapping["type"] == "special":
            return mapping["options"]["result"]["color"]
        if value is not None and (word := mapping["options"].get(f"{value:.10g}")):
            return word["color"]
    steps = defaults["thresholds"]["steps"]
    return [step["color"] for step in steps if step["value"] is None or (value or 0) >= step["value"]][-1]


def green(server, instance):
    view = View(NOW + 30, 10 * DAY, instance=instance)
    return {
        title
        for title, panel in TILES.items()
        for value in [each.last for found in server.panel(panel, view).values() for each in found] or [None]
        if colour(panel, value) == "green"
    }


def test_a_healthy_machine_is_green(server):
    assert green(server, "healthy") >= JUDGEMENTS | {"Coverage", "Available now"}


@pytest.mark.parametrize("instance", ["dead", "hung", "never-scraped"])
def test_nothing_is_green_without_a_daemon(server, instance):
    assert green(server, instance) == set()


def test_nothing_that_judges_is_green_over_an_unknown(server):
    assert not green(server, "unknown") & JUDGEMENTS
    assert not green(server, "paused") & {"Incidents", "Verdicts"}
