"""Does the gateway see the prompts that Ollama cuts? Ollama's own log is the judge.

It sends the requests that `make bench-turns ARGS="--keep FOLDER"` kept of three real agents to a real Ollama,
with several windows. The model has Granite's tokenizer and template, which decide what is cut, and one tiny
Mamba layer, so that long prompts take seconds.
"""

import argparse
import json
import re
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import gguf
import numpy as np

from tests.benchmarks.drills.servers import GraniteOnOllama
from tests.benchmarks.drills.supplies import granite
from tests.support import owner
from tests.support.daemon import DaemonProcess

_WIDTH, _INNER = 32, 64
_CUT = re.compile(rb"truncating input (prompt|messages)")
_PASSED_ON = re.compile(r"(?i)user-agent|traceparent|x-.*")


def write_hollow_model(source, path):
    fields, writer = gguf.GGUFReader(source).fields, gguf.GGUFWriter(path, "mamba")
    for name, field in fields.items():
        if name.startswith("tokenizer.ggml"):
            kind, *of_items = field.types
            writer.add_key_value(name, field.contents(), kind, *of_items)
    writer.add_context_length(2**17)
    writer.add_layer_norm_rms_eps(1e-5)
    sizes = {
        "embedding_length": _WIDTH,
        "block_count": 1,
        "feed_forward_length": 0,
        "attention.head_count": 0,
    }
    sizes |= {"ssm.conv_kernel": 4, "ssm.inner_size": _INNER, "ssm.state_size": 16, "ssm.time_step_rank": 2}
    for name, size in sizes.items():
        writer.add_uint32(f"mamba.{name}", size)
    shapes = {
        "token_embd.weight": (len(fields["tokenizer.ggml.tokens"].data), _WIDTH),
        "output_norm.weight": _WIDTH,
        "blk.0.attn_norm.weight": _WIDTH,
        "blk.0.ssm_in.weight": (2 * _INNER, _WIDTH),
        "blk.0.ssm_conv1d.weight": (_INNER, 4),
        "blk.0.ssm_conv1d.bias": _INNER,
        "blk.0.ssm_x.weight": (2 + 2 * 16, _INNER),
        "blk.0.ssm_dt.weight": (_INNER, 2),
        "blk.0.ssm_dt.bias": _INNER,
        "blk.0.ssm_a": (_INNER, 16),
        "blk.0.ssm_d": _INNER,
        "blk.0.ssm_out.weight": (_WIDTH, _INNER),
    }
    for name, shape in shapes.items():
        writer.add_tensor(name, np.random.default_rng(0).random(shape, np.float32) / -100)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def play(requests, server, folder):
    """Each call's row, and whether the log says that it was cut."""
    table, url = owner.gateway_table(server)
    logged = []
    with (
        DaemonProcess(folder) as daemon,
        owner.client() as http,
        (server.folder / "server.log").open("rb") as log,
    ):
        daemon.configure(gateways={"home": table}).start(real_clock=True)
        daemon.wait_until(lambda: owner.answers(url))
        log.read()
        for request in requests:
            headers = {key: value for key, value in request["headers"].items() if _PASSED_ON.fullmatch(key)}
            body = request["body"] | {"model": server.model, "max_tokens": 1}
            http.post(
                f"{url}/v1/chat/completions", json=body, headers=headers, timeout=300
            ).raise_for_status()
            logged.append(bool(_CUT.search(log.read())))
        return zip(
            sorted(daemon.wait_for("traffic", len(requests)), key=lambda row: row.ts), logged, strict=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requests", type=Path, help="requests.jsonl in that folder")
    parser.add_argument("--windows", type=int, nargs="+", default=[4096, 16384, 65536])
    parser.add_argument("--ollama", type=Path, default=Path(".servers/ollama/bin/ollama"))
    options = parser.parse_args()
    requests = [json.loads(line) for line in options.requests.read_text().splitlines()]
    print(
        "| Window | Agent | Calls | Cut, by the log | Seen | Falsely seen | Window known |\n|--:|---"
        + "|--:" * 5
        + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        write_hollow_model(granite(), model := Path(scratch, "hollow.gguf"))
        supplies = SimpleNamespace(ollama=options.ollama.resolve(), model=model)
        for window in options.windows:
            (folder := Path(scratch, str(window))).mkdir()
            with GraniteOnOllama(folder, supplies, shares_core=False) as server:
                server.start(OLLAMA_DEBUG="1", OLLAMA_CONTEXT_LENGTH=str(window))
                of_agents = {}
                for row, was_cut in play(requests, server, folder):
                    of_agents.setdefault(row.client, Counter()).update(
                        calls=1,
                        cut=was_cut,
                        seen=was_cut and bool(row.truncated),
                        falsely=bool(row.truncated) and not was_cut,
                        known=row.context_tokens == window,
                    )
            for agent, counts in of_agents.items():
                figures = " | ".join(str(int(count)) for count in counts.values())
                print(f"| {window:,} | {agent} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
