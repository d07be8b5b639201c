"""Captures opencode's calls to Granite, and replays them on Granite and on three stand-ins for it.

Each runs on llama-server with one thread. opencode has short prompts, and only its `read` tool. It runs
in a network namespace that has only loopback, as `make bench-own_calls` does.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import httpx

from soakd.daemon.engine.fetch import fetch
from soakd.daemon.engine.models import DEFAULT_MODELS, HubModel
from tests.benchmarks.drills.servers import RealLlamaServer, end
from tests.benchmarks.drills.supplies import LARGER_OF_THE_SAME_FAMILY
from tests.support import owner
from tests.support.captures import capturing
from tests.support.daemon import SOAKD, DaemonProcess

MODEL = "granite"
STAND_INS = ("itself", "template", "q4", "q2", "smollm2")
THINGS = (
    "kettle ladder bicycle lantern compass blanket hammer teapot violin anchor basket candle drum easel "
    "flute globe helmet kayak mirror quilt saddle tent umbrella wagon"
).split()
ASKING = (
    "Read {path} and tell me where the {thing} is.",
    "Where is the {thing}? The answer is in the file {path}.",
    "Open {path} with the read tool, and say in one sentence what it holds.",
)
PROMPTS = {
    "build": "You are a file assistant. Use the read tool. Be brief.",
    "title": "You are a title generator. Reply with a title of at most five words.",
}


class UsualServer(RealLlamaServer):
    """With its default prompt cache."""

    def start(self, model, *more):
        flags = f"--port {self.port} --ctx-size 8192 --parallel 1 --threads 1 --n-predict 300".split()
        self._serve(self.supplies / "llama-server", ["llama-server", "-m", str(model), *flags, *more])


def weights(name):
    fetch(model := HubModel(name, None))
    return model.path


def served(folder, binaries, stand_in):
    model, flags = weights(DEFAULT_MODELS["medium"]), []
    if stand_in == "smollm2":
        model = weights(LARGER_OF_THE_SAME_FAMILY)
    elif stand_in == "template":
        flags = ["--chat-template", "chatml"]
    elif kind := {"q4": "Q4_0", "q2": "Q2_K"}.get(stand_in):
        if not (coarse := folder / f"granite-{kind}.gguf").exists():
            quantize = [binaries / "llama-quantize", "--allow-requantize", model, coarse, kind, "1"]
            subprocess.run(quantize, check=True, capture_output=True)
        model = coarse
    (server := UsualServer(folder, binaries, shares_core=False)).start(model, *flags)
    return server


def configure(daemon, gateway, **servers):
    limits = {"api": "openai", "model": MODEL, "max_output_tokens": 200}
    tiers = {name: limits | {"url": server.url} for name, server in servers.items()}
    return daemon.configure(tiers=tiers, gateways={"home": gateway})


def play(home, url, things):
    settings = {
        "model": f"local/{MODEL}",
        "permission": {"*": "deny", "read": "allow"},
        "agent": {name: {"prompt": prompt, "steps": 4} for name, prompt in PROMPTS.items()},
        "provider": {"local": {"options": {"baseURL": url}, "models": {MODEL: {}}}},
    }
    (config := home / ".config/opencode/opencode.json").parent.mkdir(parents=True, exist_ok=True)
    config.write_text(json.dumps(settings))
    (work := home / "work").mkdir(exist_ok=True)
    environment, port = {"HOME": str(home), "PATH": os.environ["PATH"]}, owner.free_port()
    serve = ["opencode", "serve", "--port", str(port)]
    agent = subprocess.Popen(
        serve, cwd=work, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    try:
        while agent.poll() is None and b"listening" not in agent.stdout.readline():
            pass
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=600) as http:
            for number, thing in enumerate(things):
                (work / f"{thing}.txt").write_text(f"The {thing} is on shelf {number + 2}.\n")
                text = ASKING[number % len(ASKING)].format(path=f"{thing}.txt", thing=thing)
                session = http.post("/session", json={}).json()["id"]
                http.post(f"/session/{session}/message", json={"parts": [{"type": "text", "text": text}]})
    finally:
        end(agent)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(".agents/own-calls"), help="A run goes on in it.")
    parser.add_argument("--fetch", action="store_true", help="Only fetch the models.")
    parser.add_argument("stand_ins", nargs="*", default=STAND_INS)
    parser.add_argument("--binaries", type=Path, default=Path(".servers/llama.cpp/bin"))
    parser.add_argument("--conversations", type=int, default=len(THINGS))
    parser.add_argument("--for", dest="length", default="1h", help="For each comparison.")
    options = parser.parse_args()
    if options.fetch:
        print(weights(DEFAULT_MODELS["medium"]), weights(LARGER_OF_THE_SAME_FAMILY))
        return
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        sys.exit("This runs a real agent, so it needs a network namespace that has only loopback.")
    folder, binaries = options.folder.absolute(), options.binaries.absolute()
    with DaemonProcess(folder) as daemon, served(folder, binaries, "itself") as granite:
        gateway, url = owner.gateway_table(granite)
        if not (calls := folder / "calls.jsonl").exists():
            configure(daemon, gateway, granite=granite).start(real_clock=True)
            with capturing(daemon, calls) as capture:
                play(folder / "home", f"{url}/v1", THINGS[: options.conversations])
            print(capture.said, flush=True)
            daemon.stop()
        for name in (x for x in options.stand_ins if not (folder / f"{x}.html").exists()):
            with served(folder, binaries, name) as other:
                configure(daemon, gateway, granite=granite, **{name: other})
                compare = [
                    "compare",
                    "granite",
                    name,
                    "--tasks",
                    calls,
                    "--for",
                    options.length,
                    "--config",
                    daemon.config,
                ]
                done = subprocess.run([SOAKD, *compare, "--traces", "--output", folder / f"{name}.html"])
                print(f"{name}: exit status {done.returncode}", flush=True)


if __name__ == "__main__":
    main()
