"""What the owner's calls do to the metrics. Clients choose their own names, so the labels are capped."""

from soakd.common.terminal import printable
from soakd.exporters.metrics import catalog
from soakd.exporters.metrics.registry import MetricRegistry
from soakd.storage.records import CANCELLED, MODELS_MISTAKES, Traffic, TrafficHour, plain_model

MOST_NAMES = 10  # of models, and of clients, on one gateway
OTHER = "other"
_RESULTS = dict.fromkeys((None, *MODELS_MISTAKES), "finished") | {CANCELLED: "cancelled"}


def fold_traffic(registry: MetricRegistry, row: Traffic | TrafficHour) -> None:
    gateway, model = through = row.gateway, _label(registry, row, "model")
    client, calls = _label(registry, row, "client"), row.calls if isinstance(row, TrafficHour) else 1
    for result in ("finished", "cancelled", "failed"):
        amount = calls * (result == _RESULTS.get(row.error, "failed"))
        registry.add(catalog.TRAFFIC_CALLS, amount, gateway, model, client, result)
    registry.add(catalog.TRAFFIC_TRUNCATED, row.truncated, *through)
    registry.add(catalog.TRAFFIC_COST, row.cost_usd, *through)
    for kind in ("prompt", "cached", "output"):
        registry.add(catalog.TRAFFIC_TOKENS, getattr(row, f"{kind}_tokens"), *through, kind)
    if isinstance(row, Traffic):
        registry.add(catalog.TRAFFIC_PROMPT, row.prompt_tokens, *through)
        if not (row.error or row.cold or row.contended):
            registry.add(catalog.TRAFFIC_TTFT, row.ttft_s, *through)
            registry.add(catalog.TRAFFIC_DECODE, row.decode_tps, *through)


def _label(registry: MetricRegistry, row: Traffic | TrafficHour, label: str) -> str:
    """A name earns its place with a call that the server accepts."""
    if (row.gateway, label) not in registry.label_values:
        place = catalog.TRAFFIC_CALLS.labels.index(label)
        series = (labels for family, labels in registry.kept if family is catalog.TRAFFIC_CALLS)
        registry.label_values[row.gateway, label] = {x[place] for x in series if x[0] == row.gateway} - {
            OTHER
        }
    known, name = registry.label_values[row.gateway, label], getattr(row, label)
    name = name and printable(plain_model(name))  # older rows have it as it was sent
    if name and row.status == 200 and len(known) < MOST_NAMES:
        known.add(name)
    return name if name in known else OTHER
