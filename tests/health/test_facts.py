"""The words of the problems that the daemon sees for itself."""

import pytest

from soakd.daemon.providers.errors import classify
from soakd.health.facts import outage


@pytest.mark.parametrize(
    ("status", "words"), [(401, "refuses the key"), (429, "limiting the rate"), (500, "only with errors")]
)
def test_an_outage_says_what_the_server_answered(status, words):
    reason = classify(status, {"error": "No."}, {}).reason
    assert words in outage(0, "cloud", "https://api.example.com", reason).title
