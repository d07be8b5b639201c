"""What three gateways cost before their first call and after it, beside a daemon with none."""

import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from soakd.common.units import MIB
from tests.support import owner
from tests.support.daemon import DaemonProcess
from tests.support.scripted import ScriptedServer

_GATEWAYS, _SETTLING_S, _WATCHED_S = 3, 10, 40


def _family(daemon):
    """Without the analysis, which comes and goes."""
    children = daemon.inspected.children()
    return [daemon.inspected, *(each for each in children if "soakd.daemon.gateway" in each.cmdline())]


def _cpu_s(daemon):
    return sum(each.cpu_times().user + each.cpu_times().system for each in _family(daemon))


def _call_s(url):
    began = time.perf_counter()
    owner.chat(url).raise_for_status()
    return time.perf_counter() - began


def main():
    with ExitStack() as stack:
        server = ScriptedServer().start()
        stack.callback(server.stop)
        daemons, urls = {}, {}
        for name, number in {"none": 0, "three, waiting": _GATEWAYS, "three, called once": _GATEWAYS}.items():
            tables = {f"g{n}": owner.gateway_table(server) for n in range(number)}
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            daemons[name] = stack.enter_context(DaemonProcess(folder))
            daemons[name].configure(gateways={key: table for key, (table, _) in tables.items()}).start()
            urls[name] = [url for _, url in tables.values()]
        _call_s(server.url)
        delays = [_call_s(url) - _call_s(url) for url in urls["three, called once"]]
        time.sleep(_SETTLING_S)
        before = {name: _cpu_s(daemon) for name, daemon in daemons.items()}
        time.sleep(_WATCHED_S)
        print("| Gateways | Processes | Memory (PSS) | CPU, of one core |\n|---|--:|--:|--:|")
        for name, daemon in daemons.items():
            family, share = _family(daemon), (_cpu_s(daemon) - before[name]) / _WATCHED_S
            held = sum(each.memory_full_info().pss for each in family) / MIB
            print(f"| {name} | {len(family)} | {held:.1f} MiB | {share:.2%} |")
        print(f"\nA first call took {statistics.median(delays):.2f} s longer than the second.")


if __name__ == "__main__":
    main()
