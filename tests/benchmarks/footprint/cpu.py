"""CPU and wake-ups at the default pace with a month stored, in real time, beside other monitors."""

import functools
import statistics
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx
import psutil

from soakd.common.units import HOUR, MIB, MINUTE
from soakd.daemon.runtime.monitor import analysis_child
from soakd.daemon.support.children import python_command
from soakd.exporters.metrics import LiveMetrics
from soakd.storage.writer import Writer
from tests.benchmarks.footprint import rig
from tests.benchmarks.footprint.monitors import EXPORTERS, SCRAPE_INTERVAL_S, family, monitors, scraping
from tests.benchmarks.footprint.rig import Figure, default_tables, put_history, server
from tests.benchmarks.storage_cost import used_by
from tests.support.daemon import DaemonProcess
from tests.support.prometheus import unused_port

LIMIT, RATIO_LIMIT = 0.005, 1.5
SMALL_MODEL = {"prefill_tps": 244, "decode_tps": 44}
SETTLING_S = 2 * MINUTE  # at a start, every schedule is due at once


@functools.cache
def _runner():
    return subprocess.Popen(["ollama runner"], executable="cat", stdin=subprocess.PIPE)


def reply(asked):
    """Like Ollama, the server starts a runner at its first call. soakd reads a runner's CPU at each look."""
    _runner()
    return rig.reply(asked)


def tables_with_gateway(process):
    """As `soakd init` writes them for an Ollama that it has found."""
    tables = default_tables(process)
    tables["watch"]["ollama"] = {
        "match": r"tests\.support\.scripted .*footprint\.cpu",
        "port": urlsplit(process.url).port,
    }
    for tier in tables["tiers"].values():
        tier["watch"] = "ollama"
    return tables | {"gateways": {"to-ollama": {"listen": f"127.0.0.1:{unused_port()}", "url": process.url}}}


@dataclass
class Use:
    """Counters since the processes began."""

    cpu_s: float
    children_cpu_s: float  # of those that have ended
    sleeps: dict[int, int]  # by thread. Each time that one gave up its CPU, it was woken again

    @classmethod
    def of(cls, processes):
        times, sleeps = [process.cpu_times() for process in processes], {}
        for thread in (thread for process in processes for thread in process.threads()):
            with suppress(psutil.NoSuchProcess):
                sleeps[thread.id] = psutil.Process(thread.id).num_ctx_switches().voluntary
        return cls(sum(sum(each[:2]) for each in times), sum(sum(each[2:4]) for each in times), sleeps)


class Meter:
    """Read it often, since a thread takes its count of context switches with it when it ends."""

    def __init__(self, roots, *, with_children=True):
        self._processes = lambda: family(roots) if with_children else roots
        self._first = self._last = Use.of(self._processes())
        self._began = time.monotonic()
        self._sleeps = {}

    def read(self):
        self._last, self._elapsed_s = Use.of(self._processes()), time.monotonic() - self._began
        self._sleeps |= self._last.sleeps

    @property
    def own_share(self):
        return (self._last.cpu_s - self._first.cpu_s) / self._elapsed_s

    @property
    def children_share(self):
        return (self._last.children_cpu_s - self._first.children_cpu_s) / self._elapsed_s

    @property
    def share(self):
        return self.own_share + self.children_share

    @property
    def wakeups_per_s(self):
        return (
            sum(n - self._first.sleeps.get(thread, 0) for thread, n in self._sleeps.items()) / self._elapsed_s
        )

    def figure(self, name, share):
        resident = sum(process.memory_info().rss for process in self._processes())
        return Figure(
            name,
            f"{share:.3%} of a core, {self.wakeups_per_s:.1f} wake-ups a second, {resident / MIB:.0f} MiB",
        )


def _woken_gateway(daemon, tables):
    """By a request that is no call to a model. After one that is, soakd would stay away, and cost less."""
    httpx.get(f"http://{tables['gateways']['to-ollama']['listen']}/api/version", trust_env=False, timeout=60)
    return [child for child in daemon.inspected.children() if "soakd.daemon.gateway" in child.cmdline()]


def measure(folder, options):
    window_s = options.minutes * MINUTE
    assert SETTLING_S + window_s < HOUR, "the hourly analysis would be counted twice"
    with server(**SMALL_MODEL, reply=f"{__name__}:reply") as model_server, DaemonProcess(folder) as daemon:
        put_history(daemon, 30, options.keep)
        with Writer(daemon.database) as writer:  # as a real run leaves it. Else the month is counted first
            writer.write([LiveMetrics(daemon.database).snapshot()])
        daemon.configure(**(tables := tables_with_gateway(model_server))).start(real_clock=True)
        gateway_processes = _woken_gateway(daemon, tables)
        assert gateway_processes, daemon.output
        with monitors(folder / "others") as others, scraping(f"{daemon.url}/metrics"):
            time.sleep(SETTLING_S + SCRAPE_INTERVAL_S / 2)
            while any(analysis_child.__name__ in child.cmdline() for child in daemon.inspected.children()):
                time.sleep(SCRAPE_INTERVAL_S)  # the first analysis, on a busy machine
            started, gateway = time.time(), Meter(gateway_processes)
            own = Meter([daemon.inspected], with_children=False)
            beside = {name: Meter(roots) for name, roots in others.items() if roots}
            while time.time() < started + window_s:
                time.sleep(5)
                for meter in (own, gateway, *beside.values()):
                    meter.read()
            tasks = daemon.sql("SELECT count(*) AS n FROM tasks WHERE ts > ?", started)[0].n
            figures = [
                own.figure(f"the daemon, over {tasks} tasks", own.own_share),
                gateway.figure("its gateway, with no calls", gateway.share),
                *(meter.figure(name, meter.share) for name, meter in beside.items()),
                *(Figure(name, "not installed") for name in others.keys() - beside.keys()),
            ]
        daemon.stop()
    analysis = python_command(analysis_child.__name__, daemon.database)
    analysis_s = statistics.median(used_by(*analysis)[0] for _ in range(3))
    total = own.share + gateway.share + analysis_s / HOUR
    figures[2:2] = [
        Figure("its sandboxes and other children", f"{own.children_share:.3%}"),
        Figure("its hourly analysis", f"{analysis_s:.1f} s, {analysis_s / HOUR:.3%}"),
        Figure("soakd in all", f"{total:.3%}", total <= LIMIT),
    ]
    if exporters := beside.get(EXPORTERS):
        ratio, wakeups = total / exporters.share, own.wakeups_per_s + gateway.wakeups_per_s
        figures.append(Figure("CPU beside the exporters", f"{ratio:.2f}×", ratio <= RATIO_LIMIT))
        figures.append(Figure("wake-ups beside the exporters", f"{wakeups / exporters.wakeups_per_s:.2f}×"))
    return figures
