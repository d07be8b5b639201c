"""All that a seed decides beforehand: the machine, the faults, and the upsets that should not matter."""

import math
import random
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from soakd.common.units import DAY, HOUR
from tests.month.faults import FAULTS

ZONE = "Europe/Berlin"
_SUMMER_TIME = datetime(2027, 3, 28, 8, tzinfo=ZoneInfo(ZONE)).timestamp()
FAULTS_A_MONTH = 4


@dataclass(frozen=True)
class Plan:
    seed: int
    days: float
    analysis_s: float  # between analyses, when nothing brings one forward
    start_ts: float
    has_gpu: bool
    has_timer: bool
    faults: list  # each with the seconds from the start
    upsets: list  # the same, by name
    holiday: tuple

    def is_holiday(self, elapsed_s):
        return self.holiday[0] <= elapsed_s < self.holiday[1]


def _dealt(seed):
    """Ten seeds in a row, from a multiple of ten, have every fault once. No machine needs a GPU and none."""
    chance, deck = random.Random(f"deck {seed // 10}"), list(FAULTS)
    while True:
        chance.shuffle(deck)
        hands = [deck[start : start + FAULTS_A_MONTH] for start in range(0, len(deck), FAULTS_A_MONTH)]
        if not any({"gpu", "cpu"} <= {fault.needs for fault in hand} for hand in hands):
            return hands[seed % len(hands)]


def plan_of(seed, *, is_faulty, days=30, analysis_s=HOUR, chosen=()):
    """The faults are spread over the days after the first tenth, which gives the baselines."""
    chance, dealt = random.Random(f"plan {seed}"), chosen or (_dealt(seed) if is_faulty else ())
    share_s = 0.9 * days * DAY / max(1, len(dealt))
    faults = [
        (0.1 * days * DAY + (place + chance.uniform(0, 0.15)) * share_s, fault)
        for place, fault in enumerate(dealt)
    ]
    needs = {fault.needs for _, fault in faults}
    counts = {"kill": (2, 5), "reboot": (1, 3), "power cut": (0, 2), "clock step": (1, 3), "upgrade": (0, 1)}
    upsets = [
        # An upgrade comes before the faults, as the old format would lose what they are compared with.
        (chance.uniform(HOUR, faults[0][0] if faults and name == "upgrade" else days * DAY - 2 * HOUR), name)
        for name, (fewest, most) in counts.items()
        for _ in range(math.ceil(chance.randint(fewest, most) * days / 30))
    ]
    leaves_s = chance.uniform(0, days * DAY)
    return Plan(
        seed=seed,
        days=days,
        analysis_s=analysis_s,
        start_ts=_SUMMER_TIME - chance.randint(1, math.ceil(days)) * DAY,
        has_gpu="gpu" in needs or ("cpu" not in needs and chance.random() < 0.5),
        has_timer="timer" in needs or chance.random() < 0.5,
        faults=faults,
        upsets=sorted(upsets),
        holiday=(leaves_s, leaves_s + chance.uniform(0.06, 0.2) * days * DAY),
    )
