"""The table of results, and whether they meet the target."""

from soakd.common.formatting import format_duration
from soakd.common.units import MINUTE

IN_TIME_S = 30 * MINUTE
_HEAD = ("Change", "Server", "Pace", "Told", "After", "Cause", "Incident", "Investigations")


def _told(result):
    """The first incident after the change."""
    later = (each for each in result["incidents"] if each["opened_ts"] >= result["applied_ts"])
    return min(later, key=lambda each: each["opened_ts"], default=None)


def _delay_s(result):
    return told["opened_ts"] - result["applied_ts"] if (told := _told(result)) else None


def _has_wrong_cause(drill, result):
    return bool(drill.causes and (told := _told(result)) and told["cause"] not in (None, *drill.causes))


def _row(drill, result):
    server = "Ollama" if drill.server.api == "ollama" else "llama-server"
    if not result:
        return drill.change, server, "", "not run", "", "", "", ""
    pace = "default" if result["faster"] == 1 else f"{result['faster']:g}× faster"
    pace += ", shared core" if result["shared_core"] else ""
    investigations = str(sum(each["started_ts"] >= result["applied_ts"] for each in result["investigations"]))
    if not (told := _told(result)):
        outcome, after = "**missed**" if drill.causes else "no, rightly", format_duration(result["watched_s"])
        return drill.change, server, pace, outcome, f"watched for {after}", "", "", investigations
    if not drill.causes or not told["cause"]:
        cause = told["cause"] or "none named"
    else:
        cause = f"{told['cause']} ({'**wrong**' if _has_wrong_cause(drill, result) else 'right'})"
    outcome, after = "yes" if drill.causes else "**false alarm**", format_duration(_delay_s(result))
    said = f"{told['title']}. {told['advice']}"
    return drill.change, server, pace, outcome, after, cause, said, investigations


def table(results):
    rows = [_HEAD, ["---"] * len(_HEAD), *(_row(drill, result) for drill, result in results.items())]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)


def shortfalls(results):
    """All that keeps the results from meeting the target."""
    found = [f"{drill.name} was not run" for drill, result in results.items() if not result]
    done = {drill: result for drill, result in results.items() if result}
    for drill, result in done.items():
        delay_s = _delay_s(result)
        if drill.causes and not drill.is_slow and (delay_s is None or delay_s > IN_TIME_S):
            found.append(f"{drill.name} was not told within {format_duration(IN_TIME_S)}")
        if not drill.causes and delay_s is not None:
            found.append(f"{drill.name} is harmless, and opened an incident")
        elif not drill.causes and result["watched_s"] < IN_TIME_S:
            found.append(f"{drill.name} was watched for only {format_duration(result['watched_s'])}")
        if any(each["opened_ts"] < result["applied_ts"] for each in result["incidents"]):
            found.append(f"{drill.name} had an incident before its change")
    if len(wrong := [drill.name for drill, result in done.items() if _has_wrong_cause(drill, result)]) > 1:
        found.append(f"the cause was wrong for {', '.join(wrong)}")
    if sum(result["faster"] == 1 for result in done.values()) < 3:
        found.append("fewer than three ran at the default pace")
    return found
