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


def _uses_sql(node):
    if isinstance(node, ast.Import | ast.ImportFrom):
        names = (f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names)
        return any("sqlalchemy" in name or name.startswith("soakd.storage.schema") for name in names)
    return isinstance(node, ast.Attribute) and node.attr.startswith(("execute", "exec_driver_sql", "scalar"))


def test_only_storage_queries_the_database():
    # A memory store's own files, the query that the user typed, and a temporary file.
    not_ours = ("daemon/workloads/recall/", "daemon/cli/sql.py", "exporters/metrics/backfill.py")
    found = [
        f"{name}:{node.lineno}"
        for folder in ("common", "health", "daemon", "exporters", "analysis")
        for path in (CHECKOUT / folder).rglob("*.py")
        if not (name := str(path.relative_to(CHECKOUT))).startswith(not_ours)
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if _uses_sql(node)
    ]

    assert found == []
