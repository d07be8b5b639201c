import shutil

import pytest


def require(program):
    """The path of a system program. Without it the test skips, which CI counts as a failure."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")
