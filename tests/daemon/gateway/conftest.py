"""A gateway's real process, with the test in the daemon's place."""

import json
import queue
import socket
import subprocess
import threading
from contextlib import ExitStack, suppress

import pytest

from soakd.daemon.gateway.settings import MODULE, GatewaySettings, listen_on
from soakd.daemon.support.children import python_command
from soakd.daemon.support.unix_sockets import short_address
from tests.support.daemon import PATIENCE_S, Row


class GatewayProcess:
    def __init__(self, url, link, stack, **more):
        self.said, self._rows = b"", queue.Queue()
        self._link = stack.enter_context(socket.socket(socket.AF_UNIX))
        with short_address(link) as address:
            self._link.bind(address)
        self._link.listen()
        threading.Thread(target=self._listen, daemon=True).start()
        with listen_on("127.0.0.1", 0) as listening:
            self.port, number = listening.getsockname()[1], listening.fileno()
            settings = GatewaySettings(
                name="home",
                host="127.0.0.1",
                port=self.port,
                url=url,
                link=str(link),
                rewarm=True,
                inherited_socket=number,
                **more,
            )
            command = python_command(MODULE, settings.as_argument())
            self.process = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[number])
            )
        stack.callback(self.process.kill)
        self.url = f"http://127.0.0.1:{self.port}"

    def _listen(self):
        with suppress(OSError), self._link.accept()[0] as connection:
            for line in connection.makefile("rb"):
                self.said += line
                if "columns" in (message := json.loads(line)):
                    columns = message["columns"]
                if "rows" in message:
                    for values in message["rows"]:
                        self._rows.put(Row(zip(columns, values, strict=True)))
                    connection.sendall(b'{"stored":%d}\n' % (message["first"] + len(message["rows"]) - 1))

    def row(self):
        return self._rows.get(timeout=PATIENCE_S / 4)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE_S / 4)


@pytest.fixture
def gateway_to(tmp_path):
    with ExitStack() as stack:
        yield lambda url, **settings: GatewayProcess(url, tmp_path / "link", stack, **settings)
