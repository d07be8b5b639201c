"""A real opencode that looks things up in notes. With one tool, a turn takes seconds."""

import json
import os
import subprocess
import time
from contextlib import suppress

import httpx

from tests.benchmarks.drills.servers import end
from tests.support import owner

_PROMPT = "You are opencode. Always read the file with your tool, then answer in one sentence."
_THINGS = ("kettle", "ladder", "lamp", "bicycle", "umbrella", "radio", "teapot")
_COLOURS = ("red", "green", "blue", "yellow", "black")
_TURNS_IN_A_CONVERSATION = 5


class Opencode:
    def __init__(self, folder, url, model):
        self.has_clock, self.turns = False, []  # when each began
        self.patience_s = 120  # after which its owner stops a turn
        self._work, self._session = folder / "work", None
        self._work.mkdir(exist_ok=True)
        settings = {
            "model": f"local/{model}",
            "provider": {"local": {"options": {"baseURL": f"{url}/v1"}, "models": {model: {}}}},
            "agent": {"build": {"prompt": _PROMPT, "temperature": 0}},
            "permission": {"*": "deny", "read": "allow", "external_directory": "allow"},
            "snapshot": False,
        }
        (self._work / "opencode.json").write_text(json.dumps(settings))
        self._url = f"http://127.0.0.1:{(port := owner.free_port())}"
        environment = {"HOME": str(folder), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        with (folder / "agent.log").open("a") as log:
            serve = ["opencode", "serve", "--port", str(port)]
            self._process = subprocess.Popen(serve, cwd=self._work, env=environment, stdout=log, stderr=log)
        self._http = owner.client()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        end(self._process)
        self._http.close()

    def _new_session(self):
        """With a title, which it would otherwise ask the model for."""
        while self._process.poll() is None:
            with suppress(httpx.TransportError):
                return self._http.post(f"{self._url}/session", json={"title": "Notes"}, timeout=10).json()[
                    "id"
                ]
            time.sleep(0.5)
        raise RuntimeError("opencode has ended: see its agent.log")

    def take_turn(self):
        if (number := len(self.turns)) % _TURNS_IN_A_CONVERSATION == 0:
            self._session = f"{self._url}/session/{self._new_session()}"
        # It puts this file into its system prompt.
        clock = f"The time is {time.strftime('%H:%M:%S')}.\n" * self.has_clock
        (self._work / "AGENTS.md").write_text(f"{clock}Be brief.\n")
        thing = _THINGS[number % len(_THINGS)]
        (note := self._work / f"{thing}.txt").write_text(
            f"The {thing} is {_COLOURS[number % len(_COLOURS)]}.\n"
        )
        message = {"parts": [{"type": "text", "text": f"Read {note} to find the colour of the {thing}."}]}
        self.turns.append(time.time())
        try:
            self._http.post(
                f"{self._session}/message", json=message, timeout=self.patience_s
            ).raise_for_status()
        except httpx.TimeoutException:
            self._http.post(f"{self._session}/abort")
