import time

from tests.support.daemon import DaemonProcess
from tests.support.prometheus import import_blocks, prometheus, unused_port, wait_for

COUNTERS = ('soakd_tasks_total{outcome="pass"}', 'soakd_canary_ttft_seconds_bucket{arm="miss", le="100.0"}')


def test_the_history_and_later_scrapes_are_one_series(tmp_path, scripted):
    address, history = f"127.0.0.1:{unused_port()}", tmp_path / "history.om"
    canary = {"workload": "canary", "tiers": ["local"], "every": "200ms"}
    with DaemonProcess(tmp_path) as daemon:
        daemon.configure(scripted("vllm").tier(), listen=address, schedules={"canary": canary}).start()
        daemon.wait_for("tasks", 6, outcome="pass")
        daemon.stop()
        export = daemon.command("export", "openmetrics", "--output", history, "--instance", address)
        assert export.returncode == 0, export.stderr
        import_blocks(history, tmp_path)

        restarted = time.time()
        daemon.start()
        job = {"job_name": "soakd", "scrape_interval": "1s", "static_configs": [{"targets": [address]}]}
        with prometheus(tmp_path, {"scrape_configs": [job]}) as server:
            wait_for(lambda: server.query("soakd_build_info"), "a scrape")
            for counter in COUNTERS:
                (series,) = server.query(f"{counter}[1h]")
                before, after = (
                    [v for ts, v in series.points if (ts > restarted) is late] for late in (False, True)
                )
                assert before[0] == 0 < before[-1] <= after[0]
