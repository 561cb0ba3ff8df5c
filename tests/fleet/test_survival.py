"""What was acknowledged is there on another node, when the first has died without a word."""

import os
import random
import subprocess
import time

import httpx
import pytest

import workstead
from fleet.nodes import kill, metric, owner_of, running_fleet, stop
from helpers import eventually, stored_tree
from serving import bearer
from workstead._fleet import heads
from workstead._fleet.bucket import Found
from workstead._home.names import Name


@pytest.fixture(scope="module")
def after(tmp_path_factory):
    """One node does everything and is killed. Another then starts, with an empty disk."""
    with running_fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        first = fleet.start(lease=4)
        ws, then = first.client.open("acme/w"), {}
        ws.fs.write_bytes("large", random.Random(0).randbytes(9 << 20))
        ws.run(
            "mkdir -p d/e && echo made > d/e/f && ln -s d/e link && ln d/e/f hard && echo x > /tmp/t",
            backend="container",
        )
        ws.run("total = 41", backend="python")
        ws.history.snapshot("early")
        ws.fs.write_text("note", "published")
        then["link"] = ws.publish("note").removeprefix(first.url)
        ws.policy.set(hidden=["*.key"])
        ws.egress.set(allow=["example.com"])
        with pytest.raises(PermissionError):
            ws.fs.write_text("a.key", "")
        ws.save_template("base")
        ws.fork("acme/fork").fs.write_text("note", "forked")
        ws.artifacts.create("work")
        ws.artifacts.push("work", "d")
        first.client.open("acme/gone").fs.write_text("private", "never again")
        first.client.delete("acme/gone")
        then["kept"], revoked = first.client.tokens.create(project="acme").secret, first.client.tokens.create()
        first.client.tokens.revoke(revoked.id)
        then["revoked"] = revoked.secret
        then["run"] = ws.runtime.exec("sleep 600", backend="container").id
        body, key = {"source": "echo once >> count; sleep 600"}, {"Idempotency-Key": "k"}
        first.client.open("acme/keyed")
        assert first.http.post("/v1/workspaces/acme/keyed/runs?wait=0", json=body, headers=key).status_code == 202
        then |= {"tree": stored_tree(ws), "steps": ws.history.steps(), "hash": ws.audit.verify().hash}
        kill(first)
        node = fleet.start(lease=4)
        node.then, node.keyed, node.bucket = then, (body, key), fleet.bucket
        node.ws = node.client.open("acme/w", create=False)
        yield node


def test_files_and_history(after):
    assert stored_tree(after.ws) == after.then["tree"]
    assert [each.id for each in after.ws.history.steps()][:-1] == [each.id for each in after.then["steps"]]
    assert "note" not in after.ws.history.at("early").listdir(".")
    assert after.client.fsck("acme/w") == []
    assert owner_of(after, "acme/w")[0] == 2


def test_settings_and_variables_with_a_word_on_what_was_left_behind(after):
    assert list(after.ws.egress.get().allow) == ["example.com"]
    result = after.ws.run("total + 1", backend="python")
    assert result.value == 42
    assert any("/tmp is empty" in notice for notice in result.notices)
    assert after.ws.run("ls /tmp").notices == []


def test_a_run_that_died_is_lost_and_is_not_replayed(after):
    assert after.ws.runtime.get(after.then["run"]).result().status == "lost"
    body, key = after.keyed
    assert after.http.post("/v1/workspaces/acme/keyed/runs?wait=5", json=body, headers=key).json()["status"] == "lost"


def test_the_audit(after):
    assert after.ws.audit.verify(after.then["hash"]).problems == []
    assert [each.target for each in after.ws.audit.records(outcome="denied")] == ["/workspace/a.key"]


def test_a_deleted_workspace_leaves_only_its_log(after):
    with pytest.raises(workstead.NotFoundError):
        after.client.open("acme/gone", create=False)
    assert "acme/gone" not in after.client.list()
    assert after.client.audit("acme/gone").records()[-1].op == "delete_workspace"
    again = after.client.open("acme/gone")
    assert again.fs.listdir(".") == []
    again.fs.write_text("new", "")
    assert again.audit.verify().problems == []


def test_tokens(after):
    statuses = [after.http.get("/v1/token", headers=bearer(after.then[key])).status_code for key in ("kept", "revoked")]
    assert statuses == [200, 401]


def test_links(after):
    assert httpx.get(after.url + after.then["link"], trust_env=False).text == "published"


def test_templates_and_forks_are_fetched_once(after):
    assert after.client.open("acme/fork").fs.read_text("note") == "forked"
    for number in range(3):
        assert after.client.open(f"acme/new{number}", template="base").fs.read_text("d/e/f") == "made\n"
    fetched = [each.key for each in after.bucket.requests if each.method == "GET" and each.key.startswith("layers/")]
    assert len(fetched) == len(set(fetched)) == metric(after, "layers_fetched_total") > 0


def test_artifacts(after, tmp_path):
    url = after.url.replace("//", f"//git:{after.then['kept']}@") + "/git/acme/work.git"
    subprocess.run(["git", "clone", "-q", url, tmp_path / "clone"], check=True, env=os.environ | {"no_proxy": "*"})
    assert (tmp_path / "clone/e/f").read_text() == "made\n"


def test_a_node_does_not_trust_its_own_old_disk(fleet, home):
    first = fleet.start(home=home)
    first.client.open("acme/w").fs.write_text("f", "old")
    stop(first)
    second = fleet.start()
    second.client.open("acme/w").fs.write_text("f", "new")
    stop(second)
    assert fleet.start(home=home).client.open("acme/w").fs.read_text("f") == "new"


def test_idle_workspaces_leave_the_disk_and_gc_reaches_them(fleet):
    node = fleet.start("--archive-after", 0.2)
    node.client.open("acme/idle").fs.write_text("f", "kept")
    node.client.open("acme/brief", ttl=0.5).run("true")
    eventually(lambda: not any(node.home.glob("fleets/*/workspaces/acme/*")))
    listed = node.http.get("/v1/workspaces?details=true").json()["items"]
    assert [(each["state"], each["usage"]["stored_bytes"]) for each in listed] == [("archived", 0), ("archived", 4)]
    time.sleep(0.5)
    assert node.client.gc().workspaces_deleted == ["acme/brief"]
    result = node.client.open("acme/idle").run("cat f")
    assert (result.stdout, result.notices, node.client.list()) == ("kept", [], ["acme/idle"])


@pytest.mark.parametrize("harm", ["missing", "garbled"])
def test_a_damaged_copy_is_refused_and_not_served_short(fleet, harm):
    node = fleet.start("--archive-after", 0.2)
    for name in "ab":
        node.client.open("acme/w").fs.write_bytes(name, os.urandom(20_000))
    eventually(lambda: not any(node.home.glob("fleets/*/workspaces/acme/*")))
    key = max(sizes := fleet.bucket.sizes("parts/"), key=sizes.get)
    content = fleet.bucket.read(key)
    if harm == "missing":
        fleet.bucket.client.delete_object(Bucket=fleet.bucket.name, Key=f"fleet/{key}")
    else:
        fleet.bucket.write(key, content[:9000] + bytes(100) + content[9100:])
    with pytest.raises(workstead.FormatError, match="in the bucket is damaged"):
        node.client.open("acme/w")
    fleet.bucket.write(key, content)
    assert node.client.open("acme/w").fs.listdir(".") == ["a", "b"]
    eventually(lambda: not any(node.home.glob("fleets/*/workspaces/acme/*")))
    fleet.bucket.write(key, b"ruined")
    node.client.delete("acme/w")
    assert node.client.list() == [] and node.client.audit("acme/w").records()[-1].op == "delete_workspace"


def test_a_ttl_runs_from_the_last_use_on_any_node(fleet):
    first = fleet.start("--archive-after", 0.2)
    first.client.open("acme/w", ttl=3600)
    eventually(lambda: head_of(fleet).summary.get("used"))
    stop(first)
    second = fleet.start()
    second.client.open("acme/w")
    kill(second)
    assert "used" not in head_of(fleet).summary


def head_of(fleet):
    return heads.decoded(Name("acme", "w"), Found(fleet.bucket.read("heads/acme!w"), "")).head


def test_meters_go_to_the_bucket_while_a_quiet_run_goes_on(fleet):
    fleet.start().client.open("acme/w").runtime.exec("sleep 60", backend="container")
    eventually(lambda: head_of(fleet).summary["counters"].get("container_seconds", 0) > 3)


def test_gc_removes_what_a_deletion_had_to_leave(fleet):
    node = fleet.start()
    node.client.open("acme/w").fs.write_bytes("f", os.urandom(50_000))
    with fleet.bucket.failing(lambda request: request.method == "POST"):
        node.client.delete("acme/w")
        eventually(lambda: head_of(fleet).owner is None)
    assert sum(fleet.bucket.sizes("parts/").values()) > 50_000
    eventually(lambda: node.client.gc() and sum(fleet.bucket.sizes("parts/").values()) < 5000)
    assert node.client.audit("acme/w").verify().problems == []
