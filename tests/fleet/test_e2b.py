"""E2B's unmodified SDK, on a fleet."""

import os

import httpx
import pytest
from e2b import Sandbox, SandboxNotFoundException

from fleet.nodes import kill
from helpers import eventually
from sandboxes.conftest import settings_for


@pytest.fixture
def point_at(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("E2B_")]:
        monkeypatch.delenv(name)

    def point(node, key):
        for name, value in settings_for(node, key).items():
            monkeypatch.setenv(name, value)

    return point


def listed():
    return {each.sandbox_id: each.state.value for each in Sandbox.list().next_items()}


def test_a_sandbox_through_another_node_and_after_its_own_has_died(fleet, point_at):
    first, second = fleet.pair(lease=4)
    point_at(first, key := first.new_token(project="acme", admin=True))
    ids = [Sandbox.create(envs={"WHO": "me"}, timeout=600).sandbox_id for _ in range(2)]
    point_at(second, key)
    sandbox = Sandbox.connect(ids[0])
    sandbox.files.write("f", "kept")
    assert sandbox.commands.run("cat f; echo $WHO").stdout == "keptme\n"
    assert httpx.get(sandbox.download_url("f"), trust_env=False).text == "kept"
    snapshot = sandbox.create_snapshot().snapshot_id
    Sandbox.kill(ids[1])
    with fleet.bucket.failing(lambda request: request.is_a_commit):
        assert second.http.delete(f"/sandboxes/{ids[0]}").status_code == 503
    sandbox.files.write("later", "it goes on")
    kill(first)
    assert listed() == {ids[0]: "running"}
    assert sandbox.commands.run("cat f; echo $WHO").stdout == "keptme\n"
    with pytest.raises(SandboxNotFoundException):
        Sandbox.connect(ids[1])
    copy = Sandbox.create(snapshot)
    assert copy.commands.run("cat f; echo $WHO").stdout == "keptme\n"
    sandbox.pause()
    assert listed() == {ids[0]: "paused", copy.sandbox_id: "running"}


def test_gc_ends_a_sandbox_that_timed_out_with_no_owner(fleet, point_at):
    first = fleet.start(lease=4)
    point_at(first, key := first.new_token(project="acme"))
    Sandbox.create(timeout=2)
    kill(first)
    point_at(second := fleet.start("--keep-killed", 0), key)
    eventually(lambda: listed() == {})
    assert len(second.client.list()) == 1
    eventually(lambda: second.client.gc() and second.client.list() == [])
    eventually(lambda: fleet.bucket.sizes("sandboxes/") == {})
