"""The first code inside the sandbox. It is passed as text, so it uses the standard library alone.

It takes its job from soakd, gives up what it may not keep, and runs the job's `main.py`. That program
finds `ask_soakd(message)` among its globals: one JSON line out, and one back.
"""

import json
import os
import resource
import sys
from pathlib import Path
from typing import Any


def main() -> None:
    answers, questions = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def ask_soakd(message: Any) -> Any:
        print(json.dumps(message), file=questions, flush=True)
        return json.loads(answers.readline())

    job = ask_soakd("ready")
    if job["user"]:
        os.setgroups([])
        os.setgid(job["user"])
        os.setuid(job["user"])
    for name, most in job["rlimits"].items():
        kind = getattr(resource, name)
        _, hard = resource.getrlimit(kind)
        resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard),) * 2)
    for name, text in job["files"].items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8", "replace")
    sys.path.insert(0, str(Path.cwd()))
    ask_soakd("confined")
    exec(
        compile(Path("main.py").read_bytes(), "main.py", "exec"),
        {"__name__": "__main__", "ask_soakd": ask_soakd},
    )


if __name__ == "__main__":
    main()
