"""Builds grafana/dashboards/*.json. A development tool: `python -P -m soakd.grafana.generator`."""

import json

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from soakd.grafana.generator import health, latency, memory, overview, retrieval, tiers

PAGES = (overview, latency, memory, retrieval, tiers, health)


def generate() -> dict[str, str]:
    """The JSON of each dashboard, by file name."""
    texts = {}
    for module in PAGES:
        name = module.__name__.rpartition(".")[2]
        texts[f"{name}.json"] = (
            json.dumps(module.page().build(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        )
    return texts
