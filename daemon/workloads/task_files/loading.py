"""Reads a task file, whatever its format."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from soakd.common.errors import SoakdError
from soakd.common.terminal import one_line
from soakd.common.units import MIB
from soakd.daemon.support.fields import explain, read_text
from soakd.daemon.workloads.task_files import documents, multiple_choice, tables
from soakd.daemon.workloads.task_files.captured import MARKS
from soakd.daemon.workloads.task_files.columns import Columns, KeyRoles
from soakd.daemon.workloads.task_files.conventions import apply_conventions
from soakd.daemon.workloads.task_files.documents import Placed
from soakd.daemon.workloads.task_files.left_out import LeftOut, Omissions, refuse_other_formats
from soakd.daemon.workloads.task_files.once import once
from soakd.daemon.workloads.task_files.prompt import Prompt
from soakd.storage.records import Json

MAX_FILE_BYTES = 16 * MIB
MAX_TASKS = 20_000
_NOT_TEXT = (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".gz", ".zip")
_PROMPTFOO_KEYS = ("prompts", "providers", "defaultTest")


@dataclass
class TaskFile:
    path: Path
    format: str = "JSON Lines"
    tasks: list[Prompt] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # each names its place in the file
    left_out: Omissions = field(default_factory=Omissions)
    companions: list[Path] = field(default_factory=list)  # the files that it refers to


def read_task_file(path: Path, columns: Columns | None = None) -> TaskFile:
    """Bad input raises `SoakdError`."""
    return once((path, repr(columns)), lambda: _read(path, columns))


def _read(path: Path, columns: Columns | None) -> TaskFile:
    file = TaskFile(path)
    records = list(islice(read_records(file, columns or Columns()), MAX_TASKS + 1))
    if len(records) > MAX_TASKS:
        raise SoakdError(f"{path} has more than the limit of {MAX_TASKS:,} tasks.")
    _letter_the_answers(file, records)
    by_id: dict[str, Prompt] = {}
    for source, record in records:
        with _at(source):
            file.tasks.append(task := Prompt.model_validate(record))
            if task.id and by_id.setdefault(task.id, task) != task:
                raise SoakdError(f"id: another task is called {task.id!r} too. Rename one.")
        file.doubts += [f"{_place(source, path)} can hardly pass. {doubt}" for doubt in task.doubts()]
    if not file.tasks:
        raise SoakdError("\n".join([f"{path} has no tasks.", *islice(file.left_out.sentences(), 10)]))
    return file


def read_records(file: TaskFile, columns: Columns) -> Iterator[Placed]:
    """With the keys of a task, whatever the file calls them."""
    path, suffix = file.path, file.path.suffix.lower()
    if suffix in _NOT_TEXT:
        raise SoakdError(f"{path}: soakd does not read {suffix} files. Save it as CSV (UTF-8) or JSON Lines.")
    text = read_text(path, MAX_FILE_BYTES)
    if not (start := text.lstrip()[:1]):
        return iter(())
    if start == "{" and documents.is_json_lines(text, path):
        return _by_role(file, documents.json_lines(text, path), columns)
    if suffix in (".yaml", ".yml"):
        file.format = "YAML"
        return _of_document(file, documents.parse_yaml(text, path), columns)
    if (start in "[{" and suffix not in (".csv", ".tsv")) or suffix == ".json":
        file.format = "JSON"
        return _of_document(file, documents.parse_json(text, path), columns)
    if suffix in (".jsonl", ".ndjson"):
        return _by_role(file, documents.json_lines(text, path), columns)
    table = tables.Table(text, path, lambda names: _is_header(names, columns))
    file.format = "TSV" if table.delimiter == "\t" else "CSV"
    return _by_role(file, table.records(), columns, table)


def _is_header(names: list[str], columns: Columns) -> bool:
    with suppress(SoakdError):
        return KeyRoles(names, columns).is_a_header
    # Its names clash, which its first record will report.
    return any(KeyRoles([name], columns).roles.get("prompt") for name in names)


def _of_document(file: TaskFile, document: Any, columns: Columns) -> Iterator[Placed]:
    if not isinstance(document, dict) or document.keys().isdisjoint(_PROMPTFOO_KEYS):
        yield from _by_role(file, documents.listed_records(document, file.path), columns)
        return
    # These load a template engine.
    from soakd.daemon.workloads.task_files.promptfoo.config import PromptfooConfig
    from soakd.daemon.workloads.task_files.promptfoo.sources import Sources

    file.format, sources = "promptfoo config", Sources(file.path.parent)
    try:
        yield from PromptfooConfig(document, file.path, sources, file.left_out).tasks()
    except LeftOut as cause:
        raise SoakdError(f"{file.path} cannot be graded: {cause}.") from None
    except OSError as error:
        raise SoakdError(f"{file.path} names a file that cannot be read: {error.strerror}.") from None
    file.companions = list(sources.texts)


def _by_role(
    file: TaskFile, records: Iterator[Placed], columns: Columns, table: tables.Table | None = None
) -> Iterator[Placed]:
    layouts: dict[tuple[str, ...], KeyRoles] = {}
    for source, record in records:
        with _at(source):
            if (keys := tuple(record)) not in layouts:
                layouts[keys] = _layout(keys, columns)
            task = layouts[keys].read(record)
            if table and (doubt := tables.read_cells(task, has_decimal_commas=table.delimiter == ";")):
                file.doubts.append(f"{_place(source, file.path)}: {doubt}")
            apply_conventions(task)
            try:
                _read_assertions(file, task, place := _place(source, file.path).lower())
            except LeftOut as cause:
                file.left_out.add(str(cause), place)
                continue
        yield source, task


def _layout(keys: tuple[str, ...], columns: Columns) -> KeyRoles:
    if MARKS.issubset(keys):
        raise SoakdError(
            "this is a captured call. Only `prompts` and `soakd compare --tasks` take those, in JSON Lines "
            "of their own"
        )
    refuse_other_formats(keys, columns)
    layout = KeyRoles(keys, columns)
    layout.refuse_near_misses()
    if layout.roles.keys().isdisjoint(("prompt", "messages")):
        raise SoakdError(
            f"prompt: is missing. The task has {one_line(', '.join(keys), 200) or 'no keys'}. "
            'Say which it is in the schedule, as in columns = { prompt = "NAME", expect = "NAME" }'
        )
    return layout


def _read_assertions(file: TaskFile, task: Json, place: str) -> None:
    if (stated := task.pop("assert", None)) is None:
        return
    from soakd.daemon.workloads.task_files.promptfoo.asserts import NO_ASSERTION, gradable, in_a_cell
    from soakd.daemon.workloads.task_files.promptfoo.sources import Sources

    stated = in_a_cell(stated) if isinstance(stated, str) else stated
    sources = Sources(file.path.parent)
    try:
        task["assertions"] = list(gradable(stated, {}, sources, file.left_out, place))
    finally:
        file.companions += sources.texts
    if not task["assertions"] and task.keys().isdisjoint(
        ("expect", "checks", "not_contains", "expected_call")
    ):
        raise LeftOut(NO_ASSERTION)


def _letter_the_answers(file: TaskFile, records: list[Placed]) -> None:
    for _, task in records:
        multiple_choice.list_options(task)
    lettered = [
        (at, task) for at, task in records if isinstance(task.get("choices"), list) and "expect" in task
    ]
    first, is_certain = multiple_choice.first_index([task for _, task in lettered])
    file.doubts += [] if is_certain else [multiple_choice.ASSUMED_FROM_0]
    for source, task in lettered:
        with _at(source):
            multiple_choice.answer_as_letters(task, first)


def _place(source: str, path: Path) -> str:
    return source.removeprefix(f"{path}, ").capitalize()


@contextmanager
def _at(source: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise explain(source, error) from None
    except SoakdError as error:
        raise SoakdError(f"{source}: {error}") from None
