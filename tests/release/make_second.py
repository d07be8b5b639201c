"""Makes the second release's files. It runs on that release's code: see README.md."""

import json
from pathlib import Path

from soakd.daemon.workloads import plugin
from tests.release import python_names
from tests.release.released import SECOND

JUDGES = ("judge", "judge_rate", "judge_lifetime", "judge_pressure", "forecast_wall", "Drift", "Headroom")


def save(name, value):
    (SECOND / name).write_text(json.dumps(value, indent=1, default=sorted) + "\n", "utf-8")


def names():
    docs = Path("docs")
    of_plugins = (docs / "plugins.md").read_text() + (docs / "examples/plugin/soakd_example.py").read_text()
    of_judges = (docs / "details/drift-method.md").read_text().partition("## Calling it from Python")[2]
    shown = {f"soakd.analysis:{name}": of_judges for name in JUDGES}
    shown |= {f"{plugin.__name__}:{name}": of_plugins for name in plugin.__all__}
    found = {name: python_names.as_documented(name, text) for name, text in shown.items()}
    for made_by_soakd in ("Drift", "Reply", "Store", "Workload"):
        next(found[name] for name in found if name.endswith(f":{made_by_soakd}")).pop("parameters", None)
    return found


if __name__ == "__main__":
    save("python.json", names())
