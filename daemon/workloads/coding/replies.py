"""Finds the files in a reply."""

import re
import textwrap

from soakd.daemon.workloads.coding.exercise import SOLUTION, Exercise

_FENCE = re.compile(r"(?<!`)`{3,}+([^`\n]*+)\n")
_FILE_NAME = re.compile(r"\b(\w{1,40}\.py)\b")
_LABEL = re.compile(r"(?:# ?)?(?:[\w.]{1,40}/)?(\w{1,40}\.py):?")


def files_in(text: str, exercise: Exercise) -> dict[str, str]:
    blocks = _blocks(text.replace("\r\n", "\n") + "\n")
    if not exercise.given:
        name = exercise.imports.rpartition(" ")[2]
        codes = [code for _, code in blocks] or [textwrap.dedent(text)]
        # The last definition is the model's final word; a block that only shows its use is no part of it.
        defining = [code for code in codes if re.search(rf"^(def {name}\b|{name} *=)", code, re.M)]
        candidates = defining or [code for code in codes if "def " in code]
        return {SOLUTION: candidates[-1]} if candidates else {}
    package = next(iter(exercise.given)).partition("/")[0]
    files = {}
    for heading, code in blocks:
        first, _, rest = code.partition("\n")
        if label := _LABEL.fullmatch(first.strip()):
            files[f"{package}/{label[1]}"] = rest
        elif named := _FILE_NAME.findall(heading) or _FILE_NAME.findall(
            first if first.startswith("#") else ""
        ):
            files[f"{package}/{named[-1]}"] = code
    return files


def _blocks(text: str) -> list[tuple[str, str]]:
    """Each fenced block, with the line before it. The last may lack its closing fence."""
    pieces = _FENCE.split(text)  # prose, opening fence's label, code, closing fence's label, prose, ...
    return [
        (f"{pieces[n - 2].strip().rpartition(chr(10))[2]} {pieces[n - 1]}", textwrap.dedent(pieces[n]))
        for n in range(2, len(pieces), 4)
    ]
