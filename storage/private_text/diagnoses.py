"""What another program's error says, less whatever it quotes.

A server may quote a prompt with or without quotation marks. So an error is read only as far as it keeps to
the words that errors are made of. Past that point, only known phrases are kept.
"""

import builtins
import re
from importlib.resources import files

LEFT_OUT = "…"
_LONGEST_READ, _LONGEST_OPENING, _MOST_PHRASES = 4000, 240, 4

_WORDS = frozenset((files(__package__) / "error_words.txt").read_text("utf-8").split())
_EXCEPTIONS = "|".join(name for name in dir(builtins) if name.endswith("Error"))
# A number by itself may be anything, such as a PIN.
_MEASURE = (
    r"\d{1,7}(?:\.\d{1,3})? ?(?:[KMGT]i?B|tokens|bytes|seconds|ms|s)\b"
    r"|(?:status|code|signal|errno|http|line)[: ]+-?\d{1,3}\b"
)
_PIECE = re.compile(rf"(?P<measure>{_MEASURE})|(?P<word>[^\W_]+(?:'t)?)|[ .,:;()\[\]_/>-]", re.IGNORECASE)
_PHRASES = (
    rf"(?-i:{_EXCEPTIONS})|No module named '[a-z][\w.]{{0,30}}'|no such file or directory|no space left",
    r"out.of.memory|(?:failed|unable) to (?:allocate|load (?:the )?model)|cudaMalloc failed",
    r"(?:CUDA|ROCm|HIP|Vulkan|Metal) error|device.?lost|illegal (?:memory access|instruction)",
    r"GGML_ASSERT|segmentation fault|core dumped|signal: (?:killed|aborted)|exit status \d{1,3}",
    r"connection (?:refused|reset)|broken pipe|unexpected EOF|timed out|deadline exceeded",
    r"permission denied|access denied|authentication required|not found|does not exist",
    r"bad gateway|service unavailable|overloaded|rate.limit|insufficient.quota|credit.balance|spend.limit",
    r"exceeds the (?:available |maximum )?context (?:size|length)|prompt is too long",
    r"does not support (?:tools|thinking|chat|generate|embeddings)|(?:is )?not supported",
    r"v1/responses|response.format|text\.format|structured output|(?:json.)?schema",
    r"max_completion_tokens|max_tokens|reasoning_effort|tool_choice|temperature|logprobs",
)
_PHRASE = re.compile(rf"(?<![^\W_])(?:{'|'.join(_PHRASES)})(?![^\W_])", re.IGNORECASE)


def reduced(error: str) -> str:
    text = " ".join(error[:_LONGEST_READ].split())
    end = _end_of_opening(text)
    if end == len(text):
        return text
    # Before a cut, the last words may be the first of a quotation: a clause is kept whole or not at all.
    clause = max(text.rfind(mark, 0, end) for mark in (": ", ". ", "; "))
    if clause > 0 and text[end] not in "'\"`“{":
        end = clause
    opening = text[:end].rstrip(" .,:;([_/>-")
    later = (found[0] for found in _PHRASE.finditer(text) if found.end() > len(opening))
    phrases = list(dict.fromkeys(later))[:_MOST_PHRASES]
    return f"{opening} {LEFT_OUT}{''.join(f' {phrase} {LEFT_OUT}' for phrase in phrases)}".lstrip()


def _end_of_opening(text: str) -> int:
    end = 0
    while end < _LONGEST_OPENING and (piece := _PIECE.match(text, end)):
        if (word := piece["word"]) and word.lower() not in _WORDS and not re.fullmatch(_EXCEPTIONS, word):
            break
        end = piece.end()
    return end
