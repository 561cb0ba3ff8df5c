import random
from urllib.parse import urlsplit

import httpx
import pytest

import workstead
from helpers import eventually
from links.remote import Remote, get
from serving import bearer, serving


@pytest.fixture
def remote(server, project):
    return Remote(server, f"{project}/w")


def copies(home):
    return [path for path in home.glob("links/*/*/*") if len(path.name) == 64]


def test_a_link_outlasts_edits_undo_gc_a_restart_and_archiving_and_wakes_nothing(home, tmp_path):
    with serving(home) as server:
        remote = Remote(server, "acme/w")
        link = urlsplit(remote.publish("card.txt", "first"))
        remote.call("history/undo")
        assert get(remote.publish("card.txt", "second")).text == "second"
    workstead.Home().gc(keep_steps=0, keep_seconds=0)
    (tmp_path / "archives").mkdir()
    database = home / "workspaces/acme/w/workspace.db"
    with serving(home, "--archive-to", tmp_path / "archives", "--archive-after", 0.1) as server:
        eventually(lambda: not database.exists(), 60)
        url = f"{server.url}{link.path}?{link.query}"
        assert get(url).text == "first"
        assert not database.exists()
        server.http.delete("/v1/workspaces/acme/w").raise_for_status()
        assert get(url).status_code == 404


def test_a_link_dies_with_its_workspace_even_if_another_takes_the_name(server, project, remote):
    link = remote.publish("a.txt", "same")
    remote.call("fork", name=f"{project}/fork")
    server.http.delete(f"/v1/workspaces/{project}/fork").raise_for_status()
    assert get(link).text == "same"
    server.http.delete(remote.path).raise_for_status()
    assert not (server.home / "links" / project / "w").exists()
    assert get(Remote(server, f"{project}/w").publish("a.txt", "same")).text == "same"
    assert get(link).status_code == 404


def test_each_link_expires_in_its_own_time_and_gc_takes_the_copy_after_the_last(serve, home):
    remote = Remote(serve(), "acme/w")
    long, short, other = (
        remote.publish("a", "x"),
        remote.publish("a", "x", expires=1),
        remote.publish("b", "y", expires=1),
    )
    assert len(copies(home)) == 2
    eventually(lambda: get(short).status_code == get(other).status_code == 404)
    assert "expired" in get(short).json()["error"]["message"]
    workstead.Home().gc()
    assert [path.read_text() for path in copies(home)] == ["x"]
    assert get(long).text == "x"


def test_no_part_of_a_link_can_be_changed(server, project, remote):
    link, other = remote.publish("a.txt", "a"), remote.publish("b.txt", "b")
    Remote(server, f"{project}/v").publish("a.txt", "a")
    changes = [("a.txt", "a.html"), ("expires=", "expires=9"), ("/w/", "/v/"), ("signature=", "signature=é")]
    for old, new in [*changes, (link.split("/")[-2], other.split("/")[-2]), (link[link.index("?") :], "")]:
        assert get(link.replace(old, new)).status_code == 404, new


def test_ranges_and_head(remote):
    content = random.Random(1).randbytes(3_000_000)
    link = remote.publish("film.mp4", content)
    assert get(link).content == content
    for asked, part in [("5-9", content[5:10]), ("-4", content[-4:]), ("100-", content[100:])]:
        answer = get(link, headers={"Range": f"bytes={asked}"})
        assert (answer.status_code, answer.content) == (206, part)
    assert get(link, headers={"Range": "bytes=3000000-"}).status_code == 416
    head = httpx.head(link, trust_env=False).headers
    assert (head["content-length"], head["content-type"]) == ("3000000", "video/mp4")


@pytest.mark.parametrize("path", ["crêpes 100% #1?.txt", 'a"\r\nSet-Cookie: x=1.txt', "/tmp/a\\b.txt", "empty.txt"])
def test_any_name_works(remote, path):
    content = "" if path == "empty.txt" else "\ufeffé\r\n"
    answer = get(remote.publish(path, content))
    assert (answer.content, answer.headers["content-type"]) == (content.encode(), "text/plain; charset=utf-8")
    assert not answer.cookies


def test_what_cannot_be_published_is_refused_with_its_cause(server, project, remote):
    remote.write("secret.env", "x")
    remote.write("folder/a", "x")
    remote.call("fs/symlink", target="secret.env", path="alias")
    remote.call("policy/set", hidden=["*.env"])
    for path, status in [("missing", 404), ("folder", 409), ("secret.env", 404), ("alias", 404), ("/etc/passwd", 403)]:
        assert remote.post("publish", path=path).status_code == status, path
    for expires in (0, -1, 8 * 86400):
        assert "a week" in remote.post("publish", path="folder/a", expires=expires).text
    reader = bearer(server.new_token(project=project, read_only=True))
    assert server.http.post(f"{remote.path}/publish", json={"path": "folder/a"}, headers=reader).status_code == 403
    assert "publish" not in [tool["name"] for tool in server.http.get(f"{remote.path}/tools", headers=reader).json()]
    assert not (server.home / "links" / project).exists()


def test_published_bytes_are_bounded_and_expiry_makes_room(remote):
    remote.call("policy/set", max_total_bytes=250_000)
    first = remote.publish("f", "a" * 100_000)
    second = remote.publish("f", "b" * 100_000, expires=3)
    remote.write("f", "c" * 100_000)
    assert "250,000 bytes" in remote.post("publish", path="f").text
    assert get(remote.publish("f", "a" * 100_000)).content == get(first).content  # it takes no more room
    eventually(lambda: get(second).status_code == 404)
    assert get(remote.publish("f", "c" * 100_000)).text == "c" * 100_000
    assert [record["outcome"] for record in remote.records("publish")] == ["ok", "ok", "denied", "ok", "ok"]


def test_the_tool_gives_a_link_and_the_audit_does_not(remote):
    remote.write("out/card.txt", "recipe")
    link = remote.call("tools/publish", path="out\\card.txt")["text"].split()[-1]
    assert get(link).text == "recipe"
    assert remote.call("tools/publish", path="missing")["is_error"]
    assert [record["target"] for record in remote.records("read")] == ["/workspace/out/card.txt"]
    assert [record["outcome"] for record in remote.records("publish")] == ["ok", "error"]
    assert link.rpartition("=")[2] not in str(remote.call("audit/records"))


def test_a_link_has_the_address_by_which_its_caller_reached_the_server(server, remote):
    remote.write("a", "a")
    params = {"name": "publish", "arguments": {"path": "a"}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"host": "box.example.com:81", "accept": "application/json, text/event-stream"}
    for route, body in [("publish", {"path": "a"}), ("tools/publish", {"path": "a"}), ("mcp", call)]:
        answer = server.http.post(f"{remote.path}/{route}", json=body, headers=headers)
        assert "http://box.example.com:81/links/" in answer.text
