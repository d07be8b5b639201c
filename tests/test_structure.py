"""Rules of the source tree that import-linter cannot hold."""

import ast
from collections import defaultdict
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def test_the_daemon_has_no_loose_modules():
    assert [path.name for path in (CHECKOUT / "daemon").glob("*.py")] == ["__init__.py"]


def test_no_class_name_is_defined_twice():
    files = defaultdict(list)
    for folder in ("common", "health", "daemon", "exporters", "analysis", "storage", "grafana"):
        for path in (CHECKOUT / folder).rglob("*.py"):
            for node in ast.parse(path.read_text("utf-8")).body:
                if isinstance(node, ast.ClassDef):
                    files[node.name].append(str(path.relative_to(CHECKOUT)))

    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
