"""Start-up, a scrape and `soakd status` with 300 days stored, against the same with one."""

import socket
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager

import httpx

from tests.benchmarks.footprint.rig import Figure, default_tables, put_history, server
from tests.support.daemon import DaemonProcess

SHORT, LONG = 1, 300
LIMIT = 1.5
STARTS, SCRAPES = 9, 20


def start(daemon):
    """Until it tells systemd that it runs."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind("")
        notices.settimeout(120)
        daemon.environment["NOTIFY_SOCKET"] = f"@{notices.getsockname()[1:].decode()}"
        daemon.spawn(real_clock=True)
        while b"STATUS=Running" not in notices.recv(4096):
            pass


def measure(folder, options):
    times = defaultdict(list)

    @contextmanager
    def timing(*key):
        started = time.perf_counter()
        yield
        times[key].append(time.perf_counter() - started)

    with server() as model_server, httpx.Client(trust_env=False) as client, ExitStack() as stack:
        daemons = {days: stack.enter_context(DaemonProcess(folder / str(days))) for days in (SHORT, LONG)}
        for days, daemon in daemons.items():
            put_history(daemon, days, options.keep)
            tables = default_tables(model_server)
            with timing("recount", days):
                start(daemon.configure(**tables))
            for name in tables["schedules"]:  # so that no round is due in the starts that are timed
                daemon.wait_until(lambda d=daemon, name=name: d.rows("state", key=f"lane/{name}/medium"))
            daemon.stop()
        for _ in range(STARTS):
            for days, daemon in daemons.items():
                with timing("start-up", days):
                    start(daemon)
                url = f"{daemon.url}/metrics"
                with timing("soakd status", days):
                    daemon.command("status").check_returncode()
                for _ in range(SCRAPES):
                    with timing("a scrape", days):
                        client.get(url).raise_for_status()
                daemon.stop()

    def compared(what):
        short, long = (statistics.median(times[what, days]) for days in (SHORT, LONG))
        value = f"{1000 * long:.1f} ms against {1000 * short:.1f} ms, {long / short:.2f}×"
        return Figure(what, value, long <= LIMIT * short)

    size = f"{daemons[LONG].database.stat().st_size / 1e6:.0f} MB"
    return [
        *map(compared, ("start-up", "a scrape", "soakd status")),
        Figure(f"a start with no snapshot of the metrics, on {size}", f"{times['recount', LONG][0]:.0f} s"),
    ]
