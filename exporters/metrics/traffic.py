"""What the owner's calls do to the metrics. Clients choose their own names, so the labels are capped."""

from soakd.common.terminal import printable
from soakd.common.wait_causes import CAUSES
from soakd.exporters.metrics import catalog
from soakd.exporters.metrics.registry import MetricRegistry
from soakd.storage.records import CANCELLED, MODELS_MISTAKES, Traffic, TrafficHour, WaitHour, plain_model

MOST_NAMES = 10  # of models, and of clients, on one gateway
OTHER = "other"
NO_FLAW = "none"
FLAWS = ("tool_as_text", "unknown_tool", "bad_arguments", "empty", "token_limit", *MODELS_MISTAKES)
_RESULTS = dict.fromkeys((None, *MODELS_MISTAKES), "finished") | {CANCELLED: "cancelled"}


def fold_traffic(registry: MetricRegistry, row: Traffic | TrafficHour) -> None:
    gateway, model = through = row.gateway, _label(registry, row, "model")
    client, calls = _label(registry, row, "client"), row.calls if isinstance(row, TrafficHour) else 1
    for result in ("finished", "cancelled", "failed"):
        amount = calls * (result == _RESULTS.get(row.error, "failed"))
        registry.add(catalog.TRAFFIC_CALLS, amount, gateway, model, client, result)
    registry.add(catalog.TRAFFIC_TRUNCATED, row.truncated, *through)
    registry.add(catalog.TRAFFIC_COST, row.cost_usd, *through)
    registry.add(catalog.TRAFFIC_UNPRICED, calls * (row.cost_usd is None), *through)
    for kind in ("prompt", "cached", "output"):
        registry.add(catalog.TRAFFIC_TOKENS, getattr(row, f"{kind}_tokens"), *through, kind)
    if isinstance(row, Traffic):
        registry.add(catalog.TRAFFIC_PROMPT, row.prompt_tokens, *through)
        if not (row.error or row.cold or row.contended):
            registry.add(catalog.TRAFFIC_TTFT, row.ttft_s, *through)
            registry.add(catalog.TRAFFIC_DECODE, row.decode_tps, *through)
        if row.turn is not None:
            _call_of_a_turn(registry, row, client)


def fold_waits(registry: MetricRegistry, hour: WaitHour) -> None:
    """In place of calls whose rows were thinned."""
    by = hour.gateway, _label(registry, hour, "client")
    _declare_agent(registry, *by)
    if hour.cause is None:
        registry.add(catalog.TURNS, hour.turns, *by)
    elif hour.cause in CAUSES:
        registry.add(catalog.WAIT, hour.seconds, *by, hour.cause)


def _call_of_a_turn(registry: MetricRegistry, call: Traffic, client: str) -> None:
    by = call.gateway, client
    _declare_agent(registry, *by)
    if call.error is None or call.flaw:
        registry.add(catalog.REPLIES, 1, *by, call.flaw or NO_FLAW)
    if call.waited_s is not None:
        registry.add(catalog.TURNS, call.step == 1, *by)
    for cause, part in (call.waits or {}).items():
        if cause in CAUSES and isinstance(part, list) and part:
            registry.add(catalog.WAIT, part[0], *by, cause)


def _declare_agent(registry: MetricRegistry, *by: str) -> None:
    if registry.get(catalog.TURNS, *by) is None:
        registry.declare(catalog.TURNS, *by)
        for cause in CAUSES:
            registry.declare(catalog.WAIT, *by, cause)
        for flaw in (NO_FLAW, *FLAWS):
            registry.declare(catalog.REPLIES, *by, flaw)


def as_label(name: str | None) -> str:
    return printable(plain_model(name)) if name else OTHER  # older rows have it as it was sent


def names_in_use(registry: MetricRegistry, label: str, gateway: str | None = None) -> set[str]:
    place = catalog.TRAFFIC_CALLS.labels.index(label)
    series = (labels for family, labels in registry.kept if family is catalog.TRAFFIC_CALLS)
    return {labels[place] for labels in series if gateway in (None, labels[0])}


def _label(registry: MetricRegistry, row: Traffic | TrafficHour | WaitHour, label: str) -> str:
    """A name earns its place with a call that the server accepts."""
    if (row.gateway, label) not in registry.label_values:
        registry.label_values[row.gateway, label] = names_in_use(registry, label, row.gateway) - {OTHER}
    known, name = registry.label_values[row.gateway, label], as_label(getattr(row, label))
    if name != OTHER and getattr(row, "status", None) == 200 and len(known) < MOST_NAMES:
        known.add(name)
    return name if name in known else OTHER
