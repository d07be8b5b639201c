"""CPU at the default pace with a month stored, in real time, beside other monitors."""

import time

from soakd.common.units import HOUR, MIB, MINUTE
from tests.benchmarks.footprint.monitors import EXPORTERS, family, monitors
from tests.benchmarks.footprint.rig import Figure, default_tables, put_history, repeating, server
from tests.benchmarks.storage_cost import hourly_child
from tests.support.daemon import DaemonProcess
from tests.support.prometheus import SCRAPE_INTERVAL_S

LIMIT = 0.005
SMALL_MODEL = {"prefill_tps": 244, "decode_tps": 44}


def cpu_s(roots):
    """Children that have ended count too."""
    return sum(sum(process.cpu_times()[:4]) for process in family(roots))


def daemon_cpu_s(process):
    return sum(process.cpu_times()[:2]), sum(process.cpu_times()[2:4])


def measure(folder, options):
    window_s = options.minutes * MINUTE
    assert window_s < HOUR, "the hourly analysis would be counted twice"
    with server(**SMALL_MODEL) as model_server, DaemonProcess(folder) as daemon:
        put_history(daemon, 30, options.keep)
        daemon.configure(**default_tables(model_server)).start(real_clock=True)
        with monitors(folder / "others") as others, repeating(daemon.scrape, SCRAPE_INTERVAL_S):
            daemon.wait_for("verdicts")  # the start, and the first analysis, are over
            time.sleep(SCRAPE_INTERVAL_S)
            before = {name: cpu_s(roots) for name, roots in others.items()}
            started, own_before = time.time(), daemon_cpu_s(daemon.inspected)
            time.sleep(window_s)
            own, children = (
                (b - a) / window_s for a, b in zip(own_before, daemon_cpu_s(daemon.inspected), strict=True)
            )
            shares = {name: (cpu_s(roots) - before[name]) / window_s for name, roots in others.items()}
            figures = [_beside(name, roots, shares[name]) for name, roots in others.items()]
            resident = daemon.inspected.memory_info().rss
        tasks = daemon.sql("SELECT count(*) AS n FROM tasks WHERE ts > ?", started)[0].n
        daemon.stop()
    analysis_s, _ = hourly_child(daemon.database)
    total = own + children + analysis_s / HOUR
    if others[EXPORTERS]:
        ratio = total / shares[EXPORTERS]
        figures.append(Figure("soakd beside the exporters", f"{ratio:.2f}×", ratio <= 1))
    return [
        Figure(f"the daemon, over {tasks} tasks", f"{own:.3%} of a core, {resident / MIB:.0f} MiB"),
        Figure("its sandboxes", f"{children:.3%}"),
        Figure("its hourly analysis", f"{analysis_s:.1f} s, {analysis_s / HOUR:.3%}"),
        Figure("soakd in all", f"{total:.3%}", total <= LIMIT),
        *figures,
    ]


def _beside(name, roots, share):
    if not roots:
        return Figure(name, "not installed")
    resident = sum(process.memory_info().rss for process in family(roots))
    return Figure(name, f"{share:.3%} of a core, {resident / MIB:.0f} MiB")
