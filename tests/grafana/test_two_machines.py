"""Two real daemons, scraped by one Prometheus, which also writes to VictoriaMetrics."""

import re
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from tests.support.daemon import DaemonProcess
from tests.support.prometheus import PANELS, View, panel_named, prometheus, victoria_metrics, wait_for
from tests.support.scripted import ScriptedServer

MANUAL = (Path(__file__).parents[2] / "docs/dashboards.md").read_text()
FIRST_TOKEN_S = {"attic": 0.02, "desk": 0.4}  # both call their tier "local"
NEED_MORE_THAN_A_CANARY = {
    "Right answers: from the store, and with the fact handed over",
    "Right answers by the fact's place in the prompt, whole run",
    *("Context of the long conversation", "Tasks escalated"),
    "Why tasks did not pass, whole run",
    *(
        panel["title"]
        for name, panel in PANELS
        if (name == "traffic" and panel["title"] != "Data") or "soakd_notes_" in str(panel["targets"])
    ),
}
NEED_HOURS = {"First token against its baseline", "Decoding against its baseline", "Open incidents"}
DEPEND_ON_THE_HOST = {"CPU temperature", "CPU clock", "zram", "zram compression", "Time stalled on memory"}


@dataclass
class Fleet:
    daemons: dict
    stores: dict


def documented(key):
    """The stanza that the manual gives."""
    (stanza,) = re.findall(rf"```yaml\n({key}:.*?)```", MANUAL, re.DOTALL)
    return stanza


def now(**chosen):
    return View(time.time(), 60, least_step_s=1, **chosen)


def start_daemon(stack, folder, first_token_s):
    server = stack.enter_context(ScriptedServer(first_token_s=first_token_s, decode_tps=500, load_s=0.6))
    daemon = stack.enter_context(DaemonProcess(folder)).configure(
        server.tier() + "price = { watts = 40, per_kwh = 0.25 }\n",
        host={"every": "1s"},
        watch={"notes": {"path": str(folder)}},
        schedules={"canary": {"workload": "canary", "tiers": ["local"], "every": "1s"}},
    )
    return daemon.start(
        analysis=True, prelude="import soakd.daemon.runtime.monitor.analysis_job as a; a.FIRST_ANALYSIS_S = 4"
    )


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with ExitStack() as stack:
        victoria = stack.enter_context(victoria_metrics(folder))
        daemons = {name: start_daemon(stack, folder / name, wait) for name, wait in FIRST_TOKEN_S.items()}
        text = documented("scrape_configs") + documented("remote_write")
        for name, daemon in daemons.items():
            text = text.replace(f"{name}.lan:9730", daemon.url.removeprefix("http://"))
        config = yaml.safe_load(text.replace("http://metrics.lan:8428", victoria.url))
        config["global"] = {"scrape_interval": "1s"}
        stores = {"prometheus": stack.enter_context(prometheus(folder, config)), "victoria": victoria}
        for signs_of_life in ("soakd_verdict_state", "increase(soakd_canary_ttft_seconds_count[1d]) > 2"):
            query = f"count by (instance) ({signs_of_life} and on (instance) soakd_build_info)"
            wait_for(lambda q=query: all(len(each.query(q)) == 2 for each in stores.values()), query, 240)
        yield Fleet(daemons, stores)


@pytest.fixture(params=["prometheus", "victoria"])
def store(request, fleet):
    return fleet.stores[request.param]


def test_every_panel_that_can_shows_a_live_scrape(store):
    excused = NEED_MORE_THAN_A_CANARY | NEED_HOURS | DEPEND_ON_THE_HOST
    assert excused <= {panel["title"] for _, panel in PANELS}
    assert store.empty_panels(now()) - excused == set()


def test_every_line_names_its_machine_and_the_variable_chooses_one(store):
    for _, panel in PANELS:
        for pattern, allowed in ((".*", set(FIRST_TOKEN_S)), ("desk", {"desk"})):
            for lines in store.panel(panel, now(instance=pattern)).values():
                for series in lines:
                    assert series.labels["instance"] in allowed, panel["title"]
                    assert series.labels["instance"] in series.legend


def test_each_machine_shows_its_own_latency(store, fleet):
    shown = store.panel(panel_named("First token, median"), now())["A"]
    assert {series.labels["instance"] for series in shown} == set(FIRST_TOKEN_S)
    for series in shown:
        times = [call.ttft_s for call in fleet.daemons[series.labels["instance"]].rows("calls", cold=False)]
        assert min(times) / 1.1 <= series.last <= max(times) * 1.1  # within a bucket of its own calls
