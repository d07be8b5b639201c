"""The daemon against the real 135M model, which is downloaded and converted on first use."""

import json

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from soakd.daemon.engine.models import DEFAULT_MODELS
from tests.support.daemon import DaemonProcess
from tests.support.scripted_cli import soakd

MIB = 2**20
TASK = {"prompt": "What is the capital of France?", "expect": "Paris", "max_tokens": 16}


@pytest.mark.timeout(1200)
def test_tasks_are_graded_timed_and_served_and_a_killed_engine_comes_back(real_models, tmp_path):
    (tmp_path / "tasks.jsonl").write_text(json.dumps(TASK))
    often = {"tiers": "small", "every": "1h"}
    with DaemonProcess(tmp_path) as daemon:
        daemon.configure(
            tiers={"small": {"api": "embedded", "model": DEFAULT_MODELS["small"], "threads": 1}},
            schedules={
                "canary": often | {"workload": "canary"},
                "mine": often | {"workload": "prompts", "file": "tasks.jsonl"},
            },
        )
        checked = soakd("check", "--config", daemon.config)  # it waits for a download of any length
        assert "answered rightly" in checked.out, checked.out

        tasks = daemon.start(real_clock=True).wait_for("tasks", 4)
        assert {task.outcome for task in tasks} == {"pass"}
        assert min(task.peak_memory_bytes for task in tasks) > 20 * MIB
        cold, miss, hit = daemon.sql(
            "SELECT calls.* FROM calls JOIN tasks ON id = task_id WHERE arm NOT NULL"
        )
        assert cold.cold
        assert not miss.cold
        assert miss.cached_tokens < 16 < hit.cached_tokens == hit.prompt_tokens - 1
        assert 0 < miss.ttft_s < miss.total_s
        assert miss.prefill_tps > 0 < miss.decode_tps
        assert miss.digest
        assert miss.server_version
        daemon.wait_until(lambda: _passes(daemon.scrape()) == len(tasks))

        daemon.wait_for("process_samples", name="small", processes=1)
        assert "small: not running" not in soakd("status", "--config", daemon.config).out

        engine = _engine_of(daemon)
        (address,) = (s.laddr for s in engine.net_connections() if s.status == psutil.CONN_LISTEN)
        assert address.ip == "127.0.0.1"
        keyless = httpx.post(f"http://127.0.0.1:{address.port}/v1/chat/completions", json={}, trust_env=False)
        assert keyless.status_code == 401

        engine.kill()
        assert "signal 9" in daemon.wait_for("events", kind="engine_failed")[0].message
        successor = daemon.wait_until(lambda: _engine_of(daemon))
        daemon.stop()
        assert successor != engine
        assert not successor.is_running()


def _passes(metrics):
    (tasks,) = (family for family in text_string_to_metric_families(metrics) if family.name == "soakd_tasks")
    return sum(sample.value for sample in tasks.samples if sample.labels["outcome"] == "pass")


def _engine_of(daemon):
    return next((child for child in daemon.inspected.children() if "--ctx-size" in child.cmdline()), None)
