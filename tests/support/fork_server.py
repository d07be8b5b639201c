"""Starts `soakd` by forking a process that has done its imports, which are most of what a start costs.

The fork is a process like any other, with its own arguments, environment, folder and output.
"""

import atexit
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_NUMBER = struct.Struct("i")
_LARGEST_REQUEST = 2**20
_READ_AS_PYTHON_STARTS = ("PYTHON", "LANG", "LC_")
_servers = {}
_starting = threading.Lock()


class Forked:
    """What the tests use of `subprocess.Popen`."""

    def __init__(self, arguments, reports):
        self.args, self.returncode, self._reports = arguments, None, reports
        self.pid = self._next_report()

    def _next_report(self):
        report = self._reports.recv(_NUMBER.size)
        assert report, "the fork server has died"
        return _NUMBER.unpack(report)[0]

    def _ended(self, within_s):
        if self.returncode is None:
            waiting = select.poll()
            waiting.register(self._reports, select.POLLIN)
            if waiting.poll(1000 * within_s):
                self.returncode = self._next_report()
                self._reports.close()
        return self.returncode is not None

    def poll(self):
        self._ended(0)
        return self.returncode

    def wait(self, timeout):
        if not self._ended(timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if not self._ended(0):
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def fork(server, arguments, environment, stdout, stderr):
    """`server` is the command of a program that calls `serve`. It is started when first needed."""
    fixed = {name: value for name, value in environment.items() if name.startswith(_READ_AS_PYTHON_STARTS)}
    fixed.pop("PYTHONPATH", None)
    with _starting:
        if (key := (*server, *sorted(fixed.items()))) not in _servers:
            _servers[key] = _start(server, environment | {"PYTHONPATH": ""})
    arguments = list(map(str, arguments))
    request = json.dumps([arguments, environment, str(Path.cwd())]).encode()
    reports, reporter = socket.socketpair()
    with reporter:
        socket.send_fds(_servers[key], [request], [reporter.fileno(), stdout.fileno(), stderr.fileno()])
    return Forked(arguments, reports)


def _start(server, environment):
    requests, listener = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with listener:
        process = subprocess.Popen(server, env=environment, stdin=listener, stdout=subprocess.DEVNULL)
    atexit.register(lambda: (requests.close(), process.wait()))
    return requests


def serve():
    """Returns in each fork, with `sys.argv` as it was asked for. The server ends when its input does."""
    requests = socket.socket(fileno=os.dup(0))
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    while True:
        request, files, *_ = socket.recv_fds(requests, _LARGEST_REQUEST, 3)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if not request:
            os._exit(0)
        if not os.fork():
            requests.close()
            return _become(*json.loads(request), *files)
        for file in files:
            os.close(file)


def _become(arguments, environment, folder, reporter, stdout, stderr):
    if pid := os.fork():  # only a parent can learn the exit status
        with suppress(OSError):
            os.write(reporter, _NUMBER.pack(pid))
            os.write(reporter, _NUMBER.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
        os._exit(0)
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    for file in (reporter, stdout, stderr):
        os.close(file)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv[:] = arguments
