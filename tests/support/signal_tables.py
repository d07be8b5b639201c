"""The text that is generated from the catalogue of signals. `test_catalogue.py` checks and refreshes it."""

import re
from pathlib import Path

from soakd.analysis.signals.catalogue import SIGNALS

ROOT = Path(__file__).parents[2]
START = "<!-- Generated from analysis/signals/catalogue.py. -->"
END = "<!-- End of the generated table. -->"


def _with_table(text, rows):
    table = "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])
    text, found = re.subn(f"{START}.*{END}", lambda _: f"{START}\n\n{table}\n\n{END}", text, flags=re.DOTALL)
    assert found == 1
    return text


def verdicts_page(text):
    rows = [
        (f"`{each.name}`", "`host`" if each.subject == "host" else each.subject, each.degrading_when)
        for each in SIGNALS.values()
        if each.subject != "gateway"
    ]
    return _with_table(text, [("`signal`", "`subject`", "Degrading when"), *rows])


def agent_page(text):
    rows = [(f"`{each.name}`", each.degrading_when) for each in SIGNALS.values() if each.subject == "gateway"]
    return _with_table(text, [("`signal`", "Degrading when"), *rows])


def traits(_):
    signals = SIGNALS.values()
    tables = {
        "AWAITED_FIRST": [each.name for each in signals if each.all_clear == "first"],
        "AWAITED_OTHERWISE": [each.name for each in signals if each.all_clear == "otherwise"],
        "OF_THE_AGENT": [each.name for each in signals if each.subject == "gateway"],
        "JUDGED_COLUMNS": sorted({column for each in signals for column in each.columns.split()}),
    }
    head = (
        '"""What the daemon and `soakd status` know of the signals, since they do not load the analysis.\n\n'
        "Generated from `analysis/signals/catalogue.py`, by\n"
        '`pytest tests/analysis/signals/test_catalogue.py --refresh-snapshots`.\n"""\n'
    )
    return head + "".join(
        f"\n{name} = (\n" + "".join(f'    "{each}",\n' for each in names) + ")\n"
        for name, names in tables.items()
    )


GENERATED = {
    "docs/verdicts.md": verdicts_page,
    "docs/agent.md": agent_page,
    "health/signal_traits.py": traits,
}
