import pytest

import workstead
from router.twins import Twins
from workstead.backends import Container, Shell


@pytest.fixture(scope="module")
def warm_pair(tmp_path_factory):
    home = tmp_path_factory.mktemp("twins")
    with (
        workstead.open("ours", home=home, backends=[Shell(), Container(sleep_after=60)]) as ours,
        workstead.open("theirs", home=home, backends=[Container(sleep_after=60)]) as theirs,
    ):
        yield ours, theirs


@pytest.fixture
def twins(warm_pair):
    return Twins(*warm_pair)
