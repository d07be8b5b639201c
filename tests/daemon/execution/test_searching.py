"""A search waits for an idle server only if it calls that server."""

import sys

from tests.support import owner
from tests.support.daemon_configs import tier

CALLING = """
import socket, sys
body = b'{"model": "tiny", "stream": false, "messages": [{"role": "user", "content": "hi"}]}'
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
    server.sendall(b"POST /api/chat HTTP/1.0\\r\\nContent-Length: %d\\r\\n\\r\\n%s" % (len(body), body))
    server.recv(1000)
"""


def test_only_a_search_that_calls_the_server_waits_for_it_to_be_idle(daemon, scripted):
    server = scripted(shows_use=True)
    (daemon.folder / "q.csv").write_text("question,answer\nWho is my cat?,Tom\n")
    searches = {
        "plain": ["true"],
        "calling": [sys.executable, "-ISc", CALLING, server.url.rpartition(":")[2]],
    }
    recall = {
        "workload": "recall",
        "tiers": ["local"],
        "every": "1m",
        "store": "command",
        "questions": "q.csv",
    }
    schedules = {name: recall | {"search": search} for name, search in searches.items()}
    owner.chat(server.url, keep_alive=-1)
    daemon.configure(tiers={"local": tier(server)}, host={"every": "10m"}, schedules=schedules).start()
    daemon.run_until("recalls", 3, schedule="calling")
    before = len(daemon.rows("recalls", schedule="plain"))
    for _ in range(3):
        owner.chat(server.url)
        daemon.run_for(60)
    assert len(daemon.rows("recalls", schedule="calling")) == 3
    assert len(daemon.rows("recalls", schedule="plain")) >= before + 2
