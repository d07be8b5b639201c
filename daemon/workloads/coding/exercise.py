from collections.abc import Sequence
from dataclasses import dataclass, field

SOLUTION = "solution.py"
REJECTED = {"raises": "ValueError"}


@dataclass(frozen=True)
class Case:
    call: str  # a Python expression
    expected: object  # as JSON would give it back


@dataclass(frozen=True)
class Constraint:
    wording: str = ""
    banned_names: frozenset[str] = frozenset()
    no_imports: bool = False  # other than of the exercise's own package
    frozen_files: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Exercise:
    task: str
    imports: str  # what the cases need
    cases: Sequence[Case]
    reference: dict[str, str]  # the files that a right answer changes; never shown
    given: dict[str, str] = field(default_factory=dict)
    constraint: Constraint = field(default_factory=Constraint)
