"""From a real daemon's own rows to a verdict, wherever verdicts are shown."""

SAMPLES = 60
EAGER_ANALYSIS = """
import anyio, soakd.daemon.runtime.monitor.analysis_job as analysis_job
async def run(self):
    await self.refresh()
analysis_job.AnalysisJob.run = run
"""


def test_a_slower_upgrade_in_a_short_run_is_named_in_the_status_the_metrics_and_the_page(daemon, scripted):
    server = daemon.share_clock_with(scripted("ollama", first_token_s=2, version="0.24.0"))
    canary = {"workload": "canary", "tiers": ["local"], "every": "15s", "repeat": False}
    daemon.configure(server.tier(), schedules={"canary": canary}).start()
    done = len(daemon.run_until("tasks", SAMPLES, outcome="pass"))
    server.first_token_s, server.version = 8, "0.31.7"
    daemon.run_until("tasks", done + SAMPLES, outcome="pass")
    daemon.stop()

    daemon.start(analysis=True, prelude=EAGER_ANALYSIS)
    (verdict,) = daemon.wait_for("verdicts", signal="ttft")
    assert (verdict.state, verdict.shape, verdict.provisional) == ("degrading", "step", True)
    assert "0.24.0 → 0.31.7" in verdict.explanation
    headline = verdict.explanation.partition(" since ")[0]
    assert headline in "".join(daemon.command("status").stdout.splitlines()[:4])
    assert headline in daemon.page()
    assert 'soakd_verdict_state{series="canary/miss",signal="ttft",subject="local"} 3.0' in daemon.scrape()
