import itertools
import os

import pytest

from soakd.daemon.samplers.files import REAL_ROOT
from soakd.daemon.samplers.processes import Process, ProcessTable
from soakd.daemon.samplers.trees import Tree, matching
from soakd.storage.records import Event, ProcessSample, Runner, RunnerSample, State
from tests.support.scripted_host import Host

KIB, MIB = 1024, 2**20


class Watched(Host):
    def __init__(self, root):
        super().__init__(root)
        self._ids, self._saved = itertools.count(1), {}
        self.watch("ollama serve")

    def watch(self, pattern):
        """As after a restart of soakd."""
        self._tree = Tree("server", self.root, matching(pattern), self._saved, lambda: next(self._ids))

    def sample(self):
        self.records = self._tree.sample(self.table)
        self._saved = next((state.value for state in self.of(State)), self._saved)
        return self.of(ProcessSample)[0]

    def of(self, kind):
        return [record for record in self.records if isinstance(record, kind)]


@pytest.fixture
def host(tmp_path):
    host = Watched(tmp_path)
    host.run(100, "/usr/bin/ollama serve", anon=50)
    host.run(200, "firefox", anon=9999)
    return host


@pytest.mark.parametrize("name", ["/usr/bin/ollama runner", "/usr/lib/ollama/llama-server", "renamed-again"])
def test_the_whole_tree_is_summed_and_its_runner_kept_apart(host, name):
    host.run(101, f"{name} --model /blobs/sha256-1b50 --port 4", parent=100, anon=70, swap=8192, file=900)
    sample = host.sample()
    assert (sample.anon_bytes, sample.swap_bytes, sample.file_bytes) == (120 * KIB, 8192 * KIB, 900 * KIB)
    assert (sample.processes, sample.threads, sample.runners) == (2, 4, 1)
    assert [(runner.pid, runner.model) for runner in host.of(Runner)] == [(101, "sha256-1b50")]
    assert [(each.anon_bytes, each.swap_bytes) for each in host.of(RunnerSample)] == [(70 * KIB, 8192 * KIB)]


def test_a_model_swap_is_a_new_lifetime_and_no_restart(host):
    lifetimes = []
    for started in (500, 500, 900):  # the last has the same pid
        host.run(101, "ollama runner", parent=100, started=started)
        host.watch("ollama serve")
        assert host.sample().restarts == 0
        lifetimes += [sample.runner_id for sample in host.of(RunnerSample)]
    assert lifetimes == [1, 1, 2]


def test_an_idle_ollama_is_no_runner_even_under_a_shell_that_restarts_it(host):
    host.run(50, "sh -c /usr/bin/ollama serve")
    host.run(100, "/usr/bin/ollama serve", parent=50)
    assert (host.sample().runners, host.of(RunnerSample)) == (0, [])
    host.end(100)
    host.run(300, "/usr/bin/ollama serve", parent=50)
    assert host.sample().restarts == 1


def test_a_runner_that_outlives_its_server_is_still_counted(host):
    host.run(101, "ollama runner", parent=100, anon=4000)
    host.sample()
    host.end(100)
    host.run(101, "ollama runner", parent=1, anon=4000)
    assert (host.sample().anon_bytes, host.sample().runners) == (4000 * KIB, 1)
    host.run(101, "vim", started=7777)
    assert (host.sample().processes, host.sample().anon_bytes) == (0, None)


def test_zombies_and_processes_that_vanish_are_left_out(host):
    host.run(101, "ollama runner", parent=100, state="Z")
    (host.root / "proc/102").mkdir()
    assert host.sample().processes == 1


def test_a_restart_with_other_flags_across_a_gap(host):
    host.watch("llama-server")
    host.run(300, "llama-server -m a.gguf -c 512 --api-key first-secret")
    host.sample()
    assert [(runner.model, runner.prompt_cache_bytes) for runner in host.of(Runner)] == [
        ("a.gguf", 8192 * MIB)
    ]
    host.end(300)
    host.sample()
    host.run(301, "llama-server -m a.gguf -c 4096 --cache-ram=0 --api-key second-secret")
    assert host.sample().restarts == 1
    assert [event.kind for event in host.of(Event)] == ["restarted", "flags_changed"]
    assert "-c 4096" in host.of(Event)[1].message
    assert host.of(Runner)[0].prompt_cache_bytes == 0
    assert "-secret" not in repr(host.records)


@pytest.mark.parametrize(
    "flags",
    [
        "--api-key hunter2",
        "--api-key=a@hunter2",
        "--hf-token hunter2",
        "-hft hf_hunter2hunter2",
        "--db postgres://me:hunter2@box/db",
        "--header Bearer hunter2",
        '--set {"password":"hunter2"}',
    ],
)
def test_secrets_on_a_command_line_are_not_kept(host, flags):
    host.run(300, f"server --max-tokens 64 {flags} --port 80")
    shown = Process(host.root, 300).shown_command()
    assert "hunter2" not in shown
    assert shown.startswith("server --max-tokens 64 ")
    assert shown.endswith(" --port 80")


def test_soakd_is_not_part_of_a_tree_that_its_command_line_matches():
    assert os.getpid() not in {process.pid for process in matching(".")(ProcessTable(REAL_ROOT))}
