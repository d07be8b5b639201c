"""Whose work keeps a server busy."""

import time

import pytest

from soakd.daemon.execution.sharing.owner import Owner, OwnerUse
from soakd.daemon.providers.inspection import Facts


@pytest.mark.parametrize(
    ("marks", "busy_s", "is_owners"), [({"": 1}, 10, False), ({"": 1}, 90, True), (None, 10, True)]
)
def test_the_end_of_a_call_that_soakd_hung_up_on_is_not_the_owners(monkeypatch, marks, busy_s, is_owners):
    use, busy = OwnerUse(Owner()), Facts(busy=True, use_marks=marks)
    monkeypatch.setattr(time, "monotonic", lambda: 0)
    use.see(Facts(busy=False, use_marks=marks))
    use.forgive(busy)
    for now in range(1, busy_s, 2):
        monkeypatch.setattr(time, "monotonic", lambda now=now: now)
        use.see(busy)
    assert use.is_busy
    use.see(Facts(busy=False, use_marks=marks))
    assert use.was_seen_since(0) == is_owners
