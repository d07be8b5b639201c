"""The default grader, which reads a reply according to the kind of answer that is expected."""

from collections.abc import Sequence

from soakd.daemon.workloads.grading.choices import as_letter, choices_in, chosen
from soakd.daemon.workloads.grading.numbers import as_quantity, gives
from soakd.daemon.workloads.grading.phrases import gives_phrase
from soakd.daemon.workloads.grading.symbols import gives_symbols, is_symbols
from soakd.daemon.workloads.grading.text import folded
from soakd.daemon.workloads.grading.yes_no import VERDICTS, verdict_of


def gives_answer(reply: str, answer: str, question: str = "", choices: Sequence[str] = ()) -> bool:
    if letter := as_letter(answer):
        return chosen(reply, choices or choices_in(question), question) == letter
    if (verdict := VERDICTS.get(folded(answer).rstrip(".!"))) is not None:
        return verdict_of(reply, question) == verdict
    if quantity := as_quantity(answer):
        return gives(reply, quantity, question)
    if is_symbols(answer):
        return gives_symbols(reply, answer)
    return gives_phrase(reply, answer, question)
