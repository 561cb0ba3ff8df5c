"""Idle workspaces go to a bucket, and come back on use. tests/crashes interrupts that at every write."""

import json
import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import workstead
from archiving import departure, is_archived, send_away
from helpers import cli, eventually, folder_of
from mounts.conftest import bucket, no_aws_settings, s3_server  # noqa: F401
from serving import serving
from workstead._home.bucket.leaving import unused_since

NAME, AT = "acme/test", "/v1/workspaces/acme/test"


@pytest.fixture
def s3(bucket, monkeypatch):  # noqa: F811
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.server.endpoint)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    return bucket


@pytest.fixture
def shelf(tmp_path):
    (tmp_path / "shelf").mkdir()
    return tmp_path / "shelf"


def make(name=NAME, **options):
    with workstead.open(name, **options) as ws:
        ws.fs.write_text("a.txt", "kept")


def read(name=NAME, **options):
    with workstead.open(name, **options) as ws:
        return ws.fs.read_text("a.txt")


def keys(s3):
    return list(s3.stored.keys)


def refuse(s3, *methods):
    s3.server.refuses = lambda method, query: method in methods


def states(server):
    return {each["name"]: each["state"] for each in server.http.get("/v1/workspaces").json()["items"]}


def test_all_comes_back_but_tmp(s3, home):
    def facts(ws):
        steps = [(step.id, step.op, step.changes) for step in ws.history.steps()]
        return steps, ws.history.snapshots(), ws.history.at("early").read_text("a.txt"), ws.policy.get()

    with workstead.open(NAME) as ws:
        ws.fs.write_text("a.txt", "early")
        ws.history.snapshot("early")
        ws.policy.set(read_only=["*.lock"])
        ws.secrets.grant("KEY", "a-secret-value", hosts=["example.invalid"])
        placeholder = ws.run("echo kept > a.txt; touch /tmp/t; echo $KEY", backend="container").stdout
        before = facts(ws)
    send_away(s3.url)

    assert {path.name for path in folder_of(home).iterdir() if path.suffix != ".lock"} == {"archived.json"}
    assert len(keys(s3)) == 1
    with workstead.open(NAME) as ws:
        assert facts(ws) == before
        assert ws.run("cat a.txt; ls -A /tmp; echo $KEY", backend="container").stdout == f"kept\n{placeholder}"
        assert placeholder.startswith("workstead-secret-")
        assert ws.usage().runs == {"container": 2}
        assert ws.audit.verify() and ws.audit.alerts() == []
    assert keys(s3) == [] and not list(home.glob("leftovers/*"))


def test_looking_at_one_needs_no_bucket_and_gives_the_same_answers(s3):
    def answers():
        usage, audit = replace(home.usage(NAME), lifetime_seconds=0), home.audit(NAME)
        return home.list(), usage, home.health(NAME), audit.records(), audit.verify(), home.gc().skipped

    home = workstead.Home()
    with workstead.open(NAME) as ws:
        ws.run("echo kept > a.txt")
    before = answers()
    send_away(s3.url)
    s3.server.requests.clear()
    assert answers() == before
    assert is_archived() and s3.server.requests == []
    assert "archived" in home.gc(keep_steps=0).skipped[NAME]


def test_a_log_that_was_cut_back_with_its_head_is_still_found_out(shelf, home):
    make()
    shutil.copytree(home / "audit", shelf / "earlier")
    make()
    send_away(shelf)
    shutil.copytree(shelf / "earlier", home / "audit", dirs_exist_ok=True)
    assert not workstead.Home().audit(NAME).verify()


def test_fsck_and_archive_read_it_where_it_is(shelf, tmp_path):
    make()
    send_away(shelf)
    assert cli("fsck", NAME).returncode == cli("archive", NAME, tmp_path / "out.gz").returncode == 0
    assert is_archived()
    workstead.Home().unarchive("acme/copy", tmp_path / "out.gz")
    assert read("acme/copy") == "kept"
    assert cli("cat", NAME, "a.txt").stdout == b"kept"
    assert workstead.Home().audit(NAME).verify() and workstead.Home().audit(NAME).records(op="archive")


def test_a_thin_fork_costs_only_its_own_changes_and_keeps_its_layers(shelf, home):
    large = random.Random(0).randbytes(3 << 20)
    with workstead.open("acme/origin") as ws:
        ws.fs.write_bytes("large", large)
        ws.save_template("base")
    make(template="base")
    send_away(shelf)
    assert sum(path.stat().st_size for path in shelf.iterdir()) < 10_000

    workstead.Home().delete("acme/origin")
    workstead.Home().delete_template("acme/base")
    assert workstead.Home().gc().layers_deleted == 0 and is_archived()
    with workstead.open(NAME) as ws:
        assert ws.fs.read_bytes("large") == large


def test_it_keeps_its_image(shelf):
    from workstead._home import pins

    layout, digest = workstead.Home()._layout, "sha256:" + "0" * 64
    name, pinned = pins.Name.parse(NAME), [{"image": {"digest": digest, "name": None}}]
    make()
    with pins.pinning(layout, name, pinned, present=False), layout.opened(name) as store:
        store.set_setting("backends", pinned)
    send_away(shelf)
    assert list(pins.users(layout, digest)) == [f"the workspace {NAME}"] and is_archived()


def test_a_large_one_goes_in_parts(s3):
    large = random.Random(0).randbytes(20 << 20)
    with workstead.open(NAME) as ws:
        ws.fs.write_bytes("large", large)
    send_away(s3.url)
    assert any("partNumber=2" in query for *_, query in s3.server.requests)
    with workstead.open(NAME) as ws:
        assert ws.fs.read_bytes("large") == large


def test_its_ttl_runs_on_and_takes_the_object_too(shelf, home):
    make(ttl=3600)
    make("acme/brief", ttl=0.01)
    for name in (NAME, "acme/brief"):
        send_away(shelf, name)
    time.sleep(0.02)
    assert workstead.Home().gc().workspaces_deleted == ["acme/brief"]
    assert [path.name.split("+")[1] for path in shelf.iterdir()] == ["test"] and is_archived()


def test_deleting_removes_the_object_at_once_or_by_a_later_gc(s3, caplog):
    home = workstead.Home()
    for name in ("acme/a", "acme/b"):
        make(name)
        send_away(s3.url, name)
    home.delete("acme/a")
    assert len(keys(s3)) == 1
    assert home.audit("acme/a").verify() and home.audit("acme/a").records()[-1].detail is None

    refuse(s3, "DELETE", "POST")
    home.delete("acme/b")
    assert "may still be in the bucket" in caplog.text
    assert home.list() == [] and "bucket" in home.gc().skipped and len(keys(s3)) == 1
    refuse(s3)
    assert home.gc().skipped == {} and keys(s3) == []


@pytest.mark.parametrize("methods", [["PUT"], ["GET"]], ids=["not written", "not read back"])
def test_it_stays_unless_the_upload_is_verified(s3, methods):
    make()
    refuse(s3, *methods)
    with pytest.raises(workstead.UnavailableError):
        send_away(s3.url)
    assert not is_archived() and keys(s3) == [] and read() == "kept"


def test_a_write_during_the_upload_keeps_it_here(shelf):
    make()
    with departure(shelf) as leaving:
        leaving.copy()
        leaving.upload()
        with workstead.open(NAME) as ws:
            ws.fs.write_text("a.txt", "newer")
            with pytest.raises(workstead.BusyError):
                leaving.finish()
        assert workstead.Home().gc().skipped == {} and len(list(shelf.iterdir())) == 1
        with pytest.raises(workstead.BusyError):
            leaving.finish()
    assert read() == "newer" and list(shelf.iterdir()) == []


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (lambda path, other: path.unlink(), workstead.UnavailableError),
        (lambda path, other: path.write_bytes(path.read_bytes()[:-100]), workstead.FormatError),
        (lambda path, other: path.write_bytes(other.read_bytes()), workstead.FormatError),
    ],
    ids=["missing", "cut short", "another's"],
)
def test_a_spoilt_object_is_an_error_and_never_a_new_workspace(shelf, spoil, error):
    for name in (NAME, "acme/other"):
        make(name)
        send_away(shelf, name)
    other, path = sorted(shelf.iterdir())
    whole = path.read_bytes()
    spoil(path, other)
    for attempt in (read, lambda: workstead.Home().fsck(NAME)):
        with pytest.raises(error, match="acme/test is archived, and its copy in the bucket") as raised:
            attempt()
        assert str(shelf) not in str(raised.value)
    path.write_bytes(whole)
    assert read() == "kept"


def test_a_damaged_marker_is_an_error_and_gc_deletes_nothing_that_it_may_need(shelf, home):
    with workstead.open("acme/origin") as ws:
        ws.fork(NAME).close()
    workstead.Home().delete("acme/origin")
    send_away(shelf)
    (folder_of(home) / "archived.json").write_text("{")
    with pytest.raises(workstead.FormatError, match=r"archived\.json is damaged"):
        read()
    assert set(workstead.Home().gc().skipped) == {NAME, "layers"} and len(list(shelf.iterdir())) == 1


def test_many_who_come_at_once_download_it_once(s3):
    make()
    send_away(s3.url)
    s3.server.requests.clear()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(read, [NAME] * 8)) == {"kept"}
    assert len(s3.fetched()) == 1


def test_a_copy_of_the_home_leaves_the_object_to_the_original(shelf, home, tmp_path):
    make()
    send_away(shelf)
    shutil.copytree(home, tmp_path / "copy")
    assert read(home=tmp_path / "copy") == read() == "kept"


def test_only_those_long_unused_are_found(shelf, home):
    for name in ("acme/old", "acme/new", "acme/gone"):
        make(name)
    send_away(shelf, "acme/gone")
    for name in ("acme/old", "acme/gone"):
        os.utime(folder_of(home, name) / "open.lock", (0, 0))
    assert [str(name) for name in unused_since(workstead.Home()._layout, time.time() - 60)] == ["acme/old"]


def test_a_server_archives_the_idle_and_wakes_them_unseen(s3, serve, home):
    server = serve("--archive-to", f"{s3.url}/idle", "--archive-after", "0.3")
    once = {"json": {"source": "echo once >> a.txt"}, "headers": {"Idempotency-Key": "k"}}
    server.http.put("/v1/workspaces/acme/busy").raise_for_status()
    started = server.http.post("/v1/workspaces/acme/busy/runs", json={"source": "sleep 100 & echo up"})
    assert started.json()["exit_code"] == 0
    with workstead.open("acme/local"):
        server.http.put(AT).raise_for_status()
        first = server.http.post(f"{AT}/runs", **once).json()
        eventually(lambda: states(server)[NAME] == "archived")
        assert states(server) == {"acme/busy": "working", "acme/local": "hibernated", NAME: "archived"}

        refuse(s3, "GET", "HEAD")
        answer = server.http.put(AT)
        assert (answer.status_code, answer.json()["error"]["code"]) == (424, "unavailable")
        assert "is archived" in answer.text and s3.name not in answer.text
        assert server.http.get(f"{AT}/usage").json()["runs"] == {"shell": 1}
        refuse(s3)

        server.process.kill()
        server.process.wait()
        server = serve()  # which needs no flag to bring it back, and remembers no run
        assert server.http.post(f"{AT}/runs", **once).json()["id"] == first["id"]
        assert server.http.get(f"{AT}/files/a.txt").text == "once\n"


def test_no_write_is_lost_while_workspaces_come_and_go(shelf, serve):
    server = serve("--archive-to", shelf, "--archive-after", "0.001")

    def agent(number):
        chance, at = random.Random(number), f"/v1/workspaces/acme/w{number}"
        server.http.put(at).raise_for_status()
        for step in range(4):
            server.http.put(f"{at}/files/{step}", content=b"%d" % step).raise_for_status()
            if step == 1:
                eventually(lambda: is_archived(f"acme/w{number}"))
            time.sleep(chance.uniform(0, 1.3))
        return [server.http.get(f"{at}/files/{step}").text for step in range(4)]

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(agent, range(12))) == [list("0123")] * 12
    assert [line for line in map(json.loads, server.log.read_text().splitlines()) if line["level"] != "info"] == []


def test_a_bucket_that_refuses_is_logged_and_tried_again(s3, home):
    make()
    refuse(s3, "PUT")
    with serving(home, "--archive-to", s3.url, "--archive-after", "0.1") as server:
        eventually(lambda: "Nothing is being archived" in server.log.read_text())
        assert "workstead_archive_failures_total 0.0" not in server.http.get("/metrics").text
        refuse(s3)
        eventually(is_archived)
    assert s3.secrets[1] not in server.log.read_text() + (folder_of(home) / "archived.json").read_text()


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("memory://idle", "cannot keep archives"),
        ("simplecache::s3://idle", "cannot keep archives"),
        ("{home}", "outside the home"),
        ("{home}-missing", "a folder that exists"),
        ("s3://key:secret@idle", "cannot hold credentials"),
        ("nonesuch://idle", "nonesuch"),
    ],
)
def test_a_place_that_could_not_keep_it_is_refused(url, complaint, home):
    make()
    with pytest.raises(workstead.Error, match=complaint):
        departure(url.format(home=home))


def test_a_time_without_a_place_is_refused():
    assert b"--archive-to" in cli("serve", "--port", "0", "--archive-after", "60").stderr
