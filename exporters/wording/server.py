"""Words for reloads, truncated prompts and a model that has left the GPU."""

from soakd.analysis.observations import server as observed
from soakd.common.formatting import (
    count,
    figure,
    format_duration,
    listing,
    moment,
    percent,
    seconds,
    since,
)
from soakd.exporters.wording.apis import for_api
from soakd.exporters.wording.registry import word


@word.register
def _reloads(seen: observed.Reloads) -> str:
    if not seen.loads:
        return f"the model was not reloaded in the last {format_duration(seen.span_s)}"
    return (
        f"{'reload thrash: ' if seen.is_thrashing else ''}the model was reloaded for {seen.loads:,} "
        f"of the last {seen.calls:,} calls, {figure(seen.per_hour)} times an hour"
    )


@word.register
def _reload_causes(seen: observed.ReloadCauses) -> str:
    causes = {
        "idle expiry": seen.expired,
        "soakd's own switch of tier": seen.switched,
        "a pause, with a keep-alive that the server does not report": seen.unsure,
        "a change of context window": seen.resized,
        "something else, before the model was due to expire": seen.other,
    }
    return listing([f"{number:,} followed {what}" for what, number in causes.items() if number])


@word.register
def _load_time(seen: observed.LoadTime) -> str:
    return f"A load takes {seconds(seen.seconds)}, which is kept out of the first-token verdicts"


@word.register
def _prompts_cut(seen: observed.PromptsCut) -> str:
    return f"{count(seen.count, 'prompt')} did not fit the context{since(seen.since)}"


@word.register
def _last_prompt_cut(seen: observed.LastPromptCut) -> str:
    return (
        f"The last was truncated: soakd sent about {seen.sent_tokens:,.0f} tokens, "
        f"and the server read {seen.read_tokens:,.0f}"
    )


@word.register
def _cut_tasks_excluded(seen: observed.CutTasksExcluded) -> str:
    return "These tasks count as errors, and not toward pass rates or recall"


@word.register
def _context_too_small(seen: observed.ContextTooSmall) -> str:
    return for_api(seen.api).context_advice


@word.register
def _no_cuts_since(seen: observed.NoCutsSince) -> str:
    return f"There has been none since {moment(seen.ts)}"


@word.register
def _gpu_share(seen: observed.GpuShare) -> str:
    best, now = percent(seen.best), percent(seen.now)
    if seen.fell_at is None:
        return f"{now} of the model is on the GPU"
    return f"the model's GPU share fell from {best} to {now} on {moment(seen.fell_at)}"
