"""Levels 1 to 3: one function. Expected values come from code that is independent of the reference."""

import itertools
import random
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from soakd.daemon.workloads import words
from soakd.daemon.workloads.coding.exercise import REJECTED, SOLUTION, Case, Constraint, Exercise

Family = Callable[[random.Random], Exercise]
_CASES = 12
_NO_IMPORTS = Constraint("Import nothing.", no_imports=True)


def _function(
    signature: str,
    does: str,
    body: str,
    oracle: Callable[..., object],
    inputs: Iterable[Sequence[Any]],
    constraint: Constraint | None = None,
) -> Exercise:
    name = signature.partition("(")[0]
    cases = [Case(f"{name}({', '.join(map(repr, values))})", oracle(*values)) for values in inputs]
    reference = f"def {signature}:\n" + "".join(f"    {line}\n" for line in body.splitlines())
    task = f"Write a Python function `{signature}` that {does}."
    imports = f"from solution import {name}"
    return Exercise(task, imports, cases, {SOLUTION: reference}, constraint=constraint or Constraint())


def _numbers(chance: random.Random, *edges: int) -> list[tuple[int]]:
    return [(n,) for n in [*chance.sample(range(-40, 99), _CASES), 0, *edges]]


def _lists(chance: random.Random, *edges: list[int]) -> list[tuple[list[int]]]:
    lists = [[chance.randint(-9, 30) for _ in range(chance.randint(3, 9))] for _ in range(_CASES)]
    return [(numbers,) for numbers in [*lists, *edges]]


def _sentences(chance: random.Random) -> list[tuple[str]]:
    pool = words.THINGS + words.COLOURS
    return [(" ".join(chance.choices(pool, k=chance.randint(2, 7))),) for _ in range(_CASES)]


def _add(chance: random.Random) -> Exercise:
    k = chance.randint(2, 60)
    return _function(
        "add_some(x)", f"returns x plus {k}", f"return x + {k}", lambda x: k + x, _numbers(chance)
    )


def _scale(chance: random.Random) -> Exercise:
    k = chance.randint(3, 30)
    does = f"returns x multiplied by {k}"
    return _function("scale(x)", does, f"return x * {k}", lambda x: k * x, _numbers(chance))


def _above(chance: random.Random) -> Exercise:
    k = chance.randint(5, 60)
    does = f"returns True if x is greater than {k}, and False otherwise"
    return _function("is_big(x)", does, f"return x > {k}", lambda x: k < x, _numbers(chance, k, k + 1))


def _prefix(chance: random.Random) -> Exercise:
    k = chance.randint(2, 6)
    does = f"returns the first {k} characters of the string text"
    return _function(
        "start_of(text)", does, f"return text[:{k}]", lambda text: f"{text:.{k}}", _sentences(chance)
    )


def _sum_above(chance: random.Random) -> Exercise:
    k = chance.randint(3, 15)
    return _function(
        "sum_above(numbers)",
        f"returns the sum of the numbers in the list that are greater than {k}",
        f"return sum(n for n in numbers if n > {k})",
        lambda numbers: sum(filter(k.__lt__, numbers)),
        _lists(chance, [], [k, k + 1]),
    )


def _long_words(chance: random.Random) -> Exercise:
    k = chance.randint(4, 6)
    return _function(
        "count_long(text)",
        f"returns how many words in the string text have at least {k} letters",
        f"return sum(len(word) >= {k} for word in text.split())",
        lambda text: len(re.findall(rf"\w{{{k},}}", text)),
        [*_sentences(chance), ("",), (f"{'a' * k} {'b' * (k - 1)}",)],
    )


def _clamp(chance: random.Random) -> Exercise:
    k = chance.randint(8, 20)
    return _function(
        "cap_all(numbers)",
        f"returns a copy of the list in which every number above {k} is replaced by {k}",
        f"return [min(n, {k}) for n in numbers]",
        lambda numbers: [k if n > k else n for n in numbers],
        _lists(chance, [], [k + 1, k]),
    )


def _running(chance: random.Random) -> Exercise:
    k = chance.randint(10, 99)
    return _function(
        "balances(changes)",
        f"starts from a balance of {k}, adds each number in the list in turn, and returns the list of the "
        "balances after each one",
        f"return [{k} + sum(changes[: n + 1]) for n in range(len(changes))]",
        lambda changes: list(itertools.accumulate(changes, initial=k))[1:],
        _lists(chance, []),
    )


def _runs(chance: random.Random) -> Exercise:
    k, mark = chance.randint(3, 4), chance.choice("*#x")
    texts = ["".join(c * chance.randint(1, 6) for c in chance.choices("abc", k=4)) for _ in range(_CASES)]
    return _function(
        "squeeze(text)",
        f"replaces each run of {k} or more equal characters by the character, `{mark}` and the run's length "
        f"(so `{'z' * 7}` becomes `z{mark}7`), keeps shorter runs as they are, and returns the result",
        "out = ''\nwhile text:\n    n = len(text) - len(text.lstrip(text[0]))\n"
        f"    out += text[0] + '{mark}' + str(n) if n >= {k} else text[:n]\n    text = text[n:]\nreturn out",
        lambda text: re.sub(rf"(.)\1{{{k - 1},}}", lambda run: f"{run[1]}{mark}{len(run[0])}", text),
        [(text,) for text in [*texts, "", "a" * 12, "a" * k + "b" * (k - 1)]],
        _NO_IMPORTS,
    )


def _spans(chance: random.Random) -> Exercise:
    k = chance.randint(1, 4)

    def oracle(spans: list[list[int]]) -> list[list[int]]:
        starts = {a for a, _ in spans if not any(c < a <= d + k for c, d in spans)}
        ends = {b for _, b in spans if not any(c - k <= b < d for c, d in spans)}
        return [list(span) for span in zip(sorted(starts), sorted(ends), strict=True)]

    drawn = [[[a, a + chance.randint(0, 9)] for a in chance.sample(range(60), 5)] for _ in range(_CASES)]
    edges = [[], [[1, 30], [4, 5]], [[5 + k, 20], [0, 5]], [[0, 5], [6 + k, 20]]]
    return _function(
        "join_spans(spans)",
        "takes a list of [start, end] pairs in any order, joins those that overlap or where one starts at "
        f"most {k} after another ends, and returns the joined [start, end] pairs in rising order",
        "left, out = list(spans), []\nwhile left:\n    a, b = min(left)\n    left.remove([a, b])\n"
        f"    if out and a - out[-1][1] <= {k}:\n        out[-1][1] = max(out[-1][1], b)\n"
        "    else:\n        out.append([a, b])\nreturn out",
        oracle,
        [(spans,) for spans in [*drawn, *edges]],
        Constraint(
            "Import nothing, and use neither `sorted` nor `sort`.", frozenset({"sorted", "sort"}), True
        ),
    )


def _lengths(chance: random.Random) -> Exercise:
    big, middle, small = units = chance.sample("bdgkpqrw", 3)
    sizes = {big: chance.randint(50, 99), middle: chance.randint(5, 20), small: 1}

    def oracle(text: str) -> object:
        found = re.fullmatch("".join(rf"(?:(\d+){unit})?" for unit in units), text)
        return (
            sum(int(n) * sizes[u] for n, u in zip(found.groups("0"), units, strict=True))
            if found and text
            else REJECTED
        )

    texts = [
        "".join(f"{chance.randint(0, 40)}{u}" for u in chance.sample(units, chance.randint(1, 3)))
        for _ in range(_CASES)
    ]
    edges = [
        f"2{big}10{middle}3{small}",
        "",
        "12",
        big,
        f"1{big}2",
        f"1{middle}2{middle}",
        "3z",
        f"1{small}1{big}",
    ]
    return _function(
        "to_steps(text)",
        f"turns a length such as `2{big}3{small}` into a number of steps, where {big} is {sizes[big]} steps, "
        f"{middle} is {sizes[middle]} and {small} is 1. The text is one or more parts, each of digits and "
        "then a unit, with the units from largest to smallest and none twice. For any other text it raises "
        "ValueError",
        f"total, rest = 0, text\nfor unit, size in {sizes}.items():\n"
        "    digits, found, after = rest.partition(unit)\n    if found and digits.isdigit():\n"
        "        total, rest = total + int(digits) * size, after\n"
        "if rest or not text:\n    raise ValueError(text)\nreturn total",
        oracle,
        [(text,) for text in [*texts, *edges]],
        _NO_IMPORTS,
    )


ONE_LINE: Sequence[Family] = (_add, _scale, _above, _prefix)
ONE_LOOP: Sequence[Family] = (_sum_above, _long_words, _clamp, _running)
CONSTRAINED: Sequence[Family] = (_runs, _spans, _lengths)
