"""What users see of the demo's month and of a young run is what the files in `month/` and `young/` hold.

After a change that is meant: `pytest tests/snapshots --refresh-snapshots`, and read the diff.
`-k young` leaves out the month, which is slow to build.
"""

import difflib
from pathlib import Path

import pytest

from tests.snapshots import young_run
from tests.snapshots.surfaces import FILES, Surfaces
from tests.support import demo_month
from tests.support.clock import stopped_at

_MOST_LINES = 60


@pytest.fixture(scope="module")
def young(tmp_path_factory):
    with stopped_at(young_run.END):
        return Surfaces(young_run.young_run(tmp_path_factory.mktemp("young")), young_run.END, running=True)


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    return Surfaces(demo_month.demo_month(tmp_path_factory), demo_month.END, running=False)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("run", ["young", "month"])
def test_snapshot(request, run, name):
    shown, file = request.getfixturevalue(run).shown(name), Path(__file__).with_name(run) / name
    if request.config.getoption("refresh_snapshots"):
        file.write_text(shown, "utf-8")
    kept = file.read_text("utf-8")
    if difference := list(difflib.unified_diff(kept.splitlines(), shown.splitlines(), n=1, lineterm="")):
        advice = f"{run}/{name} has changed. If that is meant, run with --refresh-snapshots."
        pytest.fail("\n".join([advice, *difference[2:_MOST_LINES]]), pytrace=False)
