"""Level 4: a new feature that runs through three files of a small package."""

import random
from decimal import ROUND_HALF_UP, Decimal

from soakd.daemon.workloads import words
from soakd.daemon.workloads.coding.exercise import REJECTED, Case, Constraint, Exercise

_MONEY = '''\
def share(cents, percent):
    """That percentage of an amount, to the nearest cent; halves go up."""
    return (cents * percent + 50) // 100


def show(cents):
    return f"{cents // 100}.{cents % 100:02}"
'''
_PARSE = """\
def parse_line(text):
    name, count, cents = text.split("{separator}")
    return {{"name": name, "count": int(count), "cents": int(cents)}}
"""
_NEW_PARSE = """\
def parse_line(text):
    name, count, cents, *rest = text.split("{separator}")
    percent = int(rest[0]) if rest else 0
    if len(rest) > 1 or not 0 <= percent <= {most}:
        raise ValueError(text)
    return {{"name": name, "count": int(count), "cents": int(cents), "{key}": percent}}
"""
_PRICING = """\
from {package}.money import share


def line_total(line):
    {line_total}


def order_total(lines):
    net = sum({net} for line in lines)
    return net + share(net, {tax})
"""
_RECEIPT = """\
from {package}.money import show
from {package}.parse import parse_line
from {package}.pricing import line_total, order_total


def receipt(texts):
    lines = [parse_line(text) for text in texts]
    rows = [f"{{line['name']}} {{show(line_total(line))}}"{note} for line in lines]
    return rows + [f"total {{show(order_total(lines))}}"]
"""
_TASK = """\
Add a {key} to the package `{package}`.
- A line of text may have a fourth field: a whole percentage from 0 to {most}. `parse_line` returns \
it under the key "{key}", which is 0 when the field is absent. It raises ValueError for any other \
percentage, and for a fifth field.
- `line_total` takes that percentage off the whole line, but only if its count is at least {least}. The \
amount taken off is rounded to the nearest cent, and halves go up.
- `order_total` charges tax on what is left.
- In a receipt, a line to which a {key} above 0 applies ends with a space and, for 15%, `(-15%)`."""


def exercise(chance: random.Random) -> Exercise:
    package, key = chance.choice(["shop", "kiosk", "market"]), chance.choice(["discount", "rebate"])
    separator, tax = chance.choice(";|,"), chance.randint(5, 24)
    least, most = chance.randint(2, 5), chance.randint(50, 80)
    facts = {"package": package, "key": key, "separator": separator, "tax": tax, "least": least, "most": most}
    gross = 'line["count"] * line["cents"]'
    applies = f'line["{key}"] if line["count"] >= {least} else 0'
    given = {
        "money": _MONEY,
        "parse": _PARSE.format(**facts),
        "pricing": _PRICING.format(**facts, line_total=f"return {gross}", net=gross),
        "receipt": _RECEIPT.format(**facts, note=""),
    }
    reference = {
        "parse": _NEW_PARSE.format(**facts),
        "pricing": _PRICING.format(
            **facts, line_total=f"return {gross} - share({gross}, {applies})", net="line_total(line)"
        ),
        "receipt": _RECEIPT.format(
            **facts, note=f""" + (f" (-{{line['{key}']}}%)" if ({applies}) else "")"""
        ),
    }

    def text(*fields: object) -> str:
        return separator.join(map(str, fields))

    def receipt(lines: list[tuple[str, int, int, int]]) -> Case:
        rows, net = [], Decimal(0)
        for name, count, cents, stated in lines:
            percent, amount = stated * (count >= least), Decimal(count * cents) / 100
            net += (amount := amount - _percent(amount, percent))
            rows.append(f"{name} {amount:.2f}" + f" (-{percent}%)" * bool(percent))
        texts = [text(*line[: 4 if line[3] else 3]) for line in lines]
        return Case(f"receipt({texts})", [*rows, f"total {net + _percent(net, tax):.2f}"])

    def line() -> tuple[str, int, int, int]:
        percent = chance.choice([0, chance.randint(1, most)])
        return chance.choice(words.THINGS), chance.randint(1, 8), chance.randint(50, 2000), percent

    parsed = {"name": "lamp", "count": 1, "cents": 250}
    cases = [
        Case(f"parse_line({text('lamp', 1, 250)!r})", parsed | {key: 0}),
        Case(f"parse_line({text('lamp', 1, 250, most)!r})", parsed | {key: most}),
        *(
            Case(f"parse_line({text('lamp', 1, 250, *bad)!r})", REJECTED)
            for bad in ([most + 1], [-1], [5, 5])
        ),
        Case(f"line_total(parse_line({text('lamp', 5, 101, 10)!r}))", 454),
        receipt([("lamp", least, 300, 10), ("clock", least - 1, 300, 10)]),
        *(receipt([line() for _ in range(3)]) for _ in range(8)),
    ]
    wanted = {"parse": "parse_line", "pricing": "line_total", "receipt": "receipt"}
    return Exercise(
        _TASK.format(**facts),
        "\n".join(f"from {package}.{module} import {name}" for module, name in wanted.items()),
        cases,
        {f"{package}/{module}.py": source for module, source in reference.items()},
        {f"{package}/{module}.py": source for module, source in given.items()},
        Constraint(
            f"Leave {package}/money.py as it is, import only from the package, "
            "and use neither `round` nor `float`.",
            frozenset({"round", "float"}),
            no_imports=True,
            frozen_files=frozenset({f"{package}/money.py"}),
        ),
    )


def _percent(amount: Decimal, percent: int) -> Decimal:
    return (amount * percent / 100).quantize(Decimal("0.01"), ROUND_HALF_UP)
