import shutil

import pytest

from soakd.storage.writer import Writer


@pytest.fixture(scope="session")
def blank_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("blank") / "soakd.db"
    Writer(path).close()
    return path


@pytest.fixture
def writer(blank_database, tmp_path):
    shutil.copy(blank_database, tmp_path / "soakd.db")
    with Writer(tmp_path / "soakd.db") as opened:
        yield opened
