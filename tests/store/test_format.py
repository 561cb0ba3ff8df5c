import contextlib
import os
import sqlite3
import stat
import subprocess
import sys

import pytest

import workstead
from helpers import folder_of
from workstead._store import CHUNK_SIZE, schema


@contextlib.contextmanager
def raw(home):
    with contextlib.closing(sqlite3.connect(folder_of(home) / "workspace.db", isolation_level=None)) as connection:
        yield connection


def test_a_closed_workspace_is_one_private_sqlite_file(ws, home):
    ws.fs.write_text("f", "x")
    ws.close()
    assert [path.name for path in folder_of(home).iterdir() if path.stat().st_size] == ["workspace.db"]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [home, *home.rglob("*")]} == {0}
    with raw(home) as connection:
        pragmas = ("application_id", "user_version", "journal_mode", "integrity_check")
        assert [connection.execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas] == [0x57737464, 1, "wal", "ok"]


def test_equal_content_is_stored_once(ws, home):
    first, second = os.urandom(CHUNK_SIZE), os.urandom(CHUNK_SIZE)
    ws.fs.write_bytes("a", first + second + first)
    ws.fs.write_bytes("b", second + b"tail")
    with raw(home) as connection:
        assert sorted(len(data) for (data,) in connection.execute("SELECT data FROM chunks")) == [4, *[CHUNK_SIZE] * 2]


def test_every_revision_stays_readable(ws):
    store = ws._ledger.store
    for text in ("one", "two"):
        ws.fs.write_text("d/f", text)
    ws.fs.rename("d", "e")
    ws.fs.remove("e", recursive=True)

    def text_at(revision, path):
        node = store.tree(revision).find(path)
        return node and b"".join(store.chunks().read(node))

    assert [text_at(revision, b"/workspace/d/f") for revision in range(5)] == [None, b"one", b"two", None, None]
    assert text_at(3, b"/workspace/e/f") == b"two"
    moved = {delta.path: delta.kind for delta in store.deltas(1, 3) if delta.kind}
    assert moved == {b"/workspace/d": "removed", b"/workspace/d/f": "removed"} | {
        b"/workspace/e": "added",
        b"/workspace/e/f": "added",
    }


def test_a_newer_format_is_refused_by_name_and_left_alone(ws, home):
    ws.close()
    with raw(home) as connection:
        connection.execute(f"PRAGMA user_version = {schema.FORMAT_VERSION + 1}")
    before = (folder_of(home) / "workspace.db").read_bytes()
    with pytest.raises(workstead.FormatError, match=r"acme/test has format version 2.*Upgrade"):
        workstead.open("acme/test")
    assert (folder_of(home) / "workspace.db").read_bytes() == before


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda _: b"not a database" * 500, lambda data: data[:5000], lambda data: data[:-4096]]
)
def test_a_damaged_database_is_refused_by_name_and_left_alone(ws, home, damage):
    ws.fs.write_bytes("f", os.urandom(100_000))
    ws.close()
    database = folder_of(home) / "workspace.db"
    database.write_bytes(damaged := damage(database.read_bytes()))
    with pytest.raises(workstead.FormatError, match="acme/test is damaged") as refusal:
        workstead.open("acme/test")
    assert database.read_bytes() == damaged and str(home) not in str(refusal.value)


def test_altered_content_is_never_returned(ws, home):
    ws.fs.write_text("f", "true")
    with raw(home) as connection:
        connection.execute("UPDATE chunks SET data = CAST('fake' AS BLOB)")
    with pytest.raises(workstead.FormatError, match="altered"):
        ws.fs.read_text("f")
    for backend in ("shell", "container"):
        with pytest.raises(workstead.FormatError, match="altered"):
            ws.run("cat f", backend=backend)


def test_a_change_is_synced_once_and_a_read_never(tmp_path):
    script = """
import os, workstead
with workstead.open("synced") as ws:
    ws.fs.write_text("warm", "x")
    ws.run("true", backend="container")  # the first in a home makes its certificate authority
    for action in (
        lambda: ws.fs.write_text("a/b/c", "x"),
        lambda: ws.run("echo 1 > d; echo 2 > e", backend="shell"),
        lambda: ws.run("echo 1 > f; echo 2 > g", backend="container"),
        lambda: ws.run("cat d", backend="shell"),
        lambda: ws.run("cat d", backend="container"),
    ):
        os.getppid(); action()
    os.getppid()
"""
    trace = ["strace", "-o", tmp_path / "trace", "-e", "trace=fsync,fdatasync,getppid", "-e", "signal=none"]
    subprocess.run([*trace, sys.executable, "-c", script], check=True)
    assert [part.count("sync(") for part in (tmp_path / "trace").read_text().split("getppid")[1:-1]] == [1, 1, 1, 0, 0]


def test_a_walk_that_builds_on_the_last_one_sees_every_change(ws):
    def found():
        result = ws.run("grep -r needle .")
        assert result.backend == "shell"
        return sorted(result.stdout.split())

    for path in ("a/one", "a/b/two", "c/three"):
        ws.fs.write_text(path, "needle\n")
    assert found() == ["./a/b/two:needle", "./a/one:needle", "./c/three:needle"]
    before = ws.history.snapshot()
    with workstead.open("acme/test") as other:
        other.fs.write_text("a/one", "needles\n")
        other.fs.rename("a/b", "c/moved")
        other.fs.remove("c/three")
    assert found() == ["./a/one:needles", "./c/moved/two:needle"]
    ws.history.restore(before)
    assert found() == ["./a/b/two:needle", "./a/one:needle", "./c/three:needle"]
