"""Six hours on a machine with a GPU: `small` has slowed, `large` is down, `cloud` and a watch are unknown."""

from soakd.daemon.demo.verdicts import store_verdicts
from soakd.health.facts import outage
from soakd.health.tracker import IncidentTracker
from soakd.storage import queries
from soakd.storage.connection import reading
from soakd.storage.records import FolderSample, Incident, ProbeSample, ProcessSample, State, Traffic
from tests.support.runs import GIB, HOUR, MIB, MINUTE, START, Run

END = START + 6 * HOUR
_UPGRADE, _BUDGET_SPENT, _OUTAGE = START + 4 * HOUR, START + 3 * HOUR, END - 25 * MINUTE
_URL = "http://127.0.0.1:11434"


def _every(seconds):
    return [START + each for each in range(0, int(END - START), seconds)]


def _config(run):
    run.tier("small", url=_URL, context=8192, price={"watts": 45, "per_kwh": 0.25})
    run.tier("large", model="model-b", api="openai", url="http://127.0.0.1:8080/v1", watch="llama")
    price = {"input": 0.4, "output": 1.6}
    run.tier("cloud", model="model-c", api="openai", local=False, watch=None, price=price, daily_budget=0.05)
    states = {
        "run": {"first_ts": START, "running": True, "sampling_s": 60},
        "schedule/canary": {"workload": "canary", "tiers": ["small", "large", "cloud"], "every_s": 120},
        "schedule/tickets": {"workload": "triage", "tiers": ["small"], "every_s": 600},
        "watch/server": {"match": "ollama serve"},
        "watch/llama": {"match": "llama-server"},
        "watch/notes": {"folder": "/srv/notes"},
        "gateway/home": {"url": _URL, "tiers": ["small"]},
        "gateway/spare": {"url": "http://127.0.0.1:8080", "tiers": ["large"]},
        "server/large": {"down_since": _OUTAGE},
    }
    run.add(*(State(key=key, value=value) for key, value in states.items()))
    run.event(START, "started", "soakd", "soakd started.")
    run.event(START + HOUR, "note", "soakd", "Moved to a warmer room")
    run.event(_UPGRADE, "server_version_changed", "small", "Ollama 1.0 → 1.1")
    run.event(_OUTAGE, "tier_down", "large", "large is unreachable: connection refused")


def _tasks(run):
    for ts in _every(2 * MINUTE):
        run.task(ts, duration_s=2, cost_usd=6e-6, call={"ttft_s": 1.5 if ts >= _UPGRADE else 0.5})
        if ts < _OUTAGE:
            run.task(ts + 5, tier="large", duration_s=7, call={"ttft_s": 2, "decode_tps": 8})
        else:
            run.task(ts + 5, tier="large", outcome="error", reason="unreachable")
        if ts < _BUDGET_SPENT:
            run.task(ts + 15, tier="cloud", duration_s=1, cost_usd=0.00055, call={"cost_usd": 0.00055})
        else:
            run.task(ts + 15, tier="cloud", outcome="skipped", reason="budget")
            run.records.pop()  # a skipped task makes no call
    for number, ts in enumerate(_every(10 * MINUTE)):
        graded = {} if number % 6 else {"outcome": "fail", "reason": "wrong"}
        run.task(
            ts + 30, schedule="tickets", workload="triage", item=f"t{number % 12}", duration_s=4, **graded
        )


def _samples(run):
    swap = {"swap_total_bytes": 6 * GIB, "swap_used_bytes": GIB // 2, "zram_size_bytes": 4 * GIB}
    zram = {"zram_stored_bytes": 300 * MIB, "zram_compressed_bytes": 90 * MIB, "zram_ram_bytes": 100 * MIB}
    gpu = {"gpu_used_bytes": 3 * GIB, "gpu_total_bytes": 8 * GIB, "gpu_shared_bytes": GIB}
    load = {"cpu_ratio": 0.2, "temperature_celsius": 61.0, "memory_stall_ratio": 0.0, "busy_ratio": 0.08}
    for ts in _every(MINUTE):
        run.host(ts, disk_free_bytes=50 * GIB, database_bytes=4 * MIB, **swap | zram | gpu | load)
        held = {"swap_bytes": 0, "processes": 2, "threads": 20, "descriptors": 30}
        run.add(ProcessSample(ts=ts, name="server", anon_bytes=int(run.noisy(GIB, 0.002)), **held))
        llama = {"anon_bytes": 3 * GIB, **held} if ts < _OUTAGE else {"processes": 0}
        run.add(ProcessSample(ts=ts, name="llama", **llama))
    for ts in _every(5 * MINUTE):
        run.add(ProbeSample(ts=ts, cpu_s=run.noisy(0.02), memory_s=run.noisy(0.01)))
    for number, ts in enumerate(_every(MINUTE)):
        run.add(FolderSample(ts=ts, name="notes", files=40, size_bytes=MIB + 100 * number, scan_s=0.01))


def _traffic(run):
    for number, ts in enumerate(_every(3 * MINUTE)):
        call = Traffic(ts=ts + 40, gateway="home", client="OpenAI/Python", model="model-a", tier="small")
        call.route, call.streamed, call.status = "chat_completions", True, 200
        if number % 40 == 7:
            call.status, call.error = 500, "server_error"
        elif number % 40 == 19:
            call.error, call.total_s = "cancelled", 0.4
        else:
            call.ttft_s, call.decode_tps = run.noisy(2.4 if ts >= _UPGRADE else 0.8), run.noisy(35)
            call.prompt_tokens, call.cached_tokens, call.output_tokens = 1500 + number % 8 * 100, 1200, 70
            call.total_s, call.finish_reason = call.ttft_s + 70 / call.decode_tps, "stop"
            call.contended, call.cost_usd = number % 25 == 3, 1e-5 if number % 2 else None
        run.add(call)


def young_run(folder):
    run = Run(folder)
    for part in (_config, _tasks, _samples, _traffic):
        part(run)
    store_verdicts(run.write())
    with reading(run.path) as connection:
        tracker = IncidentTracker(queries.read(connection, Incident))
    down = outage(_OUTAGE, "large", "http://127.0.0.1:8080/v1", "unreachable")
    tracker.observe_facts(_OUTAGE + MINUTE, [down], lambda _: True)
    run.add(*tracker.take_changed())
    return run.write()
