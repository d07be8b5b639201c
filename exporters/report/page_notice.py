"""The page is as old as the last analysis. What the daemon has seen since goes on top of it."""

import re
from html import escape

from soakd.health import gap_wording as gaps
from soakd.health.state import HealthNow
from soakd.health.tracker import FACT, active

_OUT_OF_DATE = (
    '<p class="muted">The rest of this page is as of the time above.</p>'
    "<style>.badge.stable, li:has(> .badge.stable) { display: none; }</style>"
)


def with_present_health(page: bytes, health: HealthNow) -> bytes:
    notices = [
        ("degrading", f"{each.title}. {each.advice} {each.explanation}")
        for each in health.open
        if active(each, FACT)
    ]
    notices += [
        ("unknown", gaps.explanation(each))
        for each in gaps.by_reason(health.gaps)
        if not gaps.is_pending(each[0])
    ]
    if not (
        notices := [
            (state, escape(text))
            for state, text in notices
            if escape(text.partition(". ")[0], quote=False).encode() not in page
        ]
    ):
        return page
    items = "".join(
        f'<li><span class="badge {state}">{state}</span><span>{text}</span></li>' for state, text in notices
    )
    headline = escape(health.headline)
    parts = {
        "title": f"<title>soakd: {headline}</title>",
        "h1": f'<h1>{headline}</h1><ul class="panel brief">{items}</ul>{_OUT_OF_DATE}',
    }
    return re.sub(rb"<(title|h1)>.*?</\1>", lambda found: parts[found[1].decode()].encode(), page, count=2)
