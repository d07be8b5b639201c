"""What soakd says that it will cost."""

import re

import pytest

from soakd.daemon.config.plan import Plan
from soakd.daemon.config.tier import TierConfig
from soakd.daemon.execution.tiers.speed import Speed, guess_speed
from soakd.daemon.runtime.plans.expected_cost import impact
from tests.support.scripted_host import Host

TEN_SECONDS_A_TASK = Speed(prefill_tps=1e9, decode_tps=6)


@pytest.fixture
def host(tmp_path):
    (host := Host(tmp_path)).write({"proc/meminfo": f"MemAvailable: {4 * 2**20} kB"})
    return host


@pytest.fixture
def say(host):
    async def stated(tier, every="100s", top="", speed=TEN_SECONDS_A_TASK):
        schedule = f'workload = "prompts"\nfile = "tasks.jsonl"\ntiers = "local"\nevery = "{every}"'
        config = f'{top}\nhost.root = "."\nwatch.server.match = "serve"\n{tier}\n[schedules.mine]\n{schedule}'
        host.write({"soakd.toml": config, "tasks.jsonl": '{"prompt": "Hi", "expect": "Hi"}'})
        return "\n".join(await impact(Plan.load(host.root / "soakd.toml"), {"local": speed}))

    return stated


async def test_tasks_a_day_and_the_share_of_time(say, scripted):
    tier = scripted().tier()
    assert "about 860 tasks a day, with this machine busy 10% of the time (no limit)." in await say(tier)
    stretched = await say(tier, top="max_busy = 0.05")
    assert re.search(
        r"about (39|4\d)0 tasks a day, with this machine busy [45]% .* stretch 2\.\d×", stretched
    )
    assert "guess" not in stretched
    assert "guess" in await say(tier, speed=Speed())


@pytest.mark.parametrize(
    ("every", "keep_alive", "words"),
    [
        ("2m", "", "kept loaded"),
        ("10m", "", "starts cold"),
        ("10m", "keep_alive = -1", "kept loaded"),
        ("10m", 'keep_alive = "1h"', "kept loaded"),
        ("2m", "keep_alive = 0", "starts cold"),
    ],
)
async def test_which_models_the_pace_keeps_loaded(say, scripted, every, keep_alive, words):
    assert words in await say(scripted().tier() + keep_alive, every)


@pytest.mark.parametrize(
    ("kind", "version", "command", "words"),
    [
        ("llama-server", "b1", "llama-server", "(up to 8.0 GiB) could outgrow the 4.0 GiB"),
        ("llama-server", "b1", "llama-server -cram -1", "(unlimited) could outgrow"),
        ("llama-server", "b1", "llama-server --cache-ram 512", "stops at 512 MiB"),
        ("ollama", "0.24.0", "ollama serve", "cannot outgrow"),
        ("ollama", "0.33.1", "ollama serve", "Cap it with LLAMA_ARG_CACHE_RAM"),
        ("vllm", "1", "vllm serve", "is not known"),
    ],
)
async def test_whether_the_prompt_cache_could_outgrow_ram(say, host, scripted, kind, version, command, words):
    host.run(100, command)
    assert words in await say(scripted(kind, version=version).tier())


@pytest.mark.parametrize(
    ("pricing", "every", "words"),
    [
        ("", "1h", "the expected spend is $0."),
        ("price = { watts = 40, per_kwh = 0.25 }", "100s", "its energy costs about $0.02 a day"),
        ("price = { input = 0, output = 100 }", "1h", "about $0.14 a day, with no budget."),
        ("price = { input = 0, output = 100 }\ndaily_budget = 1", "1h", "$0.14 a day, of a budget of $1."),
        ("price = { input = 0, output = 100 }\ndaily_budget = 0.36", "6m", "would run out 6 h into each day"),
        ("price = { input = 0, output = 100 }\ndaily_budget = 0.05", "1d", "`max_output_tokens` could cost"),
    ],
)
async def test_the_expected_spend(say, scripted, pricing, every, words):
    assert words in await say(scripted("openai").tier() + pricing, every)


@pytest.mark.parametrize(
    ("size", "threads", "prefill_tps", "decode_tps"),
    [("135M", 1, 170, 36), ("360M", 1, 71, 15), ("135M", 2, 244, 44), ("360M", 2, 107, 21)],
)
def test_the_guess_is_near_what_small_models_were_timed_at(size, threads, prefill_tps, decode_tps):
    guess = guess_speed(TierConfig(api="embedded", model=f"owner/SmolLM2-{size}-Instruct", threads=threads))
    assert (guess.prefill_tps, guess.decode_tps) == pytest.approx((prefill_tps, decode_tps), rel=0.2)


async def test_a_search_of_notes_keeps_no_model_loaded(say, scripted, host):
    host.write({"notes/a.md": "The boiler was serviced."})
    notes = '[schedules.notes]\nworkload = "recall"\ntiers = "idle"\nevery = "1m"\nnotes = "notes"\n'
    said = await say(scripted().tier() + scripted().tier("idle") + notes)
    assert "about 860 tasks a day" in said and "local: tiny" in said and "idle: tiny" not in said
