"""Words for the user's own agent."""

from soakd.analysis.observations import agent as observed
from soakd.common.formatting import count, moment, since
from soakd.exporters.wording.registry import word


@word.register
def _agent_crashes(seen: observed.AgentCrashes) -> str:
    runs = f"all {seen.runs:,}" if seen.crashes == seen.runs else f"{seen.crashes:,} of {seen.runs:,}"
    if seen.end is None:
        return f"the agent of {seen.series} is crashing: it failed to finish {runs} runs{since(seen.start)}"
    return (
        f"the agent of {seen.series} crashed in {runs} runs from {moment(seen.start)} to {moment(seen.end)}"
    )


@word.register
def _server_down_too(seen: observed.ServerDownToo) -> str:
    return f"This leaves out {count(seen.crashes, 'run')} that failed during the server's outage"


@word.register
def _pass_rate_withheld(seen: observed.PassRateWithheld) -> str:
    return f"the pass rate on {seen.series} cannot be judged while its agent is crashing"


@word.register
def _crashes_not_graded(seen: observed.CrashesNotGraded) -> str:
    return "A run that crashed leaves nothing to check"
