"""A task for each test and each of its prompts."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from soakd.common.errors import SoakdError
from soakd.daemon.workloads.task_files.columns import as_label
from soakd.daemon.workloads.task_files.documents import Placed, json_lines
from soakd.daemon.workloads.task_files.left_out import LeftOut, Omissions
from soakd.daemon.workloads.task_files.promptfoo.asserts import NO_ASSERTION, gradable, in_a_cell
from soakd.daemon.workloads.task_files.promptfoo.javascript import stringify
from soakd.daemon.workloads.task_files.promptfoo.prompts import (
    PromptTemplate,
    read_prompts,
    require_plain_settings,
)
from soakd.daemon.workloads.task_files.promptfoo.sources import FILE, Sources
from soakd.daemon.workloads.task_files.promptfoo.templates import rendered
from soakd.daemon.workloads.task_files.tables import Table
from soakd.storage.records import Json

_MOST_CASES = 100_000  # tried, whether or not they can be graded
_CODE = ("transform", "postprocess", "transformVars", "assertScoringFunction", "extensions")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _require_no_code(table: Json) -> None:
    if key := next(filter(table.get, _CODE), None):
        raise LeftOut(f"it has a `{key}`, which is code. Remove that, and assert on the reply as it is")


def _test_in_a_row(row: Json) -> Json:
    cells = [cell for name, cell in row.items() if name.startswith("__expected") and cell]
    assertions = [*map(in_a_cell, cells)]
    for number, assertion in enumerate(assertions, 1):
        for suffix in (number, *([""] if number == 1 else [])):
            assertion["threshold"] = row.get(f"__config:__expected{suffix}:threshold") or assertion.get(
                "threshold"
            )
    return {
        "vars": {name: cell or "" for name, cell in row.items() if not name.startswith("__")},
        "assert": assertions,
        "options": {key: row.get(f"__{key}") for key in ("prefix", "suffix")},
    } | {key: row.get(f"__{key}") for key in ("description", "threshold", "providerOutput")}


class PromptfooConfig:
    def __init__(self, document: Json, path: Path, sources: Sources, left_out: Omissions) -> None:
        self._document, self._path, self._sources, self._left_out = document, path, sources, left_out

    def tasks(self) -> Iterator[Placed]:
        """Raises `LeftOut` where the cause holds for every test."""
        _require_no_code(self._document)
        self._require_a_plain_provider()
        prompts = list(read_prompts(self._document.get("prompts"), self._sources, self._left_out))
        cases = itertools.count(1)
        for number, test in enumerate(self._every_test(), 1):
            place = f"test {number}" + (f" ({test['description']})" if test.get("description") else "")
            source = f"{self._path}, test {number}"
            with self._left_out.noting(place):
                picked = _picked(prompts, test)
                for variables, prompt in ((v, p) for v in self._variants(test) for p in picked):
                    if next(cases) > _MOST_CASES:
                        raise SoakdError(f"{self._path} has more than the limit of {_MOST_CASES:,} cases.")
                    try:
                        with self._left_out.noting(place):
                            yield source, self._task(prompt, test, variables, place)
                    except SoakdError as error:
                        raise SoakdError(f"{source}: {error}") from None

    def _require_a_plain_provider(self) -> None:
        """A tier stands in for one of them, so the tests must hold of one that does nothing special."""
        cause = None
        for provider in _listed(self._document.get("providers")):
            table = provider if isinstance(provider, dict) else {}
            if len(table) == 1 and isinstance(under_its_id := next(iter(table.values())), dict):
                table = under_its_id
            try:
                _require_no_code(table)
                return require_plain_settings(table.get("config"))
            except LeftOut as found:
                cause = found
        if cause:
            raise LeftOut(f"providers: {cause}")
        return None

    def _table(self, value: Any, name: str) -> Json:
        value = self._sources.resolved(self._pointed_to(value))
        if not isinstance(value, dict | None):
            raise SoakdError(f"{self._path}: {name}: should be a table of keys and values.")
        return value or {}

    def _pointed_to(self, value: Any) -> Any:
        if not isinstance(value, dict) or not isinstance(pointer := value.get("$ref"), str):
            return value
        target: Any = self._document
        for key in pointer.lstrip("#/").split("/"):
            if not isinstance(target, dict) or key not in target:
                raise SoakdError(f"{self._path}: $ref: there is no {pointer} in this file.")
            target = target[key]
        return target

    def _every_test(self) -> Iterator[Json]:
        usual, scenarios = (
            self._table(self._document.get("defaultTest"), "defaultTest"),
            self._document.get("scenarios"),
        )
        for test in self._tests(self._document.get("tests") or ([] if scenarios else [{}])):
            yield self._merged(usual, test)
        for scenario in (self._table(each, "scenarios") for each in self._spelt_out(scenarios)):
            settings, tests = (list(self._tests(scenario.get(key) or [{}])) for key in ("config", "tests"))
            yield from (self._merged(usual, *pair) for pair in itertools.product(settings, tests))

    def _spelt_out(self, stated: Any) -> list[Any]:
        """A list, each of whose entries may stand for several."""
        entries = _listed(self._pointed_to(stated))
        return [one for each in entries for one in _listed(self._sources.resolved(self._pointed_to(each)))]

    def _merged(self, usual: Json, *own: Json) -> Json:
        tests = (usual, *own)
        merged: Json = {key: value for test in tests for key, value in test.items() if value is not None}
        for key in ("vars", "options", "metadata"):
            tables = (self._table(each, key) for test in tests for each in _listed(test.get(key)))
            pairs = (pair for table in tables for pair in table.items())
            merged[key] = {name: value for name, value in pairs if value is not None or key == "vars"}
        asserting = own if merged["options"].get("disableDefaultAsserts") is True else tests
        return merged | {"assert": [test.get("assert") for test in asserting]}

    def _tests(self, stated: Any) -> Iterator[Json]:
        for each in _listed(stated):
            reference = each.get("path") if isinstance(each, dict) else each
            if not isinstance(reference, str):
                yield self._table(each, "tests")
                continue
            with self._left_out.noting(f"the tests in {reference.removeprefix(FILE).partition('?')[0]}"):
                for path in self._sources.paths(reference):
                    yield from self._tests_in(path)

    def _tests_in(self, path: Path) -> Iterator[Json]:
        text, suffix = self._sources.text(path), path.suffix.lower()
        if suffix in (".csv", ".tsv"):
            yield from (_test_in_a_row(row) for _, row in Table(text, path, bool).records())
            return
        records = (
            [r for _, r in json_lines(text, path)] if suffix == ".jsonl" else self._sources.content(path)
        )
        for record in (self._table(each, path.name) for each in _listed(records)):
            yield record if "vars" in record or "assert" in record else {"vars": record}

    def _variants(self, test: Json) -> Iterator[Json]:
        """A variable that lists texts, or names several files, gives a case for each."""
        spreads = not test["options"].get("disableVarExpansion")
        for picked in itertools.product(*(self._values(value, spreads) for value in test["vars"].values())):
            variables = dict(zip(test["vars"], picked, strict=True))
            for name, value in variables.items():
                with suppress(LeftOut):  # it is data, and need not be a template
                    variables[name] = rendered(value, variables) if isinstance(value, str) else value
            yield variables

    def _values(self, value: Any, spreads: bool) -> list[Any]:
        if spreads and isinstance(value, list) and value and isinstance(value[0], str):
            return [one for each in value for one in self._values(each, spreads=False)]
        if not isinstance(value, str) or not value.startswith((FILE, "package:")):
            return [value.removesuffix("\n") if isinstance(value, str) else value]
        sources = self._sources
        return [
            stringify(sources.content(path))
            if path.suffix in (".yaml", ".yml")
            else sources.text(path).strip()
            for path in sources.paths(value)
        ]

    def _task(self, template: PromptTemplate, test: Json, variables: Json, place: str) -> Json:
        options = test["options"]
        _require_no_code(test | options)
        require_plain_settings(options)
        if test.get("threshold") is not None:
            raise LeftOut(
                "it passes by a weighted `threshold`. Remove that, so that every assertion must hold"
            )
        if test.get("providerOutput"):
            raise LeftOut("it grades its own `providerOutput`, and no reply. Remove that")
        if "_conversation" in template.text and "_conversation" not in variables:
            raise LeftOut("its prompt needs the replies to earlier tests. Write the chat out as messages")
        stated = [one for each in test["assert"] for one in self._spelt_out(each)]
        if not (assertions := list(gradable(stated, variables, self._sources, self._left_out, place))):
            raise LeftOut(NO_ASSERTION)
        prompt = template.filled(variables, options.get("prefix") or "", options.get("suffix") or "")
        labels = {"description": test.get("description"), **test["metadata"]}
        return {
            "messages" if isinstance(prompt, list) else "prompt": prompt,
            "system": None,  # to be told to answer briefly would change what the assertions meet
            "assertions": assertions,
            "labels": {key: as_label(value) for key, value in labels.items() if value},
        }


def _picked(prompts: list[PromptTemplate], test: Json) -> list[PromptTemplate]:
    if test.get("prompts") is None:
        return prompts
    wanted = [str(name) for name in _listed(test["prompts"])]
    if picked := [prompt for prompt in prompts if any(map(prompt.answers_to, wanted))]:
        return picked
    raise LeftOut("its `prompts` name none that soakd reads. Give a prompt that `label`")
