"""Words for the owner's own calls."""

from soakd.analysis.observations import traffic as observed
from soakd.common.formatting import count, date, moment, multiple, percent, since, whole
from soakd.exporters.wording.registry import word

_REMEDIES = {
    "shorten": "Compact or prune what your agent sends to {}, or raise its context window",
    "widen": "Raise the context window of {}, or have your agent send less",
    "fix_requests": "Read your agent's log for the requests to {} that the server refuses",
    "check_server": "Check that the server of {} is running, and read its log",
    "check_cache": "Check the prompt cache settings of the server of {}, and which other clients use it",
    "add_canary": "Restart the server of {}, and schedule a canary on it to find the cause next time",
    "check_use": "Look at what changed then in how your agent calls {}: its options, tools or images",
}


def _model(name: str | None) -> str:
    return name or "the model"


@word.register
def _compared_alike(seen: observed.ComparedAlike) -> str:
    if seen.by in ("context", "tokens"):
        return f"Your agent's calls are compared at equal {seen.by}"
    estimated = ", estimated from what each prompt repeats" if seen.by == "estimated_uncached_tokens" else ""
    return f"Your agent's calls are compared at equal uncached tokens{estimated}"


@word.register
def _control_says(seen: observed.ControlSays) -> str:
    if not seen.tier:
        return "No canary on this model has a verdict, so no cause can be named"
    return f"The canary on {seen.tier} {'has slowed too' if seen.has_slowed else 'is unchanged'}"


@word.register
def _calls_failing(seen: observed.CallsFailing) -> str:
    calls = count(seen.calls, "call")
    return f"the last {calls} to {_model(seen.model)} have failed ({seen.error}), since {moment(seen.since)}"


@word.register
def _prompts_cut(seen: observed.TrafficCut) -> str:
    window = f", to fit its window of {seen.window:,} tokens" if seen.window and seen.cut else ""
    cut = f"{seen.cut:,}" if seen.cut else "none"
    prompts = f"{count(seen.calls, 'prompt')} to {_model(seen.model)}"
    return f"the server silently cut {cut} of the last {prompts}{window}"


@word.register
def _prompt_size(seen: observed.PromptSize) -> str:
    drift, prompts = seen.drift, f"your prompts to {_model(seen.model)}"
    if drift.current is None or drift.baseline is None or drift.state == "too_early":
        return f"too early to judge the size of {prompts} ({count(drift.samples, 'sample')})"
    if not seen.has_moved:
        return f"{prompts} have about {whole(drift.current)} tokens"
    ratio = drift.current / drift.baseline
    moved = (
        f"grown {multiple(ratio)}"
        if ratio >= 2
        else f"{'grown' if ratio > 1 else 'shrunk'} {percent(abs(ratio - 1))}"
    )
    sizes = f"from {whole(drift.baseline)} to {whole(drift.current)} tokens"
    server = "; the server is as fast as ever" if seen.is_server_steady and ratio > 1 else ""
    return f"{prompts} have {moved}{since(drift.since)}, {sizes}{server}"


@word.register
def _window_ahead(seen: observed.WindowAhead) -> str:
    return (
        f"The larger ones have {whole(seen.large_prompt)} tokens, "
        f"and at this rate fill the window of {seen.window:,} by {date(seen.reached_at)}"
    )


@word.register
def _traffic_remedy(seen: observed.TrafficRemedy) -> str:
    return _REMEDIES[seen.action].format(_model(seen.model))
