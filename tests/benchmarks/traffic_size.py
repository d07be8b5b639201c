"""The size of a month of the owner's calls, and the time that judging them takes."""

import argparse
import random
import tempfile
import time
from pathlib import Path

from soakd.analysis.signals import judge_history
from soakd.common.units import DAY, HOUR
from soakd.storage import history
from soakd.storage.connection import reading
from soakd.storage.records import Traffic
from soakd.storage.writer import Writer


def _call(ts, chance):
    prompt, output = chance.randint(500, 9000), chance.randint(10, 400)
    cached = max(0, prompt - int(chance.lognormvariate(4.5, 1)))
    ttft_s, tps = (0.03 + (prompt - cached) / 300) * chance.lognormvariate(0, 0.1), chance.gauss(30, 1)
    return Traffic(
        ts=round(ts, 6),
        gateway="home",
        client=chance.choice(["OpenAI", "ollama-python"]),
        model="qwen2.5-coder:7b-instruct",
        served_model="qwen2.5-coder:7b-instruct",
        tier="coder",
        route="chat_completions",
        streamed=True,
        status=200,
        finish_reason="stop",
        tool_calls=0,
        **dict.fromkeys(("cold", "contended", "truncated"), False),
        **dict.fromkeys(("ttft_s", "server_prefill_s"), ttft_s),
        **dict.fromkeys(("sent_tokens", "prompt_tokens"), prompt),
        **dict.fromkeys(("cached_tokens", "repeated_tokens"), cached),
        context_tokens=16384,
        load_s=0.031,
        total_s=ttft_s + output / tps,
        output_tokens=output,
        decode_tps=tps,
        server_decode_s=output / tps,
        cost_usd=0.00003,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--a-day", type=int, default=50_000)
    an_hour, chance = round(parser.parse_args().a_day * HOUR / DAY), random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        with Writer(path := Path(folder) / "soakd.db") as writer:
            for hour in range(30 * 24):
                times = sorted(1.8e9 + (hour + chance.random()) * HOUR for _ in range(an_hour))
                writer.write(_call(ts, chance) for ts in times)
                writer.age_traffic()
        started = time.process_time()
        with reading(path) as connection:
            findings = judge_history(history.read(connection)).findings
            took_s = time.process_time() - started
            (calls,) = connection.exec_driver_sql("SELECT sum(n) FROM traffic_curve").one()
        print(f"{calls:,} calls take {path.stat().st_size / 1e6:.0f} MB. Judged in {took_s:.1f} s:")
        print(", ".join(f"{finding.signal} {finding.state}" for finding in findings))


if __name__ == "__main__":
    main()
