"""CSV and TSV, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from soakd.common.errors import SoakdError
from soakd.common.terminal import one_line
from soakd.daemon.workloads.task_files.documents import MAX_LINE_CHARACTERS, Placed
from soakd.storage.records import Json

_DELIMITERS = ",;\t|"
_MOST_ROWS_ABOVE = 30
_MOST_COLUMNS = 1000
_LISTS = ("expect", "messages", "choices", "tools", "expected_call", "not_contains", "checks", "assert")


class Table:
    """The header is the first row that `is_header` accepts, with whichever delimiter makes it one."""

    def __init__(
        self,
        text: str,
        path: Path,
        is_header: Callable[[list[str]], bool],
        usual: str = "`question` and `answer`",
    ) -> None:
        if max(map(len, io.StringIO(text, newline=None)), default=0) > MAX_LINE_CHARACTERS:
            raise SoakdError(
                f"{path}: has a line longer than the limit of {MAX_LINE_CHARACTERS:,} characters."
            )
        csv.field_size_limit(MAX_LINE_CHARACTERS)
        self._text, self._path = text, path
        found = [
            (number, -len(row), delimiter, row)
            for delimiter in _DELIMITERS
            for number, row in enumerate(self._first_rows(delimiter), 1)
            if len(row) <= _MOST_COLUMNS and is_header([cell for cell in row if cell])
        ]
        if not found:
            start = text.strip()[:200].partition("\n")[0]
            raise SoakdError(
                f"{path}: no row names its columns, such as {usual}. It starts with "
                f'"{one_line(start, 100)}". Add a header, or name the columns in the '
                'schedule, as in columns = { prompt = "Frage", expect = "Antwort" }.'
            )
        self._header_row, _, self.delimiter, self._names = min(found)
        if twice := next((name for name in self._names if name and self._names.count(name) > 1), None):
            raise SoakdError(f"{path}, row {self._header_row}: {one_line(twice)}: is given twice")

    def _reader(self, delimiter: str, **options: Any) -> Iterator[list[str]]:
        rows = csv.reader(
            io.StringIO(self._text, newline=None), delimiter=delimiter, skipinitialspace=True, **options
        )
        return ([cell.strip() for cell in row] for row in rows)

    def _first_rows(self, delimiter: str) -> Iterator[list[str]]:
        with suppress(csv.Error):
            yield from islice(self._reader(delimiter), _MOST_ROWS_ABOVE)

    def _rows(self) -> Iterator[list[str]]:
        number = 0
        try:
            number = sum(1 for _ in self._reader(self.delimiter, strict=True) if (number := number + 1))
        except csv.Error as error:
            if self.delimiter == "\t":  # some programs write quotes in TSV as they are
                return self._reader(self.delimiter, quoting=csv.QUOTE_NONE)
            raise SoakdError(
                f"{self._path}, row {number + 1}: cannot be read ({error}). Check its quotes: one inside a "
                'quoted cell is written "".'
            ) from None
        return self._reader(self.delimiter)

    def records(self) -> Iterator[Placed]:
        names = self._names
        for number, row in islice(enumerate(self._rows(), 1), self._header_row, None):
            source = f"{self._path}, row {number}"
            if any(row[len(names) :]):
                raise SoakdError(
                    f"{source}: has more cells than the header. "
                    f"Put quotes around a cell that holds {self.delimiter!r}."
                )
            record = {
                name: cell or None for name, cell in zip(names, row + [""] * len(names), strict=False) if name
            }
            if any(record.values()):
                yield source, record


def read_cells(task: Json, *, has_decimal_commas: bool) -> str | None:
    """A cell is text, which may spell a list or a number. Returns a doubt, if it has two readings."""
    is_literal = str(task.get("grade", "")).lower() in ("regex", "contains", "not_contains")
    for key in (*_LISTS, "prompt"):
        if (
            isinstance(cell := task.get(key), str)
            and cell[:1] in "[{"
            and not (key == "expect" and is_literal)
        ):
            with suppress(ValueError):
                value = from_json(cell, allow_inf_nan=False)
                is_chat = (
                    isinstance(value, list) and value and isinstance(value[0], dict) and "role" in value[0]
                )
                task[key] = value if key != "prompt" or is_chat else cell
    if isinstance(options := task.get("choices"), str):
        task["choices"] = _options_in(options)
    if not has_decimal_commas or is_literal or "choices" in task:
        return None
    if "tolerance" in task:
        task["tolerance"] = task["tolerance"].replace(",", ".")
    if isinstance(cell := task.get("expect"), str) and re.fullmatch(r"-?\d+,\d+( ?[^\d\s,]{1,5})?", cell):
        task["expect"] = decimal = cell.replace(",", ".", 1)
        if re.match(r"-?[1-9]\d{0,2},\d{3}(?!\d)", cell):
            task["expect"] = [decimal, whole := cell.replace(",", "", 1)]
            return f"{cell} could be {decimal} or {whole}, so either passes."
    return None


def _options_in(cell: str) -> list[str] | str:
    """As Python prints a list of them, or with a separator between."""
    if cell.startswith("[") and (quoted := re.findall(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""", cell)):
        return ["".join(each).replace("\\'", "'") for each in quoted]
    mark = next((mark for mark in "\n|;," if mark in cell), None)
    return [option.strip() for option in cell.split(mark)] if mark else cell
