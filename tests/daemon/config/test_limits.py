"""Input past a limit is refused by a process that could not hold it."""

import json
import subprocess
import sys

from soakd.daemon.workloads.task_files.loading import MAX_TASKS

MEMORY_CAP = 300 * 2**20
CPU_CAP_S = 30
_LOAD_EACH = f"""
import json, pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_CAP}, {MEMORY_CAP}))
resource.setrlimit(resource.RLIMIT_CPU, ({CPU_CAP_S}, {CPU_CAP_S}))
from soakd.daemon.config import load_config
from soakd.daemon.workloads.task_files.loading import read_task_file
from soakd.common.errors import SoakdError
for path in map(pathlib.Path, sys.argv[1:]):
    try:
        (load_config if path.suffix == ".toml" else read_task_file)(path)
        print(json.dumps("accepted"))
    except SoakdError as error:
        print(json.dumps(str(error)))
"""
TASK = '{"prompt": "What is 8 + 9?", "expect": "17"}\n'
HUGE = None
CASES = {
    "huge.toml": (HUGE, "limit of 1 MiB"),
    "full.toml": ("#" * 2**20, "accepted"),
    "lists.toml": ("a = " + "[" * 500_000, "nested too deeply"),
    "dotted.toml": ("a" + ".a" * 400_000 + " = 1", "nested too deeply"),
    "quoted.toml": ("[a" + ' . "\\""' * 100_000 + "]", "nested too deeply"),
    "long-key.toml": ("a" * 10**6 + " = 1", "unknown key"),
    "long-value.toml": (f'host.every = "{"1" * 10**6}"', "host.every"),
    "number.toml": ("max_busy = " + "9" * 10**6, "not valid TOML"),
    "huge.jsonl": (HUGE, "limit of 16 MiB"),
    "line.jsonl": ('{"a": [' + "[]," * 5_000_000 + "[]]}", "limit of 1,000,000 characters"),
    "lists.json": ("[" + "[]," * 5_000_000 + "[]]", "limit of 1,000,000 brackets"),
    "wide.csv": ("," * 16_000_000, "limit of 1,000,000 characters"),
    "many.csv": ("question,answer\n" + "a,b\n" * 100_000, "limit of 20,000 tasks"),
    "long.yaml": ("- a\n" * 300_000, "limit of 1 MiB"),
    "nested.jsonl": ('{"prompt": "a", "expect": ' + "[" * 900_000, "nested too deeply"),
    "many.jsonl": (TASK * (MAX_TASKS + 1), "limit of 20,000 tasks"),
    "full.jsonl": (TASK * MAX_TASKS, "accepted"),
    "long.jsonl": (TASK.replace("What", "word " * 199_000) * 16, "accepted"),
    "repeats.jsonl": ('{"prompt": "a", "grade": "regex", "expect": "((a{999}){999}){999}"}', "repeats"),
}


def test_refusals_under_a_memory_cap(tmp_path):
    for name, (content, _) in CASES.items():
        with (tmp_path / name).open("w") as file:
            file.truncate(8 * 2**30) if content is HUGE else file.write(content)
    command = [sys.executable, "-P", "-c", _LOAD_EACH, *CASES]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    for name in CASES:
        (tmp_path / name).unlink()
    assert done.returncode == 0, done.stdout + done.stderr
    for (name, (_, words)), line in zip(CASES.items(), done.stdout.splitlines(), strict=True):
        assert words in json.loads(line), name
        assert len(line) < 1000, name
