"""A real daemon over a folder of notes, beside a server that its owner is using."""

import sys
import time

from tests.support import owner
from tests.support.daemon_configs import tier
from tests.support.notes import write_notes

SCHEDULE = {"workload": "recall", "tiers": ["local"], "every": "1m", "notes": "memory", "probes": 0}
CALLING = """
import http.client, sys
server = http.client.HTTPConnection(sys.argv[1])
server.request("POST", "/api/chat", '{"model": "tiny", "messages": [{"role": "user", "content": "hi"}]}')
server.getresponse().read()
"""


def test_only_a_search_that_calls_the_server_waits_for_it_to_be_idle(daemon, scripted):
    server = scripted(shows_use=True)
    write_notes(daemon.folder / "memory", time.time(), days=3)
    searches = {
        "plain": ["true"],
        "calling": [sys.executable, "-ISc", CALLING, server.url.removeprefix("http://")],
    }
    schedules = {name: SCHEDULE | {"store": "command", "search": search} for name, search in searches.items()}
    owner.chat(server.url, keep_alive=-1)
    daemon.configure(
        tiers={"local": tier(server, wait_for_idle="2m")},
        host={"every": "10m"},
        schedules=schedules | {"built-in": SCHEDULE},
    ).start()
    daemon.run_until("note_samples", 4, schedule="calling")  # by when its calls have been seen

    def rounds():
        for _ in range(4):
            owner.chat(server.url)
            daemon.run_for(20)
        return {name: len(daemon.rows("note_samples", schedule=name)) for name in (*searches, "built-in")}

    before, after = rounds(), rounds()
    assert {name for name in after if after[name] > before[name]} == {"plain", "built-in"}
    assert not daemon.rows("calls") and daemon.rows("recalls", schedule="built-in", retrieved=1)
