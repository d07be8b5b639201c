import time

import pytest

from soakd.daemon.config.model import WatchConfig
from soakd.daemon.execution.tiers.pool import finder
from soakd.daemon.samplers import files
from soakd.daemon.samplers.settling import LONGEST_TRUST_S
from tests.daemon.samplers.test_ports import listening, server
from tests.support.scripted_host import Host


class Settled(Host):
    """An Ollama among other processes, which has been looked for every 30 s for an hour."""

    def __init__(self, root, monkeypatch):
        super().__init__(root)
        self.now, self.read, text = 0, [], files.text
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(files, "text", lambda path: self.read.append(str(path)) or text(path))
        self._find = finder(WatchConfig(match="^ollama serve", port=11434))
        server(self, 100, port=11434)
        listening(self, [100], p11434=0)
        self.run(50, "sh start-ollama")
        for _ in range(120):
            self.found(after_s=30)
        while not self.reads_of("50/stat", after_s=1):  # so that a whole spell of trust lies ahead
            pass

    def found(self, after_s=1):
        self.now += after_s
        return [process.pid for process in self._find(self.table)]

    def reads_of(self, name, after_s):
        self.read.clear()
        self.found(after_s)
        return sum(path.endswith(f"/proc/{name}") for path in self.read)


@pytest.fixture
def host(tmp_path, monkeypatch):
    return Settled(tmp_path, monkeypatch)


@pytest.mark.parametrize("name", ["50/stat", "net/tcp"])
def test_other_processes_and_the_sockets_are_read_once_in_ten_samples(host, name):
    assert sum(host.reads_of(name, after_s=30) for _ in range(100)) == 10


def test_a_new_runner_and_one_that_has_ended_show_at_once(host):
    host.run(300, "ollama runner", parent=100)
    assert host.found() == [100, 101, 300]
    host.end(101)
    assert host.found() == [100, 300]


def test_a_runner_that_gets_the_pid_of_another_process_shows_at_once(host):
    (host.root / "proc/50").rename(host.root / "ended")  # which keeps its inode from being used again
    host.run(50, "ollama runner", parent=100, started=900)
    assert host.found() == [100, 101, 50]


def test_an_old_process_that_takes_the_servers_place_shows_at_once(host):
    host.end(100)
    host.end(101)
    host.run(50, "ollama serve")
    assert host.found() == [50]


def test_an_old_process_that_becomes_a_second_server_shows_within_minutes(host):
    host.run(50, "ollama serve")
    assert host.found(after_s=LONGEST_TRUST_S) == [50, 100, 101]


def test_a_new_server_on_another_port_is_never_counted(host):
    server(host, 200, port=11500)
    listening(host, (100, 200), p11434=0, p11500=0)
    assert host.found() == [100, 101]
