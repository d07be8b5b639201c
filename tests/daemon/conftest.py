import pytest

from tests.support.daemon import DaemonProcess


@pytest.fixture
def daemon(tmp_path):
    """The real daemon, not yet configured or started."""
    with DaemonProcess(tmp_path) as process:
        yield process
