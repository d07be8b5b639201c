"""What each change does to its server, without the daemon: the proof that a fault is one."""

import os
import shutil
import statistics

import anyio
import psutil

from soakd.common.units import MIB
from soakd.daemon.execution.tasks import fingerprint
from soakd.daemon.providers import figures
from soakd.daemon.providers.call import Deadlines, StreamedCall
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.table import APIS
from soakd.daemon.workloads import canary
from tests.benchmarks.drills.servers import MODEL

_ROUNDS = 3


def _ask(server, request):
    api = APIS[server.api]
    target = Target(api.base_url(server.url), MODEL)
    return anyio.run(StreamedCall(api.dialect, target, request, Deadlines(120, 120, 120)).run)


def _measure(server):
    take = [_ask(server, request).top_logprobs for request in fingerprint.REQUESTS]
    process, misses, passed = psutil.Process(server.process.pid), [], 0
    resident = process.memory_info().rss
    for number in range(_ROUNDS):
        misses.append(miss := _ask(server, request := canary.copy_request(1, number)))
        passed += canary.grade(miss.text, canary.packing_list(1, number)).outcome == "pass"
    hit, grown = _ask(server, request), (process.memory_info().rss - resident) / MIB
    if hit.error:
        return take, hit.error.reason
    first_s = statistics.median(miss.ttft_s or 0 for miss in misses)
    tps = statistics.median(figures.decode_tps(miss) or 0 for miss in misses)
    speed = f"first token {first_s:.2f} s, {hit.ttft_s or 0:.2f} s on a repeat; {tps:.0f} tokens/s"
    return take, f"{passed} of {_ROUNDS} pass; {speed}; {grown:+.0f} MiB"


def show(drills, folder, supplies, core):
    os.sched_setaffinity(0, {core})
    print("| Change | Before | After | Fingerprint moved |\n|---|---|---|---|")
    for drill in drills:
        (scratch := folder / f"effect-{os.getpid()}").mkdir()
        try:
            with drill.server(scratch, supplies, shares_core=False) as server:
                server.start()
                reference, before = _measure(server)
                drill.apply(server)
                take, after = _measure(server)
        finally:
            shutil.rmtree(scratch)
        print(
            f"| {drill.change} | {before} | {after} | {fingerprint.distance(reference, take):.2f} |",
            flush=True,
        )
