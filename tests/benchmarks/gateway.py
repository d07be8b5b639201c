"""What the gateway adds to the first token, and the memory that it holds, beside a direct call and LiteLLM.

The server is scripted, and answers at once. `--litellm` names that proxy's program, installed elsewhere.
"""

import argparse
import asyncio
import itertools
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from soakd.common.units import MIB
from tests.support import owner
from tests.support.daemon import SOAKD, DaemonProcess

_THINKING_S = 0.005
_KEY = f"sk-{secrets.token_hex(32)}"  # LiteLLM does not start without one
_SYSTEM = json.dumps({"role": "system", "content": f"{owner.SYSTEM[:160]}\n" * 370}).encode()
_TOOLS = json.dumps(
    [{"type": "function", "function": {"name": f"t{n}", "description": owner.SYSTEM}} for n in range(24)]
).encode()
_NUMBERS = itertools.count()
_PIECE = b'data: {"model":"tiny","choices":[{"index":0,"delta":{"content":"word "}}]}\n\n'
_END = (
    b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}],'
    b'"usage":{"prompt_tokens":2000,"completion_tokens":8,"total_tokens":2008}}\n\ndata: [DONE]\n\n'
)


def _chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


async def _answer(reader, writer):
    """The user's message says how long to think, and to wait between tokens."""
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while b"content-length:" in (head := (await reader.readuntil(b"\r\n\r\n")).lower()):
            length = int(head.partition(b"content-length:")[2].split()[0])
            body = json.loads(await reader.readexactly(length))
            thinking_s, gap_s = map(float, body["messages"][-1]["content"].split())
            time.sleep(thinking_s)
            writer.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
                + _chunk(_PIECE)
            )
            for _ in range(7):
                await asyncio.sleep(gap_s)
                writer.write(_chunk(_PIECE))
            writer.write(_chunk(_END) + _chunk(b""))
    writer.close()


async def _serve(port):
    await (await asyncio.start_server(_answer, "127.0.0.1", port, backlog=1024)).serve_forever()


def _body(number, thinking_s, gap_s):
    """A prompt of 100 KB. A conversation has ten calls."""
    conversation, step = divmod(number, 10)
    history = [
        {"role": role, "content": f"{role} {turn} of {conversation}. " * 20}
        for turn in range(step + 1)
        for role in ("user", "assistant")
    ]
    history[-1] = {"role": "user", "content": f"{thinking_s} {gap_s}"}
    return b'{"model":"tiny","stream":true,"tools":%s,"messages":[%s,%s}' % (
        _TOOLS,
        _SYSTEM,
        json.dumps(history)[1:].encode(),
    )


async def _calls(port, count, thinking_s=0.0, gap_s=0.0):
    """The time to each first token, on one connection."""
    head = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Authorization: Bearer {_KEY}\r\n".encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    waits = []
    for _ in range(count):
        body, started = _body(next(_NUMBERS), thinking_s, gap_s), time.perf_counter()
        writer.write(b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body))
        await reader.readuntil(b"word")
        waits.append(time.perf_counter() - started)
        await reader.readuntil(b"\r\n0\r\n\r\n")
        await asyncio.sleep(thinking_s)
    writer.close()
    return waits


async def _streams(port, at_once):
    await asyncio.gather(*(_calls(port, 1, gap_s=0.5) for _ in range(at_once)))


def _held_mib(process):
    tree = psutil.Process(process.pid)
    return sum(each.memory_info().rss for each in (tree, *tree.children(recursive=True))) / MIB


def _start(stack, command, port, **options):
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, **options))
    stack.callback(process.kill)
    while process.poll() is None:
        with suppress(OSError):
            asyncio.run(_calls(port, 20))
            return process
        time.sleep(0.2)
    sys.exit(f"{command[0]} did not start.")


def _litellm(stack, program, folder, upstream, port):
    model = {"model": "openai/tiny", "api_base": f"http://127.0.0.1:{upstream}/v1", "api_key": "none"}
    (config := folder / "litellm.yaml").write_text(
        json.dumps({"model_list": [{"model_name": "tiny", "litellm_params": model}]})
    )
    command = [program, "--config", config, "--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": _KEY}
    return _start(stack, command, port, env=environment, stderr=subprocess.DEVNULL)


def _compare(ports, processes):
    waits = {name: [] for name in ports}
    for _ in range(20):
        for name, port in ports.items():
            waits[name] += asyncio.run(_calls(port, 51, _THINKING_S))[1:]
    print("| Path | First token, median | Added | Added at p95 | Resident |\n|---|--:|--:|--:|--:|")
    figures = {
        name: (1000 * statistics.median(x), 1000 * statistics.quantiles(x, n=20)[-1])
        for name, x in waits.items()
    }
    for name, (middle, slow) in figures.items():
        added = f"{middle - figures['Direct'][0]:.2f} ms | {slow - figures['Direct'][1]:.2f} ms"
        rest = f"{added} | {_held_mib(processes[name]):.0f} MiB" if name in processes else "| |"
        print(f"| {name} | {middle:.2f} ms | {rest} |")


def _endure(gateway, port, calls):
    print("\n| The gateway, after | Resident |\n|---|--:|")
    for tenth in range(1, 11):
        asyncio.run(_calls(port, calls // 10))
        if tenth in (1, 5, 10):
            print(f"| {tenth * calls // 10:,} calls | {_held_mib(gateway):.1f} MiB |", flush=True)
    for wave in range(1, 6):
        held = []
        threading.Timer(2.5, lambda held=held: held.append(_held_mib(gateway))).start()
        asyncio.run(_streams(port, 200))
        if wave in (1, 5):
            print(f"| wave {wave} of 200 streams at once, in mid-stream | {held[0]:.1f} MiB |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", metavar="PROGRAM")
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--serve", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        asyncio.run(_serve(options.serve))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ports = {
            name: owner.free_port() for name in ("Direct", "Gateway", *["LiteLLM"] * bool(options.litellm))
        }
        direct, port = ports["Direct"], ports["Gateway"]
        _start(stack, [sys.executable, "-P", "-m", __spec__.name, "--serve", str(direct)], direct)
        daemon = stack.enter_context(DaemonProcess(folder))
        daemon.configure(gateways={"home": {"listen": port, "url": f"http://127.0.0.1:{direct}"}})
        processes = {"Gateway": _start(stack, [SOAKD, "gateway", "--config", daemon.config], port)}
        daemon.start().wait_for("traffic")
        if options.litellm:
            processes["LiteLLM"] = _litellm(stack, options.litellm, folder, direct, ports["LiteLLM"])
        _compare(ports, processes)
        _endure(processes["Gateway"], port, options.calls)
        time.sleep(3)
        (stored,) = daemon.sql("SELECT count(*) AS n, count(DISTINCT conversation) AS of FROM traffic")
        losses = len(daemon.rows("events", kind="traffic_lost"))
        print(f"\nThe daemon stored {stored.n:,} rows of {stored.of:,} conversations, and {losses} losses.")


if __name__ == "__main__":
    main()
