"""The size of a month of the owner's calls, and the time that judging and reading them takes."""

import argparse
import random
import sqlite3
import subprocess
import tempfile
import time
import timeit
from contextlib import closing
from functools import partial
from pathlib import Path

from soakd.analysis.signals import judge_history
from soakd.common.units import DAY, HOUR
from soakd.storage import history
from soakd.storage.connection import reading
from soakd.storage.records import Traffic
from soakd.storage.writer import Writer
from tests.support.daemon import SOAKD

_CALLS_A_TURN = 5


def _call(ts, chance, number, first_ts):
    prompt, output = chance.randint(500, 9000), chance.randint(10, 400)
    cached = max(0, prompt - int(chance.lognormvariate(4.5, 1)))
    ttft_s, tps = (0.03 + (prompt - cached) / 300) * chance.lognormvariate(0, 0.1), chance.gauss(30, 1)
    seconds = {"tools": chance.random(), "reading": ttft_s, "writing": output / tps, "unexplained": 0.0123}
    waits = {cause: [round(each, 4)] for cause, each in seconds.items()}
    waits |= {"displaced": [21.5, "title"]} if chance.random() < 0.1 else {}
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
        id=number,
        **dict.fromkeys(("conversation", "turn"), round(first_ts * 1e6)),
        step=number % _CALLS_A_TURN + 1,
        kind="tool" if number % _CALLS_A_TURN else "turn",
        **dict.fromkeys(("system_chars", "tools_chars", "history_chars"), prompt),
        waits=waits,
        waited_s=sum(entry[0] for entry in waits.values()),
        estimated=False,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--a-day", type=int, default=50_000)
    an_hour, chance = round(parser.parse_args().a_day * HOUR / DAY), random.Random(1)
    start, an_hour = time.time() - 30 * DAY, an_hour - an_hour % _CALLS_A_TURN
    with tempfile.TemporaryDirectory() as folder:
        with Writer(path := Path(folder) / "soakd.db") as writer:
            for hour in range(30 * 24):
                times = sorted(start + (hour + chance.random()) * HOUR for _ in range(an_hour))
                writer.write(
                    _call(ts, chance, hour * an_hour + n, times[n - n % _CALLS_A_TURN])
                    for n, ts in enumerate(times)
                )
                writer.age_traffic()
        started = time.process_time()
        with reading(path) as connection:
            findings = judge_history(history.read(connection)).findings
            took_s = time.process_time() - started
            (calls,) = connection.exec_driver_sql("SELECT sum(n) FROM traffic_curve").one()
        print(f"{calls:,} calls take {path.stat().st_size / 1e6:.0f} MB. Judged in {took_s:.1f} s:")
        print(", ".join(f"{finding.signal} {finding.state}" for finding in findings))
        with closing(sqlite3.connect(path)) as connection:
            for view in ("agent_curve", "wait_curve", "traffic_curve", "turns"):
                started = time.process_time()
                connection.execute(f"SELECT * FROM {view}").fetchall()
                print(f"{view}: {time.process_time() - started:.2f} s")
        for words in (["--version"], ["why", "--since", "30d"], ["why"], ["why", "last"], ["status"]):
            command = [SOAKD, *words, *(["--database", path] if words != ["--version"] else [])]
            took_s = min(timeit.repeat(partial(subprocess.check_output, command), number=1, repeat=3))
            print(f"soakd {' '.join(words)}: {took_s:.2f} s")


if __name__ == "__main__":
    main()
