import gzip
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

import workstead
from helpers import cli, folder_of, stored_tree
from workstead.backends import Shell

SECRET = b"hunter2-and-then-some"


def test_an_archive_opens_in_another_home_with_history_and_settings(home, tmp_path):
    with workstead.open("origin", backends=[Shell(id="mine")]) as origin:
        origin.fs.write_bytes("blob", os.urandom(600_000))
        origin.fs.link("blob", "/home/agent/hard")
        origin.fs.write_text("text", "compressible\n" * 200_000)
        with origin.fork("fork") as ws:
            ws.history.snapshot("start")
            start = stored_tree(ws)
            result = ws.run("rm blob; echo 1 > f; echo done", backend="mine")
            end, steps = stored_tree(ws), ws.history.steps()
            assert cli("archive", "fork", tmp_path / "archive").returncode == 0
    assert (tmp_path / "archive").stat().st_size < 700_000
    shutil.rmtree(home)
    assert cli("unarchive", "far/away", tmp_path / "archive", "--home", tmp_path / "other").returncode == 0
    with workstead.open("far/away", home=tmp_path / "other", create=False) as ws:
        assert (stored_tree(ws), ws.history.steps()) == (end, steps)
        assert ws.runtime.get(result.id).result().stdout == "done\n"
        ws.history.restore("start")
        assert stored_tree(ws) == start and ws.run("echo 1", backend="mine").stdout == "1\n"
        assert ws._ledger.store.database.query("PRAGMA journal_mode") == [("wal",)]
        assert ws._ledger.store.database.query("PRAGMA auto_vacuum") == [(2,)]


def edited(sql):
    def edit(data, tmp_path):
        (tmp_path / "edited").write_bytes(gzip.decompress(data))
        with closing(sqlite3.connect(tmp_path / "edited", isolation_level=None)) as connection:
            connection.execute(sql)
        return gzip.compress((tmp_path / "edited").read_bytes())

    return edit


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data, _: b"", "ends early"),
        (lambda data, _: data[: len(data) // 2], "ends early"),
        (lambda data, _: data[:-1], "ends early"),
        (lambda data, _: data[:-5000] + bytes([data[-5000] ^ 1]) + data[-4999:], "damaged"),
        (lambda data, _: b"PK\3\4 a zip file", "not a Workstead archive"),
        (lambda data, _: gzip.compress(b"a tar file" * 1000), "damaged"),
        (lambda data, _: gzip.compress(b""), "not Workstead's"),
        (edited("PRAGMA application_id = 7"), "not Workstead's"),
        (edited("PRAGMA user_version = 2"), "version 2.*Upgrade"),
        (edited("DELETE FROM chunks"), "Rule 10"),
        (edited("DROP TABLE snapshots"), "damaged"),
    ],
)
def test_a_spoilt_archive_is_refused_and_leaves_nothing(ws, home, tmp_path, spoil, message):
    ws.fs.write_bytes("f", os.urandom(50_000))
    workstead.Home().archive("acme/test", archive := tmp_path / "saved.gz")
    archive.write_bytes(spoil(archive.read_bytes(), tmp_path))
    with pytest.raises(workstead.FormatError, match=message) as refusal:
        workstead.Home().unarchive("acme/new", archive)
    assert "saved.gz" in str(refusal.value)
    assert workstead.Home().list() == ["acme/test"] and list(home.glob("work/*/")) == []


def test_neither_way_overwrites_a_workspace(ws, home, tmp_path):
    for destination in (tmp_path, tmp_path / "missing/archive", folder_of(home) / "workspace.db"):
        with pytest.raises(workstead.InvalidArgumentError, match="cannot be the archive"):
            workstead.Home().archive("acme/test", destination)
    workstead.Home().archive("acme/test", tmp_path / "archive")
    ws.fs.write_text("f", "newer")
    with pytest.raises(workstead.InvalidArgumentError, match="exists already"):
        workstead.Home().unarchive("acme/test", tmp_path / "archive")
    assert ws.fs.read_text("f") == "newer"


def archived_bytes(name, tmp_path):
    workstead.Home().archive(name, tmp_path / "archive")
    return gzip.decompress((tmp_path / "archive").read_bytes())


@pytest.mark.parametrize("in_a_lower_layer", [False, True])
def test_nothing_is_left_of_a_file_deleted_before_the_template(ws, tmp_path, in_a_lower_layer):
    ws.fs.write_bytes(SECRET, SECRET)
    ws.fs.write_text("f", "kept content")
    if in_a_lower_layer:
        ws.save_template("base")
    ws.fs.remove(SECRET)
    ws.save_template("base")
    workstead.open("acme/new", template="base").close()
    data = archived_bytes("acme/new", tmp_path)
    assert b"kept content" in data and SECRET not in data


def test_nothing_is_left_of_what_gc_forgot(ws, tmp_path):
    ws.fs.write_text("f", "kept content")
    ws.fs.write_bytes(SECRET, SECRET * 20)
    ws.fs.remove(SECRET)
    ws.fs.mkdir("d")
    ws.close()
    workstead.Home().gc(keep_steps=1, keep_seconds=0)
    data = archived_bytes("acme/test", tmp_path)
    assert b"kept content" in data and SECRET not in data
