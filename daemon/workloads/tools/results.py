"""The boundary between a tool and the model: how much of a result crosses it."""

from collections.abc import Sequence

from soakd.daemon.workloads.tools.options import ToolsOptions
from soakd.daemon.workloads.tools.workspace import Line, Lines, ToolError

_NOTHING = "(no lines)"


def whole(result: str | Lines) -> str:
    return result if isinstance(result, str) else result.text()


def present(result: str | Lines, command: str, page: int | None, options: ToolsOptions) -> str:
    size = options.result_characters
    if options.results == "filtered" and isinstance(result, Lines):
        return _filtered(result, command, page, size)
    text = whole(result) or _NOTHING
    return text if options.results == "raw" or len(text) <= size else f"{text[:size]}\n[cut]"


def _filtered(result: Lines, command: str, page: int | None, size: int) -> str:
    if not result.lines:
        return f"[{command}] {_NOTHING}"
    pages = _pages(result, result.lines, size)
    if result.notable and page is None:
        shown = _pages(result, result.notable, size)[0]
        place = f"{shown[0].file}, lines {', '.join(str(line.number) for line in shown)}"
        rest = f"{len(result.lines) - len(shown)} other lines left out: see page 1 to {len(pages)}"
    else:
        if not 1 <= (page := 1 if page is None else page) <= len(pages):
            raise ToolError(f"the pages are 1 to {len(pages)}.")
        shown = pages[page - 1]
        span = f"{shown[0].file}, lines {shown[0].number}-{shown[-1].number}"
        place = "" if result.scattered else span
        rest = f"page {page} of {len(pages)}" if len(pages) > 1 else ""
    heading = "; ".join(filter(None, [command, place, rest]))
    return "\n".join([f"[{heading}]", *(result.show(line)[:size] for line in shown)])


def _pages(result: Lines, lines: Sequence[Line], size: int) -> list[list[Line]]:
    pages: list[list[Line]] = []
    room = 0
    for line in lines:
        length = len(result.show(line)) + 1
        if length > room:
            pages.append([])
            room = size
        pages[-1].append(line)
        room -= length
    return pages
