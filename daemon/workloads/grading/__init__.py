"""Graders: programs that read an answer. `text.plain` normalizes a reply once, and the rest match on that."""

from soakd.daemon.workloads.grading.answers import gives_answer
from soakd.daemon.workloads.grading.codes import codes_in, grade_code, grade_sum
from soakd.daemon.workloads.grading.grades import missed, passed
from soakd.daemon.workloads.grading.json_values import grade_json, json_difference, json_in, json_values
from soakd.daemon.workloads.grading.numbers import as_number, as_quantity, concludes
from soakd.daemon.workloads.grading.phrases import contains, mentions
from soakd.daemon.workloads.grading.stance import declines, final_answer
from soakd.daemon.workloads.grading.text import answer_part, normalize, plain

VERSION = 3  # the `grader_version` of the workloads that use these: raise it when a grade can change

__all__ = [
    "VERSION",
    "answer_part",
    "as_number",
    "as_quantity",
    "codes_in",
    "concludes",
    "contains",
    "declines",
    "final_answer",
    "gives_answer",
    "grade_code",
    "grade_json",
    "grade_sum",
    "json_difference",
    "json_in",
    "json_values",
    "mentions",
    "missed",
    "normalize",
    "passed",
    "plain",
]
