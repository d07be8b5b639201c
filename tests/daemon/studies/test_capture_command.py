"""`soakd capture` and `soakd compare --tasks`, as processes, against scripted servers."""

import json
import signal
import subprocess
import threading
import time

from soakd.storage.connection import reading
from soakd.storage.tier_advice import tier_advice
from tests.support import captures, owner
from tests.support.captures import TITLE, capturing, converse, lines_in, model, records, write
from tests.support.daemon import SOAKD
from tests.support.daemon_configs import prompts, tier
from tests.support.scripted import Answer, Raw
from tests.support.scripted_cli import soakd

TOPICS = [f"<b>topic {letter}" for letter in "abcdefgh"]
KEY = "sk-0123456789abcdefghij"


def breaking(asked):
    is_acting = asked.tools and asked.messages[-1]["role"] != "tool"
    return Answer(tool_calls=[("read", {"file": "wrongly named"})]) if is_acting else model(asked)


def with_gateway(daemon, server, **tiers):
    table, url = owner.gateway_table(server)
    tiers = {name: tier(each, wait_for_idle=0) for name, each in ({"big": server} | tiers).items()}
    daemon.configure(tiers=tiers, gateways={"home": table}).start().wait_until(lambda: owner.answers(url))
    return url


def status(daemon, *flags):
    return soakd("status", *flags, "--config", daemon.config).out


def test_from_a_capture_to_advice_for_each_kind(daemon, scripted, tmp_path):
    big, small = scripted("openai", reply=model), scripted("ollama", reply=breaking)
    url, file = with_gateway(daemon, big, small=small), tmp_path / "calls.jsonl"
    with capturing(daemon, file) as capture:
        assert "A capture is writing the text of the calls through home" in status(daemon)
        for topic in [*TOPICS, TOPICS[0]]:
            converse(url, topic, temperature=0.7, user="someone", api_key=KEY)
        big.reply = Raw([{"error": "no"}], 500)
        owner.chat(url, "openai")
        big.reply = model
        owner.chat(url, "anthropic", f"My key is {KEY}", {"x-api-key": KEY}, max_tokens=50)
        daemon.wait_until(lambda: len(lines_in(file)) == 25)
    assert (capture.returncode, file.stat().st_mode & 0o777) == (0, 0o600)
    assert "3 that repeated an earlier one and 1 that failed" in capture.said
    assert KEY not in file.read_text() and "someone" not in file.read_text()
    daemon.wait_until(lambda: json.loads(status(daemon, "--json"))["captures"] == [])
    title, turn, step = lines_in(file)[:3]
    assert [each["kind"] for each in (title, turn, step)] == ["side", "turn", "tool"]
    assert turn["conversation"] == step["conversation"] and turn["client"] == "python-httpx"
    assert (turn["options"], turn["tools"]) == ({"temperature": 0.7}, captures.TOOLS)
    assert json.loads(turn["reply"]["tool_calls"][0]["function"]["arguments"]) == {"path": TOPICS[0]}

    daemon.wait_for("traffic", 29)
    sent_before, page = len(big.calls), tmp_path / "page.html"
    done = daemon.command("compare", "big", "small", "--tasks", file, "--traces", "--output", page)
    assert done.returncode == 1, done.stderr
    assert done.stderr.index("It replays 25 calls") < done.stderr.index("call 1 of 50")
    replayed = [call.body for call in big.calls[sent_before:] if call.tools]
    assert {body["temperature"] for body in replayed} == {0.7}
    assert [len(body["messages"]) for body in replayed] == [2, 4] * 8  # each goes on from the one before
    assert "wrongly named" in page.read_text() and "<b>topic" not in page.read_text()
    assert page.stat().st_mode & 0o077 == 0
    with reading(daemon.database) as connection:
        advice = {each.kind: each for each in tier_advice(connection)}
    assert advice["turn"].step == "keep"
    assert "Keep them on `big`: `small` breaks 89% of them (`big`: none)" in advice["turn"].text
    assert advice["side"].text.startswith("Titles, summaries and other side calls are 31% of your calls")
    assert advice["side"].step == "cannot_tell" and "without flaws" in advice["side"].text


def test_a_replay_gives_way_to_the_owner_and_asks_again(daemon, scripted, tmp_path):
    def interrupted(asked):
        if TITLE in asked.text and not agent.ident:
            agent.start()
            return Answer(fault="hang")
        return model(asked)

    big, file = scripted("openai", reply=interrupted), write(tmp_path / "calls.jsonl", records("a")[:1])
    agent = threading.Thread(target=owner.chat, args=[with_gateway(daemon, big, small=scripted(reply=model))])
    done = daemon.command("compare", "big", "small", "--tasks", file, "--format=json")
    assert [task.reason for task in daemon.rows("tasks", tier="big", arm="side")] == ["gave_way", None]
    assert (json.loads(done.stdout)["overall"]["calls"], json.loads(done.stdout)["left_out"]) == (1, [])


def test_a_stalled_capture_delays_no_call_and_counts_what_it_missed(daemon, scripted, tmp_path):
    server = scripted(
        "openai", reply=Raw([{"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}])
    )
    server.respond = lambda asked, usual=server.respond: server.reply if asked.body else usual(asked)
    url, file = with_gateway(daemon, server), tmp_path / "calls.jsonl"
    with capturing(daemon, file, "--size=64MiB") as capture:
        capture.send_signal(signal.SIGSTOP)
        for number in range(20):
            assert owner.chat(url, "openai", f"{number} " + "word " * 100_000).is_success
        capture.send_signal(signal.SIGCONT)
        while "again" not in file.read_text()[-1000:]:
            owner.chat(url, "openai", f"again {(number := number + 1)}")
        owner.chat(url, "openai", "last")
        daemon.wait_until(lambda: '"last"' in file.read_text()[-1000:])
    missed = number + 2 - len(lines_in(file))
    assert f"{missed} that came faster than they could be written" in capture.said


def test_a_capture_outlasts_the_daemon_and_ends_with_its_command(daemon, scripted, tmp_path):
    url, file = with_gateway(daemon, scripted("openai", reply=model)), tmp_path / "calls.jsonl"
    with capturing(daemon, file) as capture:
        daemon.stop()
        daemon.start()
        daemon.wait_until(lambda: "goes on" in capture.stderr.readline())
        converse(url, "a topic")
        daemon.wait_until(lambda: len(lines_in(file)) == 3)
        capture.kill()
    daemon.wait_until(lambda: json.loads(status(daemon, "--json"))["captures"] == [])
    assert len(lines_in(file)) == 3


def test_capture_refuses_before_it_touches_anything(daemon, scripted, tmp_path):
    daemon.configure(gateways={"home": owner.gateway_table(scripted())[0]})
    (old := tmp_path / "old.jsonl").write_text("mine")
    (link := tmp_path / "link.jsonl").symlink_to(new := tmp_path / "new.jsonl")
    (studies := tmp_path / "soakd.db.studies").mkdir()
    for arguments, said in {
        ("-o", old): "replaces nothing",
        ("-o", link): "replaces nothing",
        ("-o", studies / "a.jsonl"): "goes into backups",
        ("-o", new, "hoem"): "no gateway 'hoem'",
        ("-o", new, "--size=1GiB"): "at most 64 MiB",
        ("-o", new): "soakd is not running",
    }.items():
        assert said in soakd("capture", *arguments, "--config", daemon.config).failure
    assert (old.read_text(), new.exists()) == ("mine", False)


def test_what_is_left_out_is_named_and_counted(daemon, scripted, tmp_path):
    lines = records("short", "long " * 300)
    file = write(tmp_path / "calls.jsonl", [json.dumps(lines[0])[:50], *lines, {"prompt": "Hi"}])
    tiers = {
        "big": tier(scripted(reply=model)),
        "small": tier(scripted(reply=model, context=500), context=500),
    }
    done = daemon.configure(tiers=tiers).command("compare", "big", "small", "--tasks", file)
    assert done.returncode == 3, done.stderr
    assert "33% of your calls were left out" in done.stdout
    assert "2 calls (lines 6 and 7) did not fit the window of small" in done.stdout
    assert "1 call (line 1) could not be read" in done.stdout and "1 call (line 8) could not" in done.stdout
    assert "Free text is compared for flaws, length and time only" in done.stdout


def test_a_paid_tier_gets_calls_only_with_the_flag_and_within_its_budget(daemon, scripted, tmp_path):
    paid, file = scripted("openai", reply=model), write(tmp_path / "calls.jsonl", records(*TOPICS))
    price = {"price": {"input": 100, "output": 100}, "daily_budget": 0.4, "max_output_tokens": 100}
    daemon.configure(tiers={"big": tier(scripted(reply=model)), "paid": tier(paid, **price)})
    refused = soakd("compare", "big", "paid", "--tasks", file, "--config", daemon.config)
    assert (refused.failure, paid.requests) == (2, []) and "--send-to-remote" in refused.err
    done = daemon.command("compare", "big", "paid", "--tasks", file, "--send-to-remote")
    assert (
        "paid will cost about $" in done.stderr and "did not fit in the `daily_budget` of paid" in done.stdout
    )
    assert 0 < sum(task.cost_usd for task in daemon.rows("tasks", tier="paid")) < 0.4


def test_a_schedule_grades_on_flaws_alone_and_keeps_no_trace(daemon, scripted, tmp_path):
    file = write(tmp_path / "calls.jsonl", records("a topic"))
    relayed = scripted("ollama", models=["huge:cloud"], reply=model)
    tiers = {"small": tier(scripted(reply=breaking)), "relayed": tier(relayed)}
    schedule = {"workload": "prompts", "file": str(file), "tiers": [*tiers], "every": "50ms"}
    daemon.configure(tiers=tiers, schedules={"mine": schedule}).start()
    tasks = daemon.run_until("tasks", 3, tier="small")
    graded = {(task.item, task.reason) for task in tasks if task.outcome != "skipped"}
    daemon.run_until("tasks", tier="relayed", reason="private_text")
    assert graded <= {("call-0-side", None), ("call-0-turn", "bad_arguments"), ("call-0-tool", None)}
    assert daemon.run_until("tasks", outcome="fail") and not any(map(owner.is_owners, relayed.calls))
    assert not daemon.sql("SELECT * FROM passages JOIN tasks ON id = task_id WHERE reason IS NOT 'overlap'")


def test_any_other_task_file_takes_the_place_of_the_schedules(daemon, scripted, tmp_path):
    file, new = write(tmp_path / "tasks.jsonl", [{"prompt": "Say hi", "expect": "hi"}]), scripted()
    schedules = {"mine": prompts(daemon, ["scheduled"], "old")}
    daemon.configure(tiers={"old": tier(scripted()), "new": tier(new)}, schedules=schedules)
    command = [SOAKD, "compare", "old", "new", "--tasks", file, "--config", daemon.config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        while process.poll() is None and all(call.prompt != "Say hi" for call in new.calls):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "pass rate on tasks.jsonl" in process.stdout.read()
    assert not daemon.rows("tasks", arm="mine")
