"""The few shapes of query that the panels share. Each keeps `instance`, so that machines stay apart."""

from collections.abc import Callable

from soakd.exporters.metrics.catalog import VERDICT_STATES

INSTANCE = 'instance=~"$instance"'
TIER = 'tier=~"$tier"'
GRADED = 'outcome=~"pass|fail|abstain"'
DEGRADING = VERDICT_STATES.index("degrading")
UNKNOWN = VERDICT_STATES.index("unknown")
# Places between the states' own numbers, so that `max` finds what matters most.
PROVISIONALLY_DEGRADING, SHOWN_UNKNOWN = DEGRADING - 0.5, DEGRADING - 0.75
NOT_KNOWN = -1  # in a tile whose own values are never negative

Count = Callable[[str, str], str]  # `in_window` or `in_run`

LOOPBACK = "(?:127[.]0[.]0[.]1|localhost):[0-9]+"  # an instance that needs no naming

STALE_S = 600
_TOO_FEW = 4  # a share of so few questions would swing from 0 to 100%
_BACKFILL_GAP = "70m"  # a backfill writes its sparse series hourly


def metric(name: str, *matchers: str) -> str:
    return f"soakd_{name}{{{', '.join([INSTANCE, *matchers])}}}"


def by(labels: str, query: str, operator: str = "sum") -> str:
    return f"{operator} by ({', '.join(['instance', *labels.split()])}) ({query})"


def sampled(selector: str, summary: str = "avg") -> str:
    """A gauge, with every sample counted however far the view is zoomed out."""
    return f"({summary}_over_time({selector}[$__interval]) or {selector} + 0)"


def held(selector: str, span: str = _BACKFILL_GAP) -> str:
    """A gauge as scraped; where no daemon was scraped, its last known value."""
    known = f"last_over_time({selector}[{span}])"
    return f"({selector} or ({known} unless on (instance) {metric('build_info')}))"


def latest(selector: str) -> str:
    return held(selector, "$__range")


def while_sampled(query: str) -> str:
    """Without it, a line over a window would run on for that long after soakd had stopped."""
    beat = metric("last_sample_timestamp_seconds")
    return f"({query}) and on (instance) (last_over_time({beat}[$__interval]) or last_over_time({beat}[10m]))"


def in_window(labels: str, selector: str) -> str:
    return by(labels, f"increase({selector}[$window])")


def in_run(labels: str, selector: str) -> str:
    """A counter's own value, which covers the whole run: soakd's counters survive restarts."""
    return by(labels, latest(selector))


def in_window_if_ever(labels: str, selector: str) -> str:
    """Without the counters that are still at zero, which would only fill a legend."""
    return f"({in_window(labels, selector)} and {by(labels, f'last_over_time({selector}[$window])')} > 0)"


def ratio(part: str, whole: str, *, more_than: int = 0) -> str:
    return f"{part} / ({whole} > {more_than})"


def share_of(count: Count, labels: str, name: str, good: str, *matchers: str) -> str:
    part = metric(f"{name}_total", f'result="{good}"', *matchers)
    return ratio(count(labels, part), count(labels, metric(f"{name}_total", *matchers)), more_than=_TOO_FEW)


def mean(labels: str, name: str, *matchers: str, count: Count = in_window) -> str:
    return ratio(*(count(labels, metric(f"{name}_{part}", *matchers)) for part in ("sum", "count")))


def quantile(rank: float, labels: str, name: str, *matchers: str) -> str:
    return f"histogram_quantile({rank}, {in_window(f'{labels} le', metric(f'{name}_bucket', *matchers))})"


def verdicts(labels: str, *matchers: str) -> str:
    """The worst state, with a provisional `degrading` just below a firm one, and `unknown` below that."""
    state, provisional = (latest(metric(f"verdict_{name}", *matchers)) for name in ("state", "provisional"))
    stale = f"({state} < {DEGRADING} unless on (instance) {measuring()}) * 0 + {SHOWN_UNKNOWN}"
    return by(labels, f"{_softened(state, provisional)} or {stale} or {ranked(state)}", "max")


def ranked(state: str) -> str:
    return f"(({state} == {UNKNOWN}) - {UNKNOWN - SHOWN_UNKNOWN} or {state})"


def verdicts_then() -> str:
    """The worst state of each subject at each time, ranked as in `verdicts`."""
    state, provisional = (held(metric(f"verdict_{name}")) for name in ("state", "provisional"))
    return by("subject", f"{_softened(state, provisional)} or {ranked(state)}", "max")


def _softened(state: str, provisional: str) -> str:
    return f"({state} == {DEGRADING} and {provisional} == 1) - {DEGRADING - PROVISIONALLY_DEGRADING}"


def subjects() -> str:
    """A running daemon's own word, which knows of gaps and hard facts, or else the last analysis."""
    judged = verdicts("subject")
    live = by("subject", while_measuring(ranked(metric("subject_state"))), "max")
    return f"({judged} >= {PROVISIONALLY_DEGRADING} or {live} or {judged})"


def measuring() -> str:
    """A daemon that has died or hangs publishes no `unknown`. A simulation is as of its end."""
    progress = metric("progress_timestamp_seconds")
    sampled_lately = f"time() - {latest(metric('last_sample_timestamp_seconds'))} < {STALE_S}"
    return (
        f"(time() - {progress} < {STALE_S} or ({sampled_lately} unless on (instance) {progress}) "
        f"or {latest(metric('simulated'))} == 1)"
    )


def while_measuring(query: str) -> str:
    return f"({query} and on (instance) {measuring()})"


def or_not_known(query: str) -> str:
    """For a tile with one value for each machine, so that a machine with none is still shown."""
    return f"{by('', query, 'max')} or {by('', latest(metric('simulated')), 'max')} * 0 + {NOT_KNOWN}"


def _last_seen(selector: str, at: str = "") -> str:
    """With `timestamp()`, Prometheus 2 takes 30 times as long over a month."""
    return f"max_over_time(({selector} * 0 + time())[$__range:2m]{at})"


def as_last_heard(name: str, *matchers: str, beside: str = "incidents_open") -> str:
    """The series that were there when soakd was last heard of. `beside` is always written with them."""
    shown, count = metric(name, *matchers), metric(beside)
    seen, heard = _last_seen(shown), _last_seen(count)
    last_open = f"({seen} >= on (instance) group_left () {by('', heard, 'max')}) unless on (instance) {count}"
    return f"({shown} or (last_over_time({shown}[$__range]) and ({last_open})))"


def as_last_written(selector: str, identity: str) -> str:
    """The last value in the time range of each thing, whose other labels may have changed on the way."""
    newest = f"topk by (instance, {identity}) (1, {_last_seen(selector, ' @ end()')})"
    earlier = f"(last_over_time({selector}[$__range] @ end()) and {newest})"
    return f"({selector} @ end() or on (instance, {identity}) {earlier})"


def as_subjects(label: str, selector: str) -> str:
    """The values that a label has in the time range."""
    seen = by(label, f"last_over_time({selector}[$__range] @ end())", "count")
    return f'label_replace({seen}, "subject", "$1", "{label}", "(.+)")'


def open_incidents() -> str:
    """When each began. One with no title, as in a backfill's past, is named by its subject."""
    since = by("id subject cause", as_last_heard("incident_since_timestamp_seconds"), "max")
    titles = f"topk by (instance, id) (1, {as_last_heard('incident_info')})"
    untitled = f'label_replace({since}, "title", "$1", "subject", "(.*)")'
    return f"({since} * on (instance, id) group_left (title) {titles} or on (instance, id) {untitled})"


def in_window_of(labels: str, selector: str, *, controls: bool) -> str:
    """As `in_window`, of the workloads that are controls, or of the others."""
    chosen = f"last_over_time({metric('workload_control')}[$__range] @ end()) == 1"
    operator = "and" if controls else "unless"
    return by(labels, f"increase({selector}[$window]) {operator} on (instance, workload) {chosen}")


def canary_baseline(signal: str) -> str:
    """The baseline of the latest verdict, drawn across the whole view, labelled as the histograms are."""
    selector = metric("verdict_baseline", 'subject=~"$tier"', f'signal="{signal}"', 'series=~".+/miss"')
    query = f"last_over_time({selector}[$__range] @ end())"
    query = f'label_replace({query}, "tier", "$1", "subject", "(.+)")'
    return by("schedule tier", f'label_replace({query}, "schedule", "$1", "series", "(.+)/miss")', "max")
