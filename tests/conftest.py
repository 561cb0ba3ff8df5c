from contextlib import nullcontext

import pytest

import remotely
import workstead
from serving import serving

pytest.register_assert_rewrite("workstead.testing")


def pytest_generate_tests(metafunc):
    if remotely.is_chosen(metafunc.module, metafunc.function, metafunc.fixturenames):
        metafunc.parametrize("where", ["local", "remote"])


@pytest.fixture
def where():
    """`remotely.py` says which tests run as `remote` too."""
    return "local"


@pytest.fixture(scope="session")
def server_of_remote_runs(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("remote") / "home") as served:
        yield served


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, where, request):
    server = request.getfixturevalue("server_of_remote_runs") if where == "remote" else None
    path = server.home if server else tmp_path / "home"
    monkeypatch.setenv("WORKSTEAD_HOME", str(path))
    with remotely.in_place_of_local(server, monkeypatch) if server else nullcontext():
        yield path


@pytest.fixture
def backends():
    """Parametrize this to give `ws` others than those installed."""


@pytest.fixture
def ws(backends):
    with workstead.open("acme/test", backends=backends) as workspace:
        yield workspace
