"""The problems that the daemon sees for itself."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from soakd.common.units import DAY
from soakd.daemon.providers.errors import classify
from soakd.daemon.runtime.monitor.hard_facts import HardFacts
from soakd.health.facts import outage
from soakd.storage.gaps import Gap
from tests.support.clock import stopped_at


@pytest.mark.parametrize(
    ("status", "words"), [(401, "refuses the key"), (429, "limiting the rate"), (500, "only with errors")]
)
def test_an_outage_says_what_the_server_answered(status, words):
    reason = classify(status, {"error": "No."}, {}).reason
    assert words in outage(0, "cloud", "https://api.example.com", reason).title


@pytest.mark.parametrize(("is_full", "subjects"), [(False, ["cloud"]), (True, ["host"])])
def test_rows_that_wait_for_a_full_disk_are_no_incident_of_their_tier(is_full, subjects):
    recorder = SimpleNamespace(listen=id, outage=is_full and SimpleNamespace(cause="it is full"))
    facts = HardFacts(recorder, SimpleNamespace(memory_shortage=lambda: None, latest=None))
    gap = Gap(subject="cloud", schedule="paid", reason="silent", last_ts=0, is_whole=True)
    for ts in (DAY, 2 * DAY):
        with stopped_at(ts):
            found = facts.now(SimpleNamespace(database=Path("soakd.db")), [], [gap])
    assert [problem.subject for problem in found] == subjects
