import itertools

import pytest

from fleet.nodes import id_of, owner_of, running_fleet

_numbers = itertools.count()


@pytest.fixture
def fleet(tmp_path):
    """With no node yet."""
    with running_fleet(tmp_path) as found:
        yield found


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Two nodes that last, for tests that keep to their own `project` and end neither."""
    with running_fleet(tmp_path_factory.mktemp("fleet")) as found:
        found.nodes = found.pair()
        yield found


@pytest.fixture
def project():
    return f"p{next(_numbers)}"


@pytest.fixture
def sides(shared, project):
    """The owner of the new workspace `w` of the project, and the other node."""
    first, second = shared.nodes
    first.client.open(f"{project}/w")
    return (first, second) if owner_of(first, f"{project}/w")[1] == id_of(first) else (second, first)
