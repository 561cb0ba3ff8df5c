"""Any node takes any request."""

import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from websockets.sync.client import connect

import workstead
from fleet.nodes import id_of, metric, owner_of, stop
from helpers import eventually
from serving import bearer


def test_files_both_ways_with_the_owner_remembered(shared, sides, project):
    owner, other = sides
    ws, content = other.client.open(f"{project}/w"), os.urandom(5 << 20)
    before, hits = len(shared.bucket.requests), metric(other, "owner_cache_hits_total")
    with ws.fs.open("\u00e9 %2F?.bin", "wb") as file:
        file.write(content)
    assert ws.fs.read_bytes("\u00e9 %2F?.bin") == owner.client.open(ws.name).fs.read_bytes("\u00e9 %2F?.bin") == content
    with pytest.raises(FileNotFoundError):
        ws.fs.read_text("missing")
    assert [each for each in shared.bucket.requests[before:] if each.node == other.key and not each.is_for_leases] == []
    assert metric(other, "owner_cache_hits_total") >= hits + 3
    assert owner_of(other, ws.name) == (1, id_of(owner))


def test_an_upload_that_is_cut_short_changes_nothing(sides, project):
    def pieces():
        yield bytes(1 << 20)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sides[1].http.put(f"/v1/workspaces/{project}/w/files/f", content=pieces())
    eventually(lambda: metric(sides[0], "requests_in_progress") == 1)
    assert sides[1].client.open(f"{project}/w").fs.listdir(".") == []


def test_output_as_it_comes_and_a_terminal(sides, project):
    other = sides[1]
    ws = other.client.open(f"{project}/w")
    run = ws.runtime.exec("echo ready; read line; echo got $line", stdin=workstead.PIPE, backend="container")
    assert next(iter(run)).data == b"ready\n"
    run.write("it\n")
    assert run.result().stdout == "ready\ngot it\n"
    run = ws.runtime.exec("read line; echo got $line", pty=True)
    url = f"{other.url.replace('http', 'ws')}/v1/workspaces/{ws.name}/runs/{run.id}/terminal"
    with connect(url, subprotocols=["workstead", f"bearer.{other.token}"], proxy=None) as terminal:
        terminal.send(b"keys\n")
        *output, last = list(terminal)
    assert b"got keys" in b"".join(output) and json.loads(last)["result"]["exit_code"] == 0


def test_a_preview_and_a_link(sides, project):
    owner, other = sides
    ws = other.client.open(f"{project}/w")
    ws.fs.write_bytes("page", content := os.urandom(1 << 20))
    run = ws.runtime.exec("python3 -m http.server 8000", backend="container")
    url = httpx.URL(ws.expose(8000)).copy_with(path="/page")
    assert url.port != httpx.URL(owner.client.open(ws.name).expose(8000)).port
    assert eventually(lambda: (got := httpx.get(url, trust_env=False)).is_success and got).content == content
    ws.unexpose(8000)
    assert httpx.get(url, trust_env=False).status_code == 403
    run.kill()
    assert (link := ws.publish("page")).startswith(other.url)
    assert httpx.get(link, trust_env=False).content == content


def test_a_caller_with_no_right_to_it_causes_no_search(shared, sides, project):
    other = sides[1]
    token, before = other.new_token(project="another"), len(shared.bucket.requests)
    for headers, status in ((bearer("wst_0"), 401), (bearer("guess"), 401), (bearer(token), 403)):
        assert other.http.put(f"/v1/workspaces/{project}/x", headers=headers).status_code == status
    assert other.http.get(f"/v1/workspaces/{project}/x").status_code == 404
    assert other.http.get(f"/links/{project}/x/{'0' * 64}/f").status_code == 404
    assert [each.method for each in shared.bucket.requests[before:] if each.key.endswith("!x")] == ["GET", "GET"]


def test_opening_without_creating_claims_no_name(shared, sides, project):
    before = len(shared.bucket.requests)
    for node in sides:
        assert node.client.open(f"{project}/w", create=False).fs.listdir() == []
        with pytest.raises(workstead.NotFoundError):
            node.client.open(f"{project}/x", create=False, ttl=60)
    assert [each.method for each in shared.bucket.requests[before:] if each.key.endswith("!x")] == ["GET", "GET"]


def test_git_clones_an_artifact_through_either_node(shared, sides, project, tmp_path):
    (ws := sides[0].client.open(f"{project}/w")).fs.write_text("site/f", "page")
    ws.artifacts.create("site")
    ws.artifacts.push("site", "site")
    for node in sides:
        url = node.url.replace("//", f"//git:{node.token}@") + f"/git/{project}/site.git"
        subprocess.run(["git", "clone", "-q", url, tmp_path / node.key], check=True, env=os.environ | {"no_proxy": "*"})
        assert (tmp_path / node.key / "f").read_text() == "page"
    assert len(sides[1].client.audit(f"{project}/artifacts.git").records(op="artifact_clone")) == 2


def test_a_token_is_revoked_on_every_node_at_once(shared):
    first, second = shared.nodes
    token = first.client.tokens.create()
    assert second.http.get("/v1/token", headers=bearer(token.secret)).status_code == 200
    assert token.id in [each.id for each in second.client.tokens.list()]
    first.client.tokens.revoke(token.id)
    assert second.http.get("/v1/token", headers=bearer(token.secret)).status_code == 401


def test_one_name_made_on_both_nodes_at_once_is_one_workspace(shared, project):
    def write(number):
        shared.nodes[number % 2].client.open(f"{project}/w{number // 6}").fs.write_text(str(number), "")

    with ThreadPoolExecutor(18) as threads:
        list(threads.map(write, range(18)))
    for number in range(3):
        assert len(shared.nodes[0].client.open(f"{project}/w{number}").fs.listdir(".")) == 6
        assert owner_of(shared.nodes[0], f"{project}/w{number}")[0] == 1


def test_a_fork_takes_a_name_only_if_no_node_has_it(sides, project):
    owner, other = sides
    (source := other.client.open(f"{project}/source")).fs.write_text("f", "forked")
    with pytest.raises(workstead.InvalidArgumentError, match="exists already"):
        source.fork(f"{project}/w")
    owner.client.delete(f"{project}/w")
    source.fork(f"{project}/w")
    assert owner.client.open(f"{project}/w").fs.read_text("f") == "forked"


def test_listings_and_templates_are_of_the_whole_fleet(sides, project):
    owner, other = sides
    for name in (f"{project}/w-2", f"{project}-b/a", f"{project}/a"):
        other.client.open(name)
    (ws := owner.client.open(f"{project}/w")).fs.write_text("f", "12345")
    assert owner.client.list(project) == [f"{project}/a", f"{project}/w", f"{project}/w-2"]
    page = other.http.get(f"/v1/workspaces?containing={project}&after={project}/a&limit=1&details=true").json()
    assert [(each["name"], each["state"], each["usage"]["stored_bytes"]) for each in page["items"]] == [
        (ws.name, "open", 5)
    ]
    assert page["next"] == ws.name and f"{project}-b/a" in other.client.list()
    for text in ("first", "second"):
        ws.fs.write_text("f", text)
        ws.save_template("base")
        assert other.client.open(f"{project}/{text}", template="base").fs.read_text("f") == text
    other.client.delete_template(f"{project}/base")
    with pytest.raises(workstead.NotFoundError):
        owner.client.open(f"{project}/third", template="base")


def test_pushes_from_both_nodes_at_once_all_land(shared, project):
    workspaces = [shared.nodes[number % 2].client.open(f"{project}/w{number}") for number in range(4)]
    assert len({owner_of(shared.nodes[0], ws.name)[1] for ws in workspaces}) == 2
    workspaces[0].artifacts.create("shared")

    def push(number):
        (ws := workspaces[number]).artifacts.create(f"own{number}")
        for _ in range(3):
            ws.fs.write_bytes("out/f", os.urandom(2000))
            pushed = ws.artifacts.push("shared", "out", branch=f"b{number}")
        return pushed.commit

    with ThreadPoolExecutor(4) as threads:
        commits = {f"b{number}": commit for number, commit in enumerate(threads.map(push, range(4)))}
    for ws in workspaces[:2]:
        assert {each.name: each.branches for each in ws.artifacts.list()} == {
            **{f"own{number}": {} for number in range(4)},
            "shared": commits,
        }
    workspaces[0].artifacts.delete("shared")
    workspaces[1].artifacts.restore("shared")
    workspaces[0].artifacts.clone("shared", "in", branch="b3")
    assert workspaces[0].fs.read_bytes("in/f") == workspaces[3].fs.read_bytes("out/f")
    shared.nodes[1].client.delete_artifact(f"{project}/shared", for_good=True)
    assert shared.bucket.sizes(f"artifacts/files/{project}/") == {}


def test_a_new_node_gets_new_load_though_nobody_calls_it(fleet):
    first = fleet.start(lease=8)
    for number in range(8):
        first.client.open(f"acme/old{number}")
    second = fleet.start(lease=8)
    assert len(first.http.get("/v1/fleet").json()["nodes"]) == 2
    owners = [owner_of(first, first.client.open(f"acme/new{number}").name)[1] for number in range(4)]
    assert set(owners) == {id_of(second)}
    assert owner_of(second, "acme/old0")[1] == id_of(first)


def test_a_drain_hands_over_and_no_write_fails(fleet):
    first, second = fleet.pair("--drain", 60)
    first.client.open("acme/busy"), first.client.open("acme/running")
    ws, done, written = second.client.open("acme/busy"), threading.Event(), []
    run = second.client.open("acme/running").runtime.exec("cat > f", stdin=workstead.PIPE, backend="container")

    def keep_writing():
        while not done.is_set() and len(written) < 5000:
            ws.fs.write_text(f"w{len(written)}", "")
            written.append(f"w{len(written)}")

    with ThreadPoolExecutor() as threads:
        writing = threads.submit(keep_writing)
        eventually(lambda: written)
        first.process.terminate()
        eventually(lambda: owner_of(second, "acme/busy") == (2, id_of(second)))
        assert owner_of(second, "acme/running")[0] == 1
        assert first.http.put("/v1/workspaces/acme/new").headers["workstead-owner"] == f"1 {id_of(second)}"
        run.write("finished")
        run.close_stdin()
        assert run.result().status == "completed"
        stop(first)
        done.set()
        writing.result()
    assert sorted(ws.fs.listdir(".")) == sorted(written)
    assert second.client.open("acme/running").fs.read_text("f") == "finished"
    assert metric(second, "takeovers_total") == 0
