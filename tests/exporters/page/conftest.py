"""A made-up week with one incident and one slow turn, served as `soakd demo --serve` does it."""

import socket
from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal

from soakd.daemon.demo.verdicts import store_verdicts
from soakd.daemon.runtime.web.server import serving, url_of
from soakd.daemon.runtime.web.site import Site
from soakd.health.caveats import REFUSED_KEY
from soakd.storage.event_kinds import EventKind
from soakd.storage.queries import SIMULATED_KEY
from soakd.storage.records import Passage, Recall, State, Traffic
from tests.exporters.page.turns import SLOW_TURN_TS, slow_turn, usual_turn
from tests.support.runs import HOUR, Run, day, times

HOSTILE = '</pre><script>window.ran=1</script><img src=x onerror="window.ran=1"><b>bold</b> `x` \u202e'


@pytest.fixture(scope="package")
def hostile():
    return HOSTILE


@pytest.fixture(scope="package")
def week(tmp_path_factory):
    """Its database. Task 1 failed, with hostile text wherever a model or a person can put some."""
    run = Run(tmp_path_factory.mktemp("week"))
    run.tier(model=HOSTILE)
    run.add(State(key=SIMULATED_KEY, value={"days": 8}))
    failure = run.task(
        day(0), schedule="mine", workload="prompts", item=HOSTILE, outcome="fail", reason="wrong"
    )
    run.add(Passage(task_id=failure.id, call=1, role="reply", text=f"private {HOSTILE}"))
    for ts in times(8):
        run.task(ts, call={"ttft_s": 0.5 if ts < day(5) else 1})
        run.host(ts)
    run.event(day(5), EventKind.SERVER_VERSION_CHANGED, "small", "Ollama 1 → 2")
    run.event(day(6), EventKind.NOTE, "soakd", HOSTILE)
    run.event(day(7), EventKind.CONFIG_REJECTED, "soakd", f"soakd.toml: evry: private {HOSTILE}")
    run.add(State(key=REFUSED_KEY, value={"ts": day(7)}))
    for ts in sorted([*times(8, 2 * HOUR), SLOW_TURN_TS]):
        run.add(*(slow_turn if ts == SLOW_TURN_TS else usual_turn)(ts + 60, client=HOSTILE))
        run.add(Recall(ts=ts, schedule="memory", store=HOSTILE, fact_age_s=60, store_items=9, retrieved=True))
    for error in (None, "server_error"):
        run.add(Traffic(ts=day(7), gateway="home", tier="small", model=HOSTILE, client=HOSTILE, error=error))
    store_verdicts(run.write(), on_progress=lambda _: None)
    return run.path


@pytest.fixture(scope="package")
def serve(week):
    @contextmanager
    def serving_week(port=0):
        site = Site(week, None)
        with socket.create_server(("127.0.0.1", port)) as listening, start_blocking_portal() as portal:
            with portal.wrap_async_context_manager(serving(site, listening)):
                yield url_of(listening)
            portal.call(site.renderer.close)

    return serving_week


@pytest.fixture(scope="package")
def url(serve):
    with serve() as served:
        yield served
