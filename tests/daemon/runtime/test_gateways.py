"""The daemon with its gateways."""

import http.client
import json
import socket
import subprocess
import threading
import time
from contextlib import closing, suppress

import httpx
import pytest

from soakd.common.errors import SoakdError
from soakd.daemon.config import load_config
from soakd.daemon.config.tier import Price
from soakd.daemon.execution.sharing.owner import Owner
from soakd.daemon.gateway.seen_call import SeenCall
from soakd.daemon.gateway.settings import GatewaySettings
from soakd.daemon.providers.inspection import Facts, LoadedModel
from soakd.daemon.runtime.gateways.line import is_ready_for
from soakd.daemon.runtime.gateways.ports import waiting_connections
from soakd.daemon.runtime.gateways.rows import cost_usd
from tests.support import owner
from tests.support.daemon import SOAKD, gone
from tests.support.daemon_configs import one_canary, tier
from tests.support.scripted import Raw
from tests.support.scripted_cli import soakd

AT_ONCE = {"wait_for_idle": 0}


def started(daemon, url, **options):
    daemon.start(**options).wait_until(lambda: owner.answers(url))


def stop(daemon):
    children = daemon.inspected.children()
    daemon.stop()
    assert gone(children)


def test_a_call_pays_for_no_energy_while_it_waits_behind_another():
    call = SeenCall(ts=0, gateway="home", total_s=7200, ahead_s=3600)
    assert cost_usd(Price(watts=1000, per_kwh=0.25), call) == pytest.approx(0.25)


def test_a_call_is_stored_with_its_tier_and_cost_and_counted(daemon, scripted):
    server = scripted("openai")
    table, url = owner.gateway_table(server)
    priced = tier(server, price={"input": 1000, "output": 0}, daily_budget=1)
    started(daemon.configure(tiers={"paid": priced}, gateways={"home": table}), url)
    owner.chat(url, "openai", headers={"authorization": "Bearer sk-secret"})
    owner.chat(url, "openai", model="other")
    assert (
        'soakd_traffic_calls_total{client="python-httpx",gateway="home",model="tiny",result="finished"} 1.0'
        in (
            daemon.wait_until(
                lambda: daemon.rows("traffic") and "traffic_calls" in (text := daemon.scrape()) and text
            )
        )
    )
    stop(daemon)
    row, other = daemon.rows("traffic")
    assert (row.tier, row.cost_usd) == ("paid", pytest.approx(row.prompt_tokens / 1000))
    assert (other.tier, other.cost_usd) == (None, None)
    assert b"secret" not in daemon.database.read_bytes() and "secret" not in daemon.output
    assert "Through home to tiny: 1 call in 24 h" in daemon.command("status").stdout


def test_a_gateway_of_its_own_outlasts_the_daemon_and_loses_no_row(daemon, scripted):
    table, url = owner.gateway_table(scripted())
    daemon.configure(gateways={"home": table})
    with subprocess.Popen([SOAKD, "gateway", "--config", daemon.config], stdout=subprocess.PIPE) as gateway:
        try:
            assert url.encode() in gateway.stdout.readline()
            owner.chat(url)
            daemon.start().wait_for("traffic")
            owner.chat(url)
            daemon.kill()
            assert owner.chat(url).is_success
            daemon.start().wait_for("traffic", 3)
        finally:
            gateway.terminate()
    assert len(daemon.rows("traffic")) == 3 and not daemon.rows("incidents")


def test_a_gateway_is_no_process_until_it_is_called_and_soakd_gateway_takes_it_over(daemon, scripted):
    table, url = owner.gateway_table(scripted())
    quick = "import soakd.daemon.runtime.gateways.service as s; s.DEAD_AFTER_S, s._CHECK_S = 0, 0.1"
    daemon.configure(gateways={"home": table}, host={"every": "1s"}).start(prelude=quick)

    def next_step():
        return json.loads(soakd("status", "--json", "--config", daemon.config).out)["next_step"] or ""

    assert "`soakd gateway home`" in daemon.wait_until(next_step)
    daemon.wait_for("host_samples", 3)
    assert not daemon.inspected.children() and not daemon.rows("incidents")
    with subprocess.Popen([SOAKD, "gateway", "--config", daemon.config], stdout=subprocess.PIPE) as gateway:
        try:
            assert url.encode() in gateway.stdout.readline()
            daemon.wait_until(lambda: next_step().startswith(f"Point your agent at {url}"))
            assert "running it already" in daemon.command("gateway").stderr
            stop(daemon)
            assert owner.chat(url).is_success
        finally:
            gateway.terminate()


def test_a_call_that_goes_around_is_counted_and_soakds_own_are_not(daemon, scripted):
    table, _ = owner.gateway_table(server := scripted(shows_use=True))
    quick = "import soakd.daemon.runtime.gateways.service as s; s._CHECK_S = 0.1"
    one_canary(daemon, server, every="1s", limits=AT_ONCE, gateways={"home": table}).start(prelude=quick)

    def around():
        return json.loads(soakd("status", "--json", "--config", daemon.config).out)["arrivals"][0][
            "calls_around"
        ]

    daemon.wait_for("tasks", 4, outcome="pass")
    assert around() == 0
    daemon.wait_until(lambda: owner.chat(server.url) and around())
    assert "went around it" in soakd("status", "--config", daemon.config).out
    stop(daemon)


def test_a_port_that_systemd_holds_is_told_from_a_dead_one_without_a_connection():
    with socket.create_server(("127.0.0.1", 0)) as held:
        host, port = held.getsockname()
        settings = GatewaySettings(name="a", host=host, port=port, url="", link="", rewarm=False)
        assert [waiting_connections(settings), waiting_connections(settings)] == [0, 0]
        with socket.create_connection((host, port)):
            assert waiting_connections(settings) == 1
    assert waiting_connections(settings) is None


def test_a_child_that_is_killed_is_replaced_and_a_reload_spares_it(daemon, scripted):
    table, url = owner.gateway_table(scripted())
    started(daemon.configure(gateways={"home": table}), url)
    (child,) = daemon.inspected.children()
    child.kill()
    assert gone([child]) and owner.chat(url).is_success
    children = daemon.inspected.children()
    daemon.configure(gateways={"home": table}, max_busy=0.5).reload()
    daemon.wait_for("events", kind="config_changed")
    assert owner.chat(url).is_success and daemon.inspected.children() == children
    stop(daemon)


def test_a_dead_gateway_is_an_incident_until_it_is_back(daemon, scripted):
    table, url = owner.gateway_table(server := scripted())
    daemon.configure(gateways={"home": table}, host={"every": "1s"})
    with socket.create_server(("127.0.0.1", int(url.rpartition(":")[2]))):
        daemon.start(prelude="import soakd.daemon.runtime.gateways.service as s; s.DEAD_AFTER_S = 6")
        (incident,) = daemon.wait_for("incidents")
    assert incident.subject == "home" and "Address already in use" in incident.explanation
    assert f"point your agent back at {server.url}" in incident.advice
    daemon.wait_for("events", kind="incident_closed")
    stop(daemon)


def test_soakds_call_yields_to_the_owners_at_once(daemon, scripted):
    server = scripted(reply=lambda asked: "yes" if owner.is_owners(asked) else Raw(status=None, then="hang"))
    table, url = owner.gateway_table(server)
    started(one_canary(daemon, server, every="1h", gateways={"home": table}), url)
    daemon.wait_until(lambda: server.calls)
    owner.chat(url)
    daemon.wait_for("tasks", outcome="skipped", reason="gave_way")
    daemon.wait_until(lambda: server.calls[0].hung_up)
    stop(daemon)


@pytest.mark.parametrize(("kind", "rewarm"), [("ollama", True), ("llama-server", True), ("ollama", False)])
def test_the_owners_prompt_is_put_back_after_a_visit(daemon, scripted, kind, rewarm):
    server = scripted(kind, shows_use=True)
    table, url = owner.gateway_table(server, rewarm=rewarm)
    started(one_canary(daemon, server, every="4s", limits=AT_ONCE, gateways={"home": table}), url)
    daemon.wait_for("tasks")
    owner.chat(url, server.api, keep_alive=-1, options={"num_ctx": 8192})
    daemon.wait_for("tasks", len(daemon.rows("tasks")) + 2, outcome="pass")
    stop(daemon)
    _, *again = filter(owner.is_owners, server.calls)
    assert {(asked.max_tokens, asked.body["options"]["num_ctx"]) for asked in again} == (
        {(1, 8192)} if rewarm else set()
    )
    assert len(daemon.rows("traffic")) == 1


@pytest.mark.parametrize(
    ("model", "window", "is_ready"),
    [
        ("tiny", 8192, True),
        ("Tiny:latest", 8192, True),
        ("tiny", 4096, False),
        ("tiny", None, False),  # it was not seen which window its call had got
        ("unvisited", 8192, False),
        ("expiring", 8192, False),
        ("large:cloud", None, False),
        ("org/Routed:Q4_K_M", None, True),
        ("alias", None, True),
    ],
)
def test_a_prompt_is_sent_again_only_to_a_visited_model_that_is_loaded_as_it_was(model, window, is_ready):
    expiries = {"tiny:latest": time.time() + 300, "unvisited:latest": 0, "expiring:latest": time.time() + 1}
    residents = {name: LoadedModel(name, at, False, window=8192) for name, at in expiries.items()}
    residents["org/Routed:Q4_K_M"] = LoadedModel("org/Routed:Q4_K_M", 0, False)
    visited = Owner()
    for name, own_name in [
        ("tiny", "tiny:latest"),
        ("expiring", "expiring:latest"),
        ("alias", "org/Routed:Q4_K_M"),
    ]:
        visited.note_visit(name, Facts(own_name=own_name))
    prompt = {"model": model, "window": window}
    assert is_ready_for(prompt, Facts(residents=residents), visited.visited_models) == is_ready
    assert not is_ready_for(prompt, Facts(loaded=False, last_slot=0), visited.visited_models)


def test_no_reload_breaks_a_call_or_counts_a_row_as_lost(daemon, scripted):
    slow, other = scripted(reply="one two three four five six", decode_tps=2), scripted()
    table, url = owner.gateway_table(slow)
    started(daemon.configure(gateways={"home": table}), url)
    daemon.wait_until(lambda: owner.chat(url, model="absent") and daemon.rows("traffic"))
    with closing(http.client.HTTPConnection(url.removeprefix("http://"))) as long_call:
        long_call.request("POST", "/api/chat", json.dumps(owner.request()))
        reply, children = long_call.getresponse(), daemon.inspected.children()
        page = {"page_url": "http://box.example.org"}
        daemon.configure(gateways={"home": table | {"rewarm": False}}, notify=page).reload()
        daemon.wait_until(lambda: owner.answers(url, host="box.example.org"))
        assert daemon.inspected.children() == children
        daemon.configure(gateways={"home": table | {"url": other.url}}).reload()
        daemon.wait_until(lambda: owner.chat(url, model="absent") and other.calls)
        assert json.loads(reply.read().splitlines()[-1])["done"]
    owner.chat(url)
    daemon.wait_for("traffic", len(slow.calls) + len(other.calls))
    stop(daemon)
    assert not daemon.rows("events", kind="traffic_lost")
    assert f"point your agent back at {other.url}" in daemon.logged("warning")[-1]["message"]


def test_it_passes_calls_while_the_daemon_is_slow_to_start_and_saves_their_rows_if_it_stops(daemon, scripted):
    table, url = owner.gateway_table(scripted())
    stuck = "import signal, soakd.daemon.runtime.process as p; p.LiveMetrics = lambda *_: signal.pause()"
    daemon.configure(gateways={"home": table}).spawn(prelude=stuck).wait_until(lambda: owner.answers(url))
    assert owner.chat(url).is_success
    children = daemon.inspected.children()
    daemon.kill()
    assert gone(children)
    (row,) = daemon.start().wait_for("traffic")
    stop(daemon)
    assert row.model == "tiny" and not list(daemon.folder.glob("*.unstored/*"))


def test_long_rows_that_waited_are_all_stored_and_those_of_a_killed_gateway_are_counted(daemon, scripted):
    table, url = owner.gateway_table(scripted())
    daemon.configure(gateways={"home": table})
    with subprocess.Popen([SOAKD, "gateway", "--config", daemon.config], stdout=subprocess.PIPE) as gateway:
        try:
            gateway.stdout.readline()
            with owner.client() as calling:
                for _ in range(500):
                    calling.post(f"{url}/api/embed", json={"model": "🙂" * 200, "input": "a"})
            quick = "import soakd.daemon.runtime.gateways.service as s; s.DEAD_AFTER_S, s._CHECK_S = 0.5, 0.1"
            daemon.start(prelude=quick).wait_for("traffic", 500)
            daemon.inspected.suspend()  # so that it stores no more
            owner.chat(url)
            owner.answers(url)
        finally:
            gateway.kill()
    daemon.inspected.resume()
    daemon.wait_until(lambda: daemon.rows("events", kind="traffic_lost") or daemon.rows("traffic")[500:])
    lost = sum(json.loads(event.detail)["calls"] for event in daemon.rows("events", kind="traffic_lost"))
    assert len(daemon.rows("traffic")) + lost == 501
    stop(daemon)


def test_ollamas_names_are_one_model_and_its_loads_are_seen_on_any_route(daemon, scripted):
    server = scripted(shows_use=True, context=2048)
    respond = server.respond
    server.respond = lambda asked: time.sleep(0.5 * (asked.path != "/api/ps")) or respond(asked)
    table, url = owner.gateway_table(server)
    started(daemon.configure(gateways={"home": table}), url)
    daemon.wait_until(lambda: owner.chat(url, model="absent") and daemon.rows("traffic"))
    for model in ("tiny", "tiny:latest"):
        owner.chat(url, "openai", model=model)
    rows = daemon.wait_for("traffic", 2, status=200)
    stop(daemon)
    assert [(row.model, row.cold, row.context_tokens) for row in rows] == [
        ("tiny", 1, 2048),
        ("tiny", 0, 2048),
    ]


def test_a_server_that_hangs_is_an_incident_and_gets_its_canary_however_busy_it_is_kept(daemon, scripted):
    server = scripted(fault="hang", shows_use=True)
    table, url = owner.gateway_table(server)
    one_canary(daemon, server, every="1s", gateways={"home": table}, host={"every": "1s"})
    over, body = threading.Event(), {"model": "tiny", "messages": [{"role": "user", "content": "Hi"}]}

    def keep_trying():
        with owner.client() as calling:
            while not over.is_set():
                with suppress(httpx.TransportError):
                    calling.post(f"{url}/api/chat", json=body, timeout=0.4)

    started(daemon, url)
    (agent := threading.Thread(target=keep_trying)).start()
    try:
        (incident,) = daemon.wait_for("incidents")
        tried = len(server.calls)
        daemon.wait_until(lambda: any(asked.prompt != "Hi" for asked in server.calls[tried:]), "the canary")
        assert (
            daemon.rows("traffic", error="abandoned") and daemon.command("status", "--check").returncode == 1
        )
    finally:
        over.set()
        agent.join()
    assert incident.title.startswith("home: calls to tiny hang") and server.url in incident.advice
    stop(daemon)


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        ('listen = "0.0.0.0:11435"\nurl = "localhost:11434"', "add expose = true"),
        ('listen = "127.0.0.1:11435"\nurl = "http://localhost:11435/"', "is the address of the gateway"),
        ('listen = "127.0.0.1:9730"\nurl = "localhost:11434"', "choose another port"),
    ],
)
def test_a_config_that_would_expose_or_loop_is_refused(tmp_path, lines, problem):
    (path := tmp_path / "soakd.toml").write_text(f"[gateways.home]\n{lines}\n")
    with pytest.raises(SoakdError, match=problem):
        load_config(path)
