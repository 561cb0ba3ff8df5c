import pytest

from git.server import served_repository


@pytest.fixture
def remote(tmp_path):
    with served_repository(tmp_path) as state:
        yield state
