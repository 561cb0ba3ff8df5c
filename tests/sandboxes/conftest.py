"""E2B's unmodified SDK, pointed at a real server."""

import itertools
import os
from contextlib import ExitStack, suppress

import pytest
from e2b import Sandbox

import workstead
from serving import serving

_numbers = itertools.count()


def settings_for(server, key):
    return {"E2B_API_URL": server.url, "E2B_SANDBOX_URL": server.url, "E2B_DOMAIN": "localhost", "E2B_API_KEY": key}


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("e2b") / "home") as served:
        yield served


@pytest.fixture
def project():
    return f"team-{next(_numbers)}"


@pytest.fixture
def point_at(monkeypatch):
    def point(server, key):
        for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("E2B_")]:
            monkeypatch.delenv(name)
        for name, value in settings_for(server, key).items():
            monkeypatch.setenv(name, value)

    return point


@pytest.fixture(autouse=True)
def key(server, project, point_at):
    """An admin's of the test's own project, which the SDK uses unless it is given another."""
    point_at(server, key := server.new_token(name="product", project=project, admin=True))
    return key


@pytest.fixture
def create():
    """`Sandbox.create`, and each is killed afterwards."""

    def kill(sandbox):
        with suppress(Exception):  # its server or its key may be gone
            sandbox.kill(retries=0)

    def make(*arguments, **options):
        made.callback(kill, sandbox := Sandbox.create(*arguments, **options))
        return sandbox

    with ExitStack() as made:
        yield make


@pytest.fixture
def sandbox(create):
    return create()


@pytest.fixture
def admin(server):
    with workstead.connect(server.url, server.token) as client:
        yield client


def name_of(sandbox):
    return "/".join(sandbox.sandbox_id.rsplit("-", 1))
