"""`workstead mount`."""

import errno
import os
import signal
import subprocess
from pathlib import Path

import pytest

from helpers import PROGRAM, cli, eventually


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a, b").mkdir()
    return tmp_path / "a, b"


@pytest.fixture
def mount(ws, folder):
    started = []

    def start(*options):
        command = [PROGRAM, "mount", "acme/test", folder, *options]
        started.append(process := subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        assert "is mounted" in process.stderr.readline()
        return process

    yield start
    for process in started:
        process.terminate()
        process.communicate()


def is_mounted(folder):
    return str(folder.parent) in Path("/proc/self/mounts").read_text()


def test_each_change_is_a_step_and_edits_show_at_once(ws, folder, mount):
    mount()
    (folder / "d").mkdir()
    (folder / "d/f").write_text("one")
    assert ws.fs.read_text("d/f") == "one"
    ws.fs.write_text("d/f", "two")
    assert (folder / "d/f").read_text() == "two"
    with open(folder / "d/f", "a") as file:
        print(" three", end="", file=file, flush=True)
        os.fsync(file.fileno())
        assert ws.fs.read_text("d/f") == "two three"
    (folder / "d").rename(folder / "e")
    assert ws.fs.listdir(".") == ["e"]
    ws.history.undo()
    assert os.listdir(folder) == ["d"]


def test_policy_binds(ws, folder, mount):
    ws.fs.write_text(".env", "secret")
    ws.fs.write_text("fixed", "kept")
    process = mount()
    ws.policy.set(hidden=[".env"], read_only=["fixed"], max_file_bytes=10)
    eventually(lambda: os.listdir(folder) == ["fixed"])
    with pytest.raises(PermissionError):
        (folder / "fixed").write_text("changed")
    with pytest.raises(OSError) as refusal:
        (folder / "large").write_text("x" * 11)
    assert refusal.value.errno == errno.EFBIG
    assert (folder / "fixed").read_text() == "kept"
    process.terminate()
    assert "/workspace/fixed is read-only" in process.stderr.read()
    assert "/workspace/fixed" in [record.target for record in ws.audit.records(op="read", outcome="ok")]


def test_read_only(folder, mount):
    mount("--read-only")
    with pytest.raises(OSError, match="Read-only"):
        (folder / "f").touch()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_it_unmounts_even_while_in_use(ws, folder, mount, number):
    process = mount()
    (folder / "f").write_text("saved")
    held = os.open(folder, os.O_RDONLY)
    process.send_signal(number)
    assert process.wait() == (-number if number == signal.SIGKILL else 0)
    eventually(lambda: not is_mounted(folder))
    os.close(held)
    assert os.listdir(folder) == [] and ws.fs.read_text("f") == "saved"


def test_it_ends_when_someone_else_unmounts_it(folder, mount):
    process = mount()
    subprocess.run(["fusermount3", "-u", folder], check=True)
    assert process.wait() == 0


def test_it_needs_an_empty_folder(ws, folder):
    (folder / "f").touch()
    for place in (folder, folder / "f", folder / "missing"):
        result = cli("mount", "acme/test", place)
        assert result.returncode == 1 and b"Name an empty folder" in result.stderr
