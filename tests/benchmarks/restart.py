"""Does a restart cure a real llama-server whose memory grows? Runs until soakd has judged one.

An agent sends long prompts that never repeat, to a prompt cache that may outgrow RAM. The agent goes
idle once an incident is open. The folder keeps the database, and the messages are printed.
"""

import argparse
import random
import shutil
import time
from contextlib import suppress
from pathlib import Path

import httpx

from soakd.common.units import parse_duration
from tests.benchmarks.drills.servers import MODEL, RealLlamaServer
from tests.benchmarks.drills.supplies import gather
from tests.support.daemon import DaemonProcess
from tests.support.daemon_configs import canary
from tests.support.receiver import Receiver

CALLS_APART_S = 15


def call(server):
    text = " ".join(str(random.randrange(10**4)) for _ in range(120))
    body = {"model": MODEL, "messages": [{"role": "user", "content": text}], "max_tokens": 4}
    with suppress(httpx.HTTPError):
        httpx.post(f"{server.url}/v1/chat/completions", json=body, timeout=120, trust_env=False)


def keep_running(server):
    """As systemd would."""
    if not server.process or server.process.poll() is not None:
        server.start(cache=("--cache-ram", "1000000"))
        (server.folder / "server.pid").write_text(str(server.process.pid))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/restart"))
    parser.add_argument("--limit", type=parse_duration, default="2h")
    options = parser.parse_args()
    shutil.rmtree(folder := options.folder.resolve(), ignore_errors=True)
    with (
        DaemonProcess(folder) as daemon,
        RealLlamaServer(folder, gather(Path(".servers").resolve()), shares_core=False) as server,
        Receiver() as receiver,
    ):
        keep_running(server)
        restart = ["sh", "-c", f"kill $(cat '{folder}/server.pid') && sleep 2"]
        daemon.configure(
            tiers={"local": {"api": "openai", "url": server.url, "model": MODEL, "wait_for_idle": "1m"}},
            watch={"llama-server": {"match": server.pattern, "restart": restart}},
            schedules={"canary": canary("local", every="1m")},
            notify={"urls": receiver.apprise_url},
        ).start(real_clock=True)
        started, called, told = time.monotonic(), 0, 0
        while time.monotonic() < started + options.limit and "Restarting" not in str(receiver.titles):
            keep_running(server)
            if time.monotonic() > called + CALLS_APART_S and not daemon.rows("incidents"):
                call(server)
                called = time.monotonic()
            time.sleep(1)
            for message in receiver.messages[told:]:
                minutes, told = (time.monotonic() - started) / 60, told + 1
                print(f"After {minutes:.0f} min: {message['title']}\n{message['message']}\n", flush=True)
        print(daemon.command("status").stdout)


if __name__ == "__main__":
    main()
