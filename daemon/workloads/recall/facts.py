"""The invented facts. Any of them can be worked out again from the seed and its number.

An episode is eight facts about one person's belonging. Every word in it recurs in other episodes, so a
growing store fills with near-duplicates. Batch N tells the start of episode N and the end of episode N - 1.
"""

import re
from dataclasses import dataclass

from soakd.daemon.workloads import words
from soakd.daemon.workloads.base import seeded
from soakd.daemon.workloads.grading import mentions

BATCH_SIZE = 8
_SURNAMES = "Novak Ortiz Haddad Larsen Okafor Tanaka Moreau Keller".split()
# Of each three colours one is asked about, one is its near-duplicate, and one is never told.
_COLOURS = [
    (("red", "crimson"), "blue", "green"),
    (("purple", "violet"), "yellow", "white"),
    (("black", "ebony"), "brown", "orange"),
    (("pink", "rose-tinted"), "silver", "golden"),
]
_THINGS = {
    "lamp": "reading light",
    "chair": "seat",
    "kettle": "water boiler",
    "ladder": "climbing steps",
    "basket": "wicker hamper",
    "hammer": "mallet",
    "pillow": "cushion",
    "mirror": "looking glass",
    "candle": "wax taper",
    "bucket": "pail",
    "carpet": "rug",
    "helmet": "hard hat",
    "jacket": "coat",
    "bottle": "flask",
    "camera": "photo device",
    "wallet": "billfold",
    "guitar": "six-string instrument",
    "blanket": "quilt",
    "shovel": "spade",
    "clock": "timepiece",
}
EPISODES = len(words.NAMES) * len(_SURNAMES) * len(_COLOURS) * len(_THINGS)
MOST_BATCHES = 20_000  # the other episodes are never told to a store
_STRIDE = 7919  # shares no factor with EPISODES, so no belonging comes up twice


def without_note_numbers(text: str) -> str:
    return re.sub(r"(?i)(?:#|\bnotes? #?)\d+", "", text)


@dataclass(frozen=True)
class Fact:
    sentence: str
    keys: tuple[str, ...]
    number: int  # in the order told

    @property
    def text(self) -> str:
        return f"#{self.number}: {self.sentence}"

    def is_in(self, memory: str) -> bool:
        """By its names and its value, since a store may reword what it is told."""
        return all(mentions(without_note_numbers(memory), key) for key in self.keys)


class Episode:
    def __init__(self, seed: int, number: int) -> None:
        self.number = number
        code = (seeded("recall", seed).randrange(EPISODES) + number * _STRIDE) % EPISODES
        code, name = divmod(code, len(words.NAMES))
        code, surname = divmod(code, len(_SURNAMES))
        thing, colours = divmod(code, len(_COLOURS))
        (colour, shade), twin_colour, untold_colour = _COLOURS[colours]
        noun, other_noun = list(_THINGS.items())[thing]
        self.person = f"{words.NAMES[name]} {_SURNAMES[surname]}"
        self.thing, self.reworded = f"{colour} {noun}", f"{shade} {other_noun}"
        self.untold = f"{untold_colour} {noun}"

        chance = seeded("recall", seed, number)
        self.locker, self.twin_locker, self.old_tag, self.tag = chance.sample(range(1000, 10_000), 4)
        self.first_city, self.second_city = chance.sample(words.CITIES, 2)
        self.price, self.repair = chance.sample(range(11, 90), 2)
        start = BATCH_SIZE * number + 1
        kept = "{} keeps the {} in locker {}."
        self.kept = self._fact(kept, self.locker, start + 3)
        self.twin = self._fact(kept, self.twin_locker, start + 4, f"{twin_colour} {noun}")
        self.tagged = self._fact("{} gave the {} the tag number {}.", self.old_tag, start + 5)
        self.first_trip = self._fact("{} took the {} to {}.", self.first_city, start + 6)
        self.bought = self._fact("{0} paid {2} euros to buy the {1}.", self.price, start + 7)
        self.retagged = self._fact("{} changed the tag number of the {} to {}.", self.tag, start + 8)
        self.second_trip = self._fact("{} took the {} to {}.", self.second_city, start + 9)
        self.repaired = self._fact("{0} paid {2} euros to repair the {1}.", self.repair, start + 10)

    def _fact(self, template: str, value: object, number: int, thing: str | None = None) -> Fact:
        keys = (self.person, thing or self.thing, str(value))
        return Fact(template.format(*keys), keys, number)


def batch(seed: int, number: int) -> list[Fact]:
    before, now = Episode(seed, number - 1), Episode(seed, number)
    ending = [before.retagged, before.second_trip, before.repaired]
    return [*ending, now.kept, now.twin, now.tagged, now.first_trip, now.bought]
