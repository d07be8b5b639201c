"""A real server in a drill's folder, on a free port, and the faults that can be put into it."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil

from tests.benchmarks.drills.cores import TURN_MARK
from tests.benchmarks.drills.supplies import GRANITE_TEMPLATE

MODEL = "smollm2"
WINDOW = 4096
_START_LIMIT_S = 180
_BUSY_LOOP = """
import os, pathlib, sys, time
pathlib.Path("/proc/self/comm").write_text("busy-loop")
end, mark, parent = time.monotonic() + float(sys.argv[1]), sys.argv[2], os.getppid()
while time.monotonic() < end and os.getppid() == parent:
    if not os.path.exists(mark):
        time.sleep(0.005)
"""


def end(process):
    """With its children, such as Ollama's runner."""
    with suppress(psutil.NoSuchProcess):
        for member in [*psutil.Process(process.pid).children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class RealServer:
    """Its processes run on the cores of the thread that starts them."""

    api: str
    ready_path: str

    def __init__(self, folder, supplies, *, shares_core):
        self.folder, self.supplies, self._shares_core = folder, supplies, shares_core
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = self._neighbour = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in filter(None, (self._neighbour, self.process)):
            end(process)

    def _serve(self, program, arguments, environment=None):
        if self.process:
            end(self.process)
        with (self.folder / "server.log").open("a") as log:
            self.process = subprocess.Popen(
                arguments, executable=program, env=environment, cwd=self.folder, stdout=log, stderr=log
            )
        deadline = time.monotonic() + _START_LIMIT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.HTTPError):
                if httpx.get(self.url + self.ready_path, trust_env=False, verify=False).is_success:
                    return
            time.sleep(0.2)
        raise RuntimeError(f"The server did not start: see {self.folder / 'server.log'}")

    def add_neighbour(self, seconds):
        """On a shared core it spins only during this drill's turns, so that no other drill has it."""
        mark = self.folder / TURN_MARK if self._shares_core else self.folder
        self._neighbour = subprocess.Popen([sys.executable, "-S", "-c", _BUSY_LOOP, str(seconds), mark])


class RealLlamaServer(RealServer):
    api, ready_path = "openai", "/health"

    @property
    def pattern(self):
        return rf"(^|/)llama-server .*--port {self.port}\b"

    def start(self, *more, program=None, cache=("--cache-ram", "0")):
        flags = f"--port {self.port} --alias {MODEL} --ctx-size {WINDOW} --parallel 1 --threads 1".split()
        arguments = ["llama-server", "-m", str(self.supplies.model), *flags, *cache, *more]
        # As older builds always do. One of them could not otherwise take over the port for a minute.
        environment = os.environ | {"LLAMA_ARG_REUSE_PORT": "1"}
        self._serve(program or self.supplies.llama_server, arguments, environment)


class RealOllama(RealServer):
    api, ready_path = "ollama", "/api/version"
    model, template = MODEL, None

    @property
    def pattern(self):
        return "^" + re.escape(f"{self.port}/ollama") + " serve"

    @property
    def _environment(self):
        return os.environ | {
            "HOME": str(self.folder),
            "OLLAMA_MODELS": str(self.folder / "models"),
            "OLLAMA_HOST": f"127.0.0.1:{self.port}",
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_CONTEXT_LENGTH": str(WINDOW),
        }

    def start(self, **settings):
        # The port in its name tells it from the Ollamas of other drills.
        self._serve(self.supplies.ollama, [f"{self.port}/ollama", "serve"], self._environment | settings)
        if not (self.folder / "Modelfile").exists():
            self.create(self.supplies.model)

    def create(self, weights, *parameters):
        lines = [f"FROM {weights}", *(f"PARAMETER {each}" for each in ("num_thread 1", *parameters))]
        lines += [f'TEMPLATE """{self.template}"""'] if self.template else []
        (modelfile := self.folder / "Modelfile").write_text("\n".join(lines) + "\n")
        create = [self.supplies.ollama, "create", self.model, "-f", modelfile]
        subprocess.run(create, env=self._environment, check=True, capture_output=True)


class GraniteOnOllama(RealOllama):
    model, template = "granite", GRANITE_TEMPLATE
