"""The tasks, one generator for each level."""

import json
import random
from dataclasses import dataclass, field

from soakd.daemon.workloads import words
from soakd.daemon.workloads.base import seeded
from soakd.daemon.workloads.tools.workspace import Failures

ANSWER_FILE = "answer.txt"
_WRITE_IT = f"Write only that number to {ANSWER_FILE}."
_JOBS = ("backup", "export", "billing", "import", "index", "deploy", "archive", "report")
_ROUTINE = ("copied batch {}", "checked block {}", "sent page {}", "opened part {}", "saved row {}")
_POLICY = """\
How to work out a balance:
1. The entries are in ledger/1.csv, ledger/2.csv and ledger/3.csv, in that order.
2. If an id appears more than once, only its last line counts.
3. voids.txt is read from the top. A voided entry does not count, unless a later line restores it.
4. Convert an amount to credits by multiplying it by the rate in rates.csv for its currency with the \
latest from_day that is not after the entry's day.
5. A sale adds to the balance. A refund takes from it, and so does a fee of 3 credits for each refund.
6. merges.txt lists accounts that were merged into others. Their entries count for the account at \
the end of the chain.
"""


@dataclass(frozen=True)
class Puzzle:
    task: str
    files: dict[str, str]
    answer: int | dict[str, int]
    steps: int  # the most replies that the model gets
    failures: Failures = field(default_factory=Failures)


def _csv(header: str, rows: list[tuple[object, ...]]) -> str:
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def locker(person: str, codes: dict[str, int]) -> Puzzle:
    text = "\n".join(f"{name} has locker code {code}" for name, code in codes.items())
    task = f"Search for {person}, and find the locker code. {_WRITE_IT}"
    return Puzzle(task, {"lockers.txt": text}, codes[person], steps=4)


def _lookup(chance: random.Random) -> Puzzle:
    codes = dict(zip(chance.sample(words.NAMES, 12), chance.sample(range(1000, 10_000), 12), strict=True))
    return locker(chance.choice(list(codes)), codes)


def failed_job(chance: random.Random, job: str, length: int, failures: Failures) -> Puzzle:
    """The one line that matters is equally likely to be anywhere in the log."""
    code = chance.randrange(1000, 10_000)
    events = [f"INFO {chance.choice(_ROUTINE).format(chance.randrange(100))}" for _ in range(length - 2)]
    for event in ("WARN the disk is slow", f"ERROR a worker failed with code {code}"):
        events.insert(chance.randint(0, len(events)), event)
    log = "\n".join(f"09:{minute:02} {event}" for minute, event in enumerate(events))
    task = f"Look at the logs of the {job} job, and find the error code. {_WRITE_IT}"
    return Puzzle(task, {f"logs/{job}.log": log}, code, steps=6, failures=failures)


def _long_log(chance: random.Random) -> Puzzle:
    return failed_job(chance, chance.choice(_JOBS), 60, Failures(busy_call=chance.choice([1, None])))


@dataclass
class _Order:
    customer: str
    item: str
    quantity: int
    status: str


class _Shop:
    def __init__(self, chance: random.Random, orders: int) -> None:
        self.prices = {thing: chance.randint(3, 95) for thing in chance.sample(words.THINGS, 8)}
        cities = chance.sample(words.CITIES, 4)
        self.cities = {name: cities[n % 4] for n, name in enumerate(chance.sample(words.NAMES, 12))}
        self.shipping = {city: chance.randint(4, 30) for city in cities}
        self.orders = {
            f"A{number}": _Order(
                chance.choice(list(self.cities)),
                chance.choice(list(self.prices)),
                chance.randint(2, 19),
                chance.choice(["paid", "paid", "paid", "open"]),
            )
            for number in sorted(chance.sample(range(100, 1000), orders))
        }

    def files(self) -> dict[str, str]:
        orders = [(key, *vars(order).values()) for key, order in self.orders.items()]
        return {
            "orders.csv": _csv("order,customer,item,quantity,status", orders),
            "prices.csv": _csv("item,price", list(self.prices.items())),
            "customers.csv": _csv("customer,city", list(self.cities.items())),
            "shipping.csv": _csv("city,fee", list(self.shipping.items())),
        }


def _one_order(chance: random.Random) -> Puzzle:
    shop = _Shop(chance, 40)
    key, order = chance.choice(list(shop.orders.items()))
    task = (
        f"Find the total of order {key}: its quantity times the item's price, plus the shipping fee for the "
        f"customer's city. See orders.csv, prices.csv, customers.csv and shipping.csv. {_WRITE_IT}"
    )
    total = order.quantity * shop.prices[order.item] + shop.shipping[shop.cities[order.customer]]
    return Puzzle(task, shop.files(), total, 14, Failures(chance.randint(1, 3), short_write=True))


def _city_total(chance: random.Random) -> Puzzle:
    shop = _Shop(chance, 48)
    files, keys = shop.files(), list(shop.orders)
    city = shop.cities[shop.orders[chance.choice(keys)].customer]
    local = [key for key in keys if shop.cities[shop.orders[key].customer] == city]
    corrections = []
    for key in chance.choices(keys, k=4) + chance.choices(local, k=4):
        order = shop.orders[key]
        if chance.random() < 0.5:
            order.quantity = chance.randint(20, 40)
            corrections.append(f"{key}: the quantity is now {order.quantity}")
        else:
            order.status = "open" if order.status == "paid" else "paid"
            corrections.append(f"{key}: the status is now {order.status}")
    paid = [shop.orders[key] for key in local if shop.orders[key].status == "paid"]
    task = (
        f"Find the value (quantity times price, no shipping) of all paid orders by customers in {city}. See "
        f"orders.csv, prices.csv and customers.csv, and first apply corrections.txt from the top. {_WRITE_IT}"
    )
    total = sum(order.quantity * shop.prices[order.item] for order in paid)
    files["corrections.txt"] = "\n".join(corrections)
    return Puzzle(task, files, total, 24, Failures(chance.randint(1, 4), short_write=True))


def _ledger(chance: random.Random) -> Puzzle:
    accounts = chance.sample(words.NAMES, 9)
    merged = {accounts[n]: accounts[chance.randrange(max(0, n - 4), n)] for n in range(4, 9)}
    rates = {
        currency: {day: chance.randint(2, 19) for day in [1, *sorted(chance.sample(range(10, 85), 2))]}
        for currency in ("EUR", "GBP", "USD")
    }
    ids = [f"E{number}" for number in chance.sample(range(100, 1000), 78)]
    ids += chance.sample(ids, 12)
    chance.shuffle(ids)
    kinds = ["sale", "sale", "refund"]
    rows = [
        (
            key,
            day,
            chance.choice(accounts),
            chance.choice(kinds),
            chance.randint(11, 499),
            chance.choice([*rates]),
        )
        for day, key in enumerate(ids, 1)
    ]
    voided = chance.sample(sorted(set(ids)), 10)
    voids = [
        *(f"void {key}" for key in voided),
        *(f"restore {key}" for key in voided[:4]),
        f"void {voided[0]}",
    ]
    balances = dict.fromkeys(accounts[:4], 0)
    for key, day, account, kind, amount, currency in {row[0]: row for row in rows}.values():
        while account in merged:
            account = merged[account]
        credit = amount * rates[currency][max(start for start in rates[currency] if start <= day)]
        if key not in (voided[0], *voided[4:]):
            balances[account] += credit if kind == "sale" else -credit - 3
    header = "id,day,account,kind,amount,currency"
    files = {f"ledger/{n + 1}.csv": _csv(header, list(rows[30 * n : 30 * n + 30])) for n in range(3)} | {
        "policy.txt": _POLICY,
        "voids.txt": "\n".join(voids),
        "merges.txt": "\n".join(f"{old} was merged into {new}" for old, new in sorted(merged.items())),
        "rates.csv": _csv("currency,from_day,rate", [(c, *rate) for c in rates for rate in rates[c].items()]),
    }
    task = (
        "Follow policy.txt to find the balance in credits of each account that was not merged into another. "
        f"Write them to {ANSWER_FILE} as one JSON object, such as {json.dumps({'Name': -120})}."
    )
    return Puzzle(task, files, balances, 40, Failures(chance.randint(2, 8), short_write=True))


_LEVELS = (_lookup, _long_log, _one_order, _city_total, _ledger)


def puzzle(seed: int, level: int, number: int) -> Puzzle:
    return _LEVELS[level - 1](seeded("tools", seed, level, number))
