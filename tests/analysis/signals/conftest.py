import pytest

from tests.support.runs import Run


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)
