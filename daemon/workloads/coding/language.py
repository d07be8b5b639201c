"""Level 5: new operators, with rules drawn by chance, through the four files of an expression language.

The cases are made from random trees, so their expected values owe nothing to any parser.
"""

import operator
import random
from collections.abc import Callable
from dataclasses import dataclass

from soakd.daemon.workloads.coding.exercise import REJECTED, Case, Constraint, Exercise

Tree = int | tuple[str, "Tree"] | tuple[str, "Tree", "Tree"]

_TOKENS = """\
SYMBOLS = {symbols}


def tokenize(text):
    tokens = []
    while text := text.lstrip():
        digits = len(text) - len(text.lstrip("0123456789"))
        symbol = next((s for s in SYMBOLS if text.startswith(s)), None)
        if not digits and not symbol:
            raise ValueError(text)
        tokens.append(int(text[:digits]) if digits else symbol)
        text = text[digits or len(symbol) :]
    return tokens
"""
_PARSER = '''\
from calc.tokens import tokenize

LEVELS = {levels}


def parse(text):
    """A tree: a number, or (operator, left, right)."""
    tokens = tokenize(text) + [None]
    tree = binary(tokens, 0)
    if tokens != [None]:
        raise ValueError(text)
    return tree


def binary(tokens, level):
    if level == len(LEVELS):
        return atom(tokens)
    tree = binary(tokens, level + 1)
    while tokens[0] in LEVELS[level]:
{step}
    return tree


def atom(tokens):
    token = tokens.pop(0)
    if isinstance(token, int):
        return token
{prefix}    if token == "(":
        tree = binary(tokens, 0)
        if tokens.pop(0) == ")":
            return tree
    raise ValueError(token)
'''
_STEP = "        tree = (tokens.pop(0), tree, binary(tokens, level + 1))"
_NEW_STEP = """\
        symbol = tokens.pop(0)
        tree = (symbol, tree, binary(tokens, level + (symbol != {right!r})))
        if symbol == {lone!r} and tokens[0] == symbol:
            raise ValueError(symbol)"""
_VALUES = """\
from calc.parser import parse


def evaluate(text):
    return value(parse(text))


def value(tree):
    if isinstance(tree, int):
        return tree
{prefix}    symbol, a, b = tree[0], value(tree[1]), value(tree[2])
    return {{"+": a + b, "-": a - b, "*": a * b{more}}}[symbol]
"""
_PRINTER = """\
from calc.parser import parse


def tidy(text):
    return show(parse(text))


def show(tree):
    if isinstance(tree, int):
        return str(tree)
    return f"({show(tree[1])} {tree[0]} {show(tree[2])})"
"""
_NEW_PRINTER = """\
from calc.parser import LEVELS, parse


def tidy(text):
    return show(parse(text), 0)


def show(tree, least):
    if isinstance(tree, int):
        return str(tree)
    if len(tree) == 2:
        return "-" + show(tree[1], len(LEVELS))
    symbol, a, b = tree
    level = next(n for n, symbols in enumerate(LEVELS) if symbol in symbols)
    left = show(a, level + (symbol in ({right!r}, {lone!r})))
    text = f"{{left}} {{symbol}} {{show(b, level + (symbol != {right!r}))}}"
    return f"({{text}})" if level < least else text
"""
_TASK = """\
Extend the expression language in the package `calc`.
- `a {right} b` is {weight} times a, minus b. It groups to the right.
- `a {lone} b` is the distance between a and b, never negative. It does not group: \
`1 {lone} 2 {lone} 3` is an error.
- `a {left} b` is the remainder of a divided by (the absolute value of b, plus {offset}), with the sign of \
a. It groups to the left, as the old operators do.
- From the loosest to the tightest, the binary operators bind in this order: {order}.
- A prefix `-` negates. It binds tighter than any binary operator, and may repeat.
- Spaces are optional. Where two symbols could be read, the longer one is.
- `tidy` must now give the fewest brackets that parse back to the same tree, with one space on each side of \
a binary operator and no other spaces.
- `evaluate` and `tidy` raise ValueError for any text that is not an expression."""


@dataclass(frozen=True)
class _Language:
    levels: list[list[str]]
    meanings: dict[str, Callable[[int, int], int]]
    right: str
    lone: str

    def grow(self, chance: random.Random, depth: int) -> Tree:
        if not depth or chance.random() < 0.1:
            return chance.randint(0, 30)
        if chance.random() < 0.15:
            return "-", self.grow(chance, depth - 1)
        return chance.choice(list(self.meanings)), self.grow(chance, depth - 1), self.grow(chance, depth - 1)

    def value(self, tree: Tree) -> int:
        if isinstance(tree, int):
            return tree
        if len(tree) == 2:
            return -self.value(tree[1])
        return self.meanings[tree[0]](self.value(tree[1]), self.value(tree[2]))

    def text(self, tree: Tree, *, tidy: bool) -> str:
        if isinstance(tree, int):
            return str(tree)
        parts = [
            self.text(child, tidy=tidy).join("()" if not tidy or self._needs_brackets(tree, n) else ("", ""))
            for n, child in enumerate(tree[1:], 1)
        ]
        return f"-{parts[0]}" if len(parts) == 1 else f" {tree[0]} ".join(parts)

    def _needs_brackets(self, parent: tuple[str, Tree] | tuple[str, Tree, Tree], side: int) -> bool:
        child = parent[side]
        if not isinstance(child, tuple) or len(child) == 2:
            return False
        if len(parent) == 2:
            return True
        inner, outer = (next(n for n, s in enumerate(self.levels) if t[0] in s) for t in (child, parent))
        free_side = {self.right: 2, self.lone: None}.get(parent[0], 1)
        return inner < outer or (inner == outer and side != free_side)


def exercise(chance: random.Random) -> Exercise:
    right, lone, left = chance.sample(["**", "+>", "*>", "<>", "<", "@"], 3)
    weight, offset = chance.randint(2, 5), chance.randint(2, 9)
    levels = [["+", "-"], ["*"]]
    for symbol in (right, lone, left):
        levels.insert(chance.randint(0, len(levels)), [symbol])
    meanings: dict[str, Callable[[int, int], int]] = {
        "+": operator.add,
        "-": operator.sub,
        "*": operator.mul,
        right: lambda a, b: weight * a - b,
        lone: lambda a, b: max(a, b) - min(a, b),
        left: lambda a, b: a % (abs(b) + offset) if a >= 0 else a % -(abs(b) + offset),
    }
    language = _Language(levels, meanings, right, lone)
    chains: list[Tree] = [t for s in meanings for t in ((s, (s, ("-", 29), 4), 2), (s, 9, (s, 4, 2)))]
    cases = []
    for tree in [*chains, ("-", ("-", 3)), *(language.grow(chance, 3) for _ in range(24))]:
        tidy = language.text(tree, tidy=True)
        cases.append(Case(f"evaluate({tidy.replace(' ', '')!r})", language.value(tree)))
        cases.append(Case(f"tidy({language.text(tree, tidy=False)!r})", tidy))
    # Values alone would not show how `-29 * 4` was grouped.
    cases += [Case(f"tidy({text!r})", text) for text in (language.text(t, tidy=True) for t in chains)]
    errors = ["", "-", "(1", "1)", "1 2", f"1 {left}", f"{right} 1", f"1 {lone} 2 {lone} 3", "1 ? 2"]
    cases += [Case(f"{function}({text!r})", REJECTED) for text in errors for function in ("evaluate", "tidy")]
    old = ["+", "-", "*", "(", ")"]
    given = {
        "calc/tokens.py": _TOKENS.format(symbols=old),
        "calc/parser.py": _PARSER.format(levels=[["+", "-"], ["*"]], step=_STEP, prefix=""),
        "calc/values.py": _VALUES.format(prefix="", more=""),
        "calc/printer.py": _PRINTER,
    }
    reference = {
        "calc/tokens.py": _TOKENS.format(symbols=sorted([*old, right, lone, left], key=len, reverse=True)),
        "calc/parser.py": _PARSER.format(
            levels=levels,
            step=_NEW_STEP.format(right=right, lone=lone),
            prefix='    if token == "-":\n        return ("-", atom(tokens))\n',
        ),
        "calc/values.py": _VALUES.format(
            prefix="    if len(tree) == 2:\n        return -value(tree[1])\n",
            more=f", {right!r}: {weight} * a - b, {lone!r}: abs(a - b), "
            f"{left!r}: abs(a) % (abs(b) + {offset}) * (-1 if a < 0 else 1)",
        ),
        "calc/printer.py": _NEW_PRINTER.format(right=right, lone=lone),
    }
    order = ", then ".join(" and ".join(f"`{symbol}`" for symbol in level) for level in levels)
    return Exercise(
        _TASK.format(right=right, lone=lone, left=left, weight=weight, offset=offset, order=order),
        "from calc.values import evaluate\nfrom calc.printer import tidy",
        cases,
        reference,
        given,
        Constraint(
            "Import only from the package, and use neither `eval` nor `exec`.",
            frozenset({"eval", "exec"}),
            True,
        ),
    )
