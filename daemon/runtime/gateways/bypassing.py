"""Calls that reach a server without passing a gateway, as far as soakd's looks at the server show them."""

import math
from collections import Counter
from collections.abc import Collection

from soakd.daemon.execution.sharing.owner import Owner

_WINDING_DOWN_S = 60  # a server may finish a call long after its client has hung up


def calls_around(owners: Collection[Owner]) -> Counter[Owner]:
    """Since it was last asked, and at least so many: a server shows only that somebody has called.

    A call through any gateway is taken to explain that, since one server may pass its calls on to another.
    """
    last = max((math.inf if each.is_calling else each.last_announced for each in owners), default=0)
    counts = Counter[Owner]()
    for owner in owners:
        counts[owner] = sum(since > last + _WINDING_DOWN_S for since in owner.sightings)
        owner.sightings.clear()
    return counts
