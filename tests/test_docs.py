"""The manual's generated parts are fresh, its links and examples hold, and the first steps stay short."""

import re
import shlex
import tomllib

import pytest
import typer

from soakd.daemon.cli import build_app
from tests.support import generated
from tests.support.generated import ROOT

INDEX = ROOT / "docs/README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
SOURCE = ("common", "daemon", "storage", "analysis", "health", "exporters", "systemd", "grafana", "tests")


def name_of(page):
    return str(page.relative_to(ROOT))


def check_fresh(request, file, fresh):
    if request.config.getoption("refresh_snapshots"):
        file.write_text(fresh, "utf-8")
    assert file.read_text("utf-8") == fresh, f"{name_of(file)} is stale. Run `make manual`."


@pytest.mark.parametrize("page", [p for p in MANUAL if generated.BLOCK.search(p.read_text())], ids=name_of)
def test_the_reference_is_fresh(request, page):
    check_fresh(request, page, generated.refreshed(page.read_text("utf-8")))


def test_the_signals_traits_are_fresh(request):
    check_fresh(request, ROOT / "health/signal_traits.py", generated.signal_traits())


def test_each_generated_block_stands_in_one_place():
    placed = [block[2] for page in MANUAL for block in generated.BLOCK.finditer(page.read_text())]
    assert sorted(placed) == sorted(generated.BLOCKS)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def links(page):
    return re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_resolve(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_the_index_leads_to_every_page():
    listed = {INDEX.parent / link.partition("#")[0] for link in links(INDEX)}
    assert set(MANUAL) - listed == {INDEX}


def test_the_pages_that_the_source_names_exist():
    kinds = {".py", ".sql", ".yml", ".yaml", ".json", ".toml", ".html", ".js", ".md", ".service", ".socket"}
    named = {
        (name_of(file), link)
        for folder in SOURCE
        for file in (ROOT / folder).rglob("*")
        if file.suffix in kinds and "release" not in file.relative_to(ROOT).parts
        for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text("utf-8", "replace"))
    }
    assert len(named) > 5
    assert {(file, link) for file, link in named if not resolves(ROOT / "README.md", link)} == set()


def test_the_path_to_the_first_answer_is_short():
    pages = (ROOT / "README.md", ROOT / "docs/getting-started.md")
    assert sum(len(page.read_text().split()) for page in pages) < 3000


def examples(language):
    text = "\n".join(page.read_text() for page in PAGES)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_examples_in_toml_parse():
    assert all(map(tomllib.loads, examples("toml")))


def test_the_examples_use_only_commands_and_flags_that_exist():
    lines = re.findall(
        r"^\s*(?:\$ |sudo )?(?:\.venv/bin/)?soakd (.*)", "".join(examples("(?:sh|console)")), re.M
    )
    root = typer.main.get_command(build_app([]))
    assert len(lines) > 15
    for line in lines:
        command, words = root, shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= flags, line
