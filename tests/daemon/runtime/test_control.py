"""A study's trial, asked for over the control socket."""

import json

import pytest

from soakd.common.errors import SoakdError
from soakd.daemon.runtime.control import channel as control
from tests.support.daemon_configs import tier

TRIAL = {"study": "s", "run": "1", "arm": "a", "number": 0, "tier": "small", "folder": "."}
REQUEST = {"command": "trial", "trial": TRIAL | {"table": {"workload": "canary"}}}


def test_a_trial_ends_when_its_client_hangs_up_or_the_config_is_reloaded(daemon, scripted):
    def reply(asked):
        if asked.number == 2:
            daemon.reload()
        return asked.prompt

    server = scripted(fault="stall", reply=reply)
    daemon.configure(tiers={"small": tier(server)}).start()
    with control.connect(daemon.database) as client:
        client.sendall(json.dumps(REQUEST).encode() + b"\n")
        daemon.wait_until(lambda: server.calls)
    daemon.wait_for("tasks", reason="interrupted")
    with pytest.raises(SoakdError, match="reloaded"):
        list(control.exchange(control.connect(daemon.database), REQUEST))

    server.fault = None
    list(control.exchange(control.connect(daemon.database), REQUEST))
    assert [task.outcome for task in daemon.rows("tasks", study="s")] == [
        "skipped",
        "skipped",
        "pass",
        "pass",
    ]


def test_a_trial_is_refused_to_another_user(daemon, scripted):
    stranger = (
        "import types, soakd.daemon.runtime.control.channel as control\n"
        "control._PEER = types.SimpleNamespace(size=12, unpack=lambda _: (1, 54321, 1))"
    )
    daemon.configure(tiers={"small": tier(server := scripted())}).start(prelude=stranger)
    with pytest.raises(SoakdError, match="as the daemon's user"):
        list(control.exchange(control.connect(daemon.database), REQUEST))
    assert not server.requests
