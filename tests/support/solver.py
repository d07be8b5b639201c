"""A reference agent for the `tools` workload. Like a model, it sees only the task and the tools' results."""

import inspect
import json
import re

from soakd.daemon.providers.chat import Reply, ToolCall


def solve(task, call):
    """It is also sent as a program, so it stands alone."""
    import csv
    import json
    import re

    def table(file):
        return list(csv.DictReader(call("read", file=file).splitlines()))

    def row(file, key):
        return re.search(rf"^{file}:\d+: {key},(.*)", call("search", text=f"{key},"), re.M)[1].split(",")

    def locker(name):
        return re.search(rf"{name} has locker code (\d+)", call("search", text=name))[1]

    def error_code(job):
        found = re.search(r"ERROR .* code (\d{4})", call("logs", job=job))
        return (found or re.search(r"code (\d+)", call("search", text="ERROR")))[1]

    def order_total(key):
        customer, item, quantity, _ = row("orders.csv", key)
        price = dict(map(dict.values, table("prices.csv")))[item]
        fee = row("shipping.csv", row("customers.csv", customer)[0])[0]
        return call("calculate", expression=f"{quantity} * {price} + {fee}")

    def city_total(city):
        orders = {order["order"]: order for order in table("orders.csv")}
        for key, name, value in re.findall(
            r"(\w+): the (\w+) is now (\w+)", call("read", file="corrections.txt")
        ):
            orders[key][name] = value
        prices, cities = (dict(map(dict.values, table(file))) for file in ("prices.csv", "customers.csv"))
        paid = [o for o in orders.values() if o["status"] == "paid" and cities[o["customer"]] == city]
        return call(
            "calculate", expression=" + ".join(f"{o['quantity']} * {prices[o['item']]}" for o in paid) or "0"
        )

    def balances():
        fee = int(re.search(r"fee of (\d+)", call("read", file="policy.txt"))[1])
        entries = {entry["id"]: entry for n in (1, 2, 3) for entry in table(f"ledger/{n}.csv")}
        fates = dict(line.split()[::-1] for line in call("read", file="voids.txt").splitlines())
        merges = dict(re.findall(r"(\w+) was merged into (\w+)", call("read", file="merges.txt")))
        rates, totals = table("rates.csv"), {}

        def heir(account):
            return heir(merges[account]) if account in merges else account

        for key, entry in entries.items():
            known = [
                r
                for r in rates
                if r["currency"] == entry["currency"] and int(r["from_day"]) <= int(entry["day"])
            ]
            credit = int(entry["amount"]) * int(known[-1]["rate"])
            change = 0 if fates.get(key) == "void" else credit if entry["kind"] == "sale" else -credit - fee
            totals[heir(entry["account"])] = totals.get(heir(entry["account"]), 0) + change
        return json.dumps(totals)

    ways = {
        r"Search for (\w+)": locker,
        r"logs of the (\w+) job": error_code,
        r"total of order (\w+)": order_total,
        r"customers in (\w+)": city_total,
        "policy.txt": balances,
    }
    answer = next(way(*found.groups()) for words, way in ways.items() if (found := re.search(words, task)))
    call("write", file="answer.txt", text=answer)


_PROGRAM = """
def call(name, **arguments):
    for _ in range(3):
        try:
            return globals()[name](**arguments)
        except ToolError:
            pass
"""


class _NextCall(Exception):
    pass


class _Replay:
    """Answers the solution's calls from the conversation so far, and raises the first that is new."""

    def __init__(self, results, on_demand):
        self._results, self._on_demand, self._loaded = iter(results), on_demand, set()

    def once(self, name, **arguments):
        if (result := next(self._results, None)) is None:
            raise _NextCall(name, arguments)
        return self.once(name, **arguments) if result.endswith("again.") else result

    def call(self, name, **arguments):
        if self._on_demand and name not in self._loaded:
            self._loaded |= set(re.findall(r"\w+", self.once("find_tools", words=name)))
        result = self.once(name, **arguments)
        if not result.startswith(f"[{name} "):
            return result
        heading, _, body = result.partition("\n")
        last = int(found[1]) if (found := re.search(r"page 1 of (\d+)", heading)) else 1
        more = [self.once(name, **arguments, page=page).partition("\n")[2] for page in range(2, last + 1)]
        return "\n".join([body, *more])


def calling(request, name, arguments):
    """One call, in the protocol that the request asks for."""
    if request.tools:
        call = ToolCall(f"call-{len(request.messages)}", name, json.dumps(arguments))
        return Reply(tool_calls=[call], finish_reason="tool_calls")
    return json.dumps({"tool": name, **arguments})


def reference_agent(request):
    said = [message.content for message in request.messages if message.role in ("user", "tool")]
    start = max(n for n, text in enumerate(said) if re.search(r"Write (only that number|them) to", text))
    offered = request.tools_text() or request.messages[0].content
    replay = _Replay(said[start + 1 :], on_demand="find_tools" in offered)
    try:
        if "Runs a Python program" in offered:
            replay.once("run", code=f"{inspect.getsource(solve)}{_PROGRAM}solve({said[start]!r}, call)")
        else:
            solve(said[start], replay.call)
    except _NextCall as call:
        return calling(request, *call.args)
    return "I am done."
