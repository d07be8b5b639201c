"""The analysis gives data, and the exporters have words for all of it."""

import dataclasses
import importlib
import pkgutil
import subprocess
import sys
from typing import get_args

import pytest

from soakd.analysis import observations
from soakd.analysis.curves import Quantity
from soakd.analysis.signals import judge_history
from soakd.exporters.wording import findings
from soakd.exporters.wording.quantities import QUANTITIES
from soakd.exporters.wording.registry import word
from tests.support.runs import Run, times


def observation_classes():
    for topic in pkgutil.iter_modules(observations.__path__):
        importlib.import_module(f"{observations.__name__}.{topic.name}")
    return observations.Observed.__subclasses__()


def python(code):
    return subprocess.run(
        [sys.executable, "-P", "-c", code], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def test_every_observation_has_wording():
    assert set(observation_classes()) == set(word.registry) - {object}


def test_observations_are_frozen_dataclasses():
    for observation in observation_classes():
        with pytest.raises(dataclasses.FrozenInstanceError):
            object.__new__(observation).anything = 1


def test_every_quantity_has_a_name_and_a_unit():
    assert set(QUANTITIES) == set(get_args(Quantity))


def test_a_judgement_still_gives_worded_verdicts(tmp_path):
    run = Run(tmp_path)
    for ts in times(4):
        run.task(ts)
    judgement = judge_history(run.history())
    assert judgement.verdicts(7) == findings.verdicts(judgement, 7)
    assert judgement.verdicts(7)[0].explanation.startswith("small: first token on canary/miss is steady")


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("soakd.common.formatting", "numpy"),
        ("soakd.exporters.wording.apis", "numpy"),
        ("soakd.analysis.signals", "soakd.exporters"),
    ],
)
def test_a_module_imports_no_more_than_it_needs(module, unwanted):
    assert unwanted not in python(f"import sys, {module}; print(*sys.modules)").split()
