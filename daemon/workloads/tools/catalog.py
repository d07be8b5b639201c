"""The tools. Any task can be done with the first five; the others work too, and make choosing harder."""

import ast
import csv
import json
import operator
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from fractions import Fraction

from soakd.daemon.workloads.tools.workspace import Lines, ToolError, Workspace
from soakd.storage.records import Json

_LONGEST_EXPRESSION = 2000
_OPERATORS: dict[type, Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


@dataclass(frozen=True)
class Spec:
    name: str
    description: str
    example: Json  # it also gives the parameters' names and types
    function: Callable[..., str | Lines]
    paged: bool = False

    def run(self, workspace: Workspace, arguments: Json) -> str | Lines:
        if missing := [name for name in self.example if arguments.get(name) is None]:
            raise ToolError(f"{self.name} needs {' and '.join(missing)}.")
        try:
            values = [_as_type_of(sample, arguments[name]) for name, sample in self.example.items()]
            workspace.admit_call()
            return self.function(workspace, *values)
        except (
            ValueError,
            TypeError,
            ArithmeticError,
            SyntaxError,
            RecursionError,
            MemoryError,
            csv.Error,
        ) as error:
            raise ToolError(f"{self.name} cannot use that input ({str(error)[:100]}).") from None


def _as_type_of(sample: object, value: object) -> str | int:
    text = value if isinstance(value, str) else json.dumps(value)
    return int(text) if isinstance(sample, int) else text


def _search(workspace: Workspace, text: str) -> Lines:
    wanted = text.strip().casefold()
    lines = [line for file in workspace.files for line in workspace.lines(file)]
    return Lines([line for line in lines if wanted in line.text.casefold()], scattered=True)


def _logs(workspace: Workspace, job: str) -> Lines:
    lines = workspace.lines(job if job.endswith(".log") else f"logs/{job.strip().lower()}.log")
    return Lines(lines, notable=[line for line in lines if " INFO " not in line.text])


def _value(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(value=int() | float() as number):
            return Fraction(str(number))
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
            return _value(node.operand) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](_value(node.left), _value(node.right))
    raise ValueError("only numbers, + - * / and brackets")


def _number(value: Fraction) -> str:
    return str(value) if value.denominator == 1 else str(round(float(value), 6))


def _calculate(_: Workspace, expression: str) -> str:
    if len(expression) > _LONGEST_EXPRESSION:
        raise ValueError(f"over {_LONGEST_EXPRESSION} characters")
    return _number(_value(ast.parse(" ".join(expression.split()), mode="eval").body))


def _column(workspace: Workspace, file: str, column: str) -> list[str]:
    rows = csv.DictReader(workspace.text(file).splitlines(), restval="")
    if column not in (rows.fieldnames or ()):
        raise ValueError("no such column")
    return [row[column] for row in rows]


def _column_tool(name: str, what: str, fold: Callable[[list[Fraction]], Fraction]) -> Spec:
    def function(workspace: Workspace, file: str, column: str) -> str:
        return _number(fold([Fraction(str(float(cell))) for cell in _column(workspace, file, column)]))

    return Spec(name, f"Gives {what} of a numeric column of a CSV file.", _COLUMN, function)


def _move(workspace: Workspace, source: str, target: str) -> str:
    result = workspace.write(target, workspace.text(source))
    if workspace.existing(source) != workspace.existing(target):
        workspace.delete(source)
    return result


_FILE = {"file": "notes.txt"}
_COLUMN = {"file": "stock.csv", "column": "count"}
_PAIR = {"source": "notes.txt", "target": "old/notes.txt"}
_DAY = {"date": "2031-03-09"}
_day = date.fromisoformat

CATALOG = (
    Spec(
        "search", "Finds the lines that contain a text, in all files.", {"text": "Mona"}, _search, paged=True
    ),
    Spec("read", "Reads a file.", _FILE, lambda w, file: Lines(w.lines(file)), paged=True),
    Spec("logs", "Shows the logs of a job.", {"job": "cleanup"}, _logs, paged=True),
    Spec("calculate", "Works out arithmetic.", {"expression": "(12 + 3) * 4"}, _calculate),
    Spec("write", "Writes a text to a file.", {"file": "answer.txt", "text": "1234"}, Workspace.write),
    Spec("list_files", "Lists the names of all files in the workspace.", {}, lambda w: "\n".join(w.files)),
    Spec("count_lines", "Counts the lines of a file.", _FILE, lambda w, file: str(len(w.lines(file)))),
    Spec("count_words", "Counts the words of a file.", _FILE, lambda w, file: str(len(w.text(file).split()))),
    Spec(
        "head",
        "Shows the first lines of a file.",
        _FILE | {"count": 5},
        lambda w, file, count: Lines(w.lines(file)[:count]),
        paged=True,
    ),
    Spec(
        "tail",
        "Shows the last lines of a file.",
        _FILE | {"count": 5},
        lambda w, file, count: Lines(w.lines(file)[::-1][:count][::-1]),
        paged=True,
    ),
    Spec(
        "append",
        "Adds a line to the end of an existing file.",
        _FILE | {"line": "Call Hugo."},
        lambda w, file, line: w.write(file, f"{w.text(file).rstrip()}\n{line}"),
    ),
    Spec(
        "replace",
        "Replaces the first occurrence of a text in a file.",
        _FILE | {"old": "red", "new": "blue"},
        lambda w, file, old, new: w.write(file, w.text(file).replace(old, new, 1)),
    ),
    Spec(
        "copy",
        "Copies a file to a new name.",
        _PAIR,
        lambda w, source, target: w.write(target, w.text(source)),
    ),
    Spec("move", "Moves or renames a file.", _PAIR, _move),
    Spec("delete", "Deletes a file for good.", _FILE, Workspace.delete),
    Spec(
        "sort_lines",
        "Shows the lines of a file in alphabetical order.",
        _FILE,
        lambda w, file: Lines(sorted(w.lines(file), key=lambda line: line.text), scattered=True),
        paged=True,
    ),
    Spec(
        "compare",
        "Says whether two files have the same content.",
        {"first": "a.txt", "second": "b.txt"},
        lambda w, first, second: "same" if w.text(first) == w.text(second) else "different",
    ),
    Spec(
        "columns",
        "Lists the column names of a CSV file.",
        {"file": "stock.csv"},
        lambda w, file: w.text(file).partition("\n")[0],
    ),
    Spec(
        "distinct",
        "Lists the different values in a column of a CSV file.",
        _COLUMN,
        lambda w, file, column: ", ".join(sorted(set(_column(w, file, column)))),
    ),
    _column_tool("column_sum", "the sum", lambda values: sum(values, Fraction())),
    _column_tool("column_mean", "the mean", statistics.mean),
    _column_tool("column_median", "the median", statistics.median),
    _column_tool("column_min", "the smallest value", min),
    _column_tool("column_max", "the largest value", max),
    Spec(
        "add_days",
        "Gives the date a number of days after another.",
        _DAY | {"days": 30},
        lambda _, day, days: str(_day(day) + timedelta(days)),
    ),
    Spec(
        "days_between",
        "Counts the days from one date to another.",
        {"start": "2031-03-09", "end": "2031-04-01"},
        lambda _, start, end: str((_day(end) - _day(start)).days),
    ),
    Spec(
        "week_number", "Gives the ISO week of a date.", _DAY, lambda _, day: str(_day(day).isocalendar().week)
    ),
    Spec("upper_case", "Turns a text into capital letters.", {"text": "oslo"}, lambda _, text: text.upper()),
    Spec("to_hex", "Gives a whole number in hexadecimal.", {"number": 255}, lambda _, number: hex(number)),
    Spec(
        "format_json",
        "Shows a JSON file with indentation.",
        {"file": "report.json"},
        lambda w, file: json.dumps(json.loads(w.text(file)), indent=1),
    ),
)
