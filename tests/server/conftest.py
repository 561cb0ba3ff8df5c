import itertools
from contextlib import ExitStack

import pytest

from serving import serving

_numbers = itertools.count()


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Shared, since starting one takes a second. Keep to your own `project`."""
    with serving(tmp_path_factory.mktemp("server") / "home") as served:
        yield served


@pytest.fixture
def project():
    return f"p{next(_numbers)}"


@pytest.fixture
def serve(home):
    """Starts a server of the test's own, on its home, with the flags given."""
    with ExitStack() as servers:
        yield lambda *flags, **options: servers.enter_context(serving(home, *flags, **options))


@pytest.fixture
def at(server, project):
    """The path of a new workspace on the shared server."""
    path = f"/v1/workspaces/{project}/w"
    server.http.put(path).raise_for_status()
    return path
