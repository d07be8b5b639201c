import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soakd.daemon.workloads.tools.catalog import CATALOG
from soakd.daemon.workloads.tools.options import ToolsOptions
from soakd.daemon.workloads.tools.toolbox import Toolbox
from soakd.daemon.workloads.tools.workspace import Workspace

LOG = "\n".join("t ERROR it broke" if n == 90 else f"t INFO step {n}" for n in range(1, 101))
FILES = {
    "notes.txt": "red pen\nMona called\nblue cup",
    "stock.csv": "item,count\npen,1\ncup,2\npen,9",
    "logs/cleanup.log": LOG,
    "report.json": "[1]",
    "a.txt": "x",
    "b.txt": "y",
}


def toolbox(**options):
    return Toolbox(Workspace(dict(FILES)), ToolsOptions(**{"catalog": 30} | options), None, native=True)


async def test_a_filter_keeps_the_line_that_a_cut_loses():
    raw, cut, filtered = [
        await toolbox(results=how).call("logs", {"job": "cleanup"}) for how in ("raw", "cut", "filtered")
    ]
    assert raw == LOG
    assert cut == f"{LOG[:800]}\n[cut]"
    assert (
        filtered == "[logs cleanup; logs/cleanup.log, lines 90; 99 other lines left out: see page 1 to 2]\n"
        "t ERROR it broke"
    )


@given(size=st.integers(200, 2000))
async def test_the_pages_hold_every_line_once_and_say_which(size):
    tools, lines, page = toolbox(result_characters=size), [], 1
    while not (result := await tools.call("logs", {"job": "cleanup", "page": page})).startswith("Error"):
        heading, _, body = result.partition("\n")
        first, last = map(int, re.search(r"logs/cleanup.log, lines (\d+)-(\d+)", heading).groups())
        assert body.splitlines() == LOG.splitlines()[first - 1 : last]
        assert len(body) <= size
        lines, page = lines + body.splitlines(), page + 1
    assert lines == LOG.splitlines()


RESULTS = {
    "search": "notes.txt:2: Mona called",
    "read": FILES["notes.txt"],
    "logs": LOG,
    "calculate": "60",
    "list_files": "\n".join(FILES),
    "count_lines": "3",
    "count_words": "6",
    "head": FILES["notes.txt"],
    "tail": FILES["notes.txt"],
    "sort_lines": "notes.txt:2: Mona called\nnotes.txt:3: blue cup\nnotes.txt:1: red pen",
    "compare": "different",
    "columns": "item,count",
    "distinct": "1, 2, 9",
    "column_sum": "12",
    "column_mean": "4",
    "column_median": "2",
    "column_min": "1",
    "column_max": "9",
    "add_days": "2031-04-08",
    "days_between": "23",
    "week_number": "10",
    "upper_case": "OSLO",
    "to_hex": "0xff",
    "format_json": "[\n 1\n]",
}
CHANGES = {
    "write": {"answer.txt": "1234"},
    "append": {"notes.txt": FILES["notes.txt"] + "\nCall Hugo."},
    "replace": {"notes.txt": "blue pen\nMona called\nblue cup"},
    "copy": {"old/notes.txt": FILES["notes.txt"]},
    "move": {"old/notes.txt": FILES["notes.txt"], "notes.txt": None},
    "delete": {"notes.txt": None},
}


@pytest.mark.parametrize("spec", CATALOG, ids=lambda spec: spec.name)
async def test_each_tool_does_what_it_says_with_its_own_example(spec):
    tools = toolbox(results="raw")
    result = await tools.call(spec.name, spec.example)
    after = FILES | CHANGES.get(spec.name, {})
    assert tools.workspace.files == {name: text for name, text in after.items() if text is not None}
    assert spec.name in CHANGES or result == RESULTS[spec.name]


@pytest.mark.parametrize(
    ("expression", "result"),
    [("0.1 + 0.2", "0.3"), ("-7 / 2", "-3.5"), (" 2 *\n3", "6")]
    + [
        (bad, "Error")
        for bad in ("1 / 0", "9 ** 9 ** 9", "open('x')", "", "1e999", "(" * 900, "-" * 1999 + "1")
    ],
)
async def test_the_calculator_does_arithmetic_and_nothing_else(expression, result):
    assert (await toolbox().call("calculate", {"expression": expression})).partition(":")[0] == result


_VALUES = st.one_of(
    st.sampled_from([*FILES, "count", "item", "2031-01-01", "\0", "\ud800", "x" * 30_000]),
    st.text(max_size=8),
    st.integers(),
    st.floats(),
    st.none(),
    st.lists(st.booleans(), max_size=2),
)


@settings(max_examples=300)
@given(spec=st.sampled_from(CATALOG), data=st.data())
async def test_any_arguments_get_a_short_answer(spec, data):
    arguments = data.draw(
        st.fixed_dictionaries(dict.fromkeys(spec.example, _VALUES), optional={"page": _VALUES})
    )
    assert 0 < len(await toolbox().call(spec.name, arguments)) < 1100


async def test_a_tool_on_demand_is_offered_only_once_it_is_found():
    tools = toolbox(loading="on_demand")
    assert [tool.name for tool in tools.offered()] == ["find_tools"]
    assert "no such tool" in await tools.call("calculate", {"expression": "1"})
    assert await tools.call("find_tools", {"words": "arithmetic"}) == "Loaded: calculate"
    assert await tools.call("calculate", {"expression": "1"}) == "1"
    assert "column_sum" in await tools.call("find_tools", {"words": "zebra"})


async def test_a_bad_call_is_answered_with_its_fault():
    tools = toolbox()
    assert await tools.call("write", {"file": "x"}) == "Error: write needs text."
    assert await tools.call("write", None) == "Error: the arguments are not a JSON object."
    assert await tools.call("read", {"file": "a.txt", "page": 0}) == "Error: the pages are 1 to 1."
    assert tools.errors == 3
