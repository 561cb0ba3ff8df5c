import errno
import os

import pytest

from workstead import InvalidArgumentError
from workstead._store import CHUNK_SIZE, Store


def test_a_writer_shows_nothing_until_it_is_closed(ws):
    with ws.fs.open("new/f", "w") as file:
        file.write("é\n")
        file.flush()
        assert not ws.fs.exists("new")
    assert ws.fs.read_bytes("new/f") == "é\n".encode()


@pytest.mark.parametrize(("mode", "data"), [("w", "new"), ("wb", b"new"), ("a", "new"), ("r+b", b"new")])
def test_a_block_that_raises_leaves_the_file_as_it_was(ws, mode, data):
    ws.fs.write_text("f", "old")
    with pytest.raises(KeyError), ws.fs.open("f", mode) as file:
        file.write(data)
        raise KeyError
    assert ws.fs.read_text("f") == "old"


def test_a_reader_sees_the_file_as_it_was_opened(ws):
    data = os.urandom(2 * CHUNK_SIZE + 1)
    ws.fs.write_bytes("f", data)
    with ws.fs.open("f", "rb") as file:
        ws.fs.remove("f")
        assert file.read() == data


@pytest.mark.parametrize("size", [0, 5, CHUNK_SIZE - 1, CHUNK_SIZE, CHUNK_SIZE + 1, 4 * CHUNK_SIZE])
def test_truncate_in_a_chunk_that_is_not_the_one_in_use(ws, size):
    data = os.urandom(3 * CHUNK_SIZE)
    ws.fs.write_bytes("f", data)
    with ws.fs.open("f", "r+b") as file:
        file.truncate(size)
    assert ws.fs.read_bytes("f") == data[:size].ljust(size, b"\0")


@pytest.mark.parametrize("mode", ["a", "r+"])
def test_opening_without_writing_changes_nothing(ws, mode):
    ws.fs.write_text("f", "old")
    ws.fs.utime("f", 5)
    ws.fs.open("f", mode).close()
    assert ws.fs.stat("f").mtime == 5


def test_overlapping_appenders_both_land(ws):
    ws.fs.write_text("log", "0")
    with ws.fs.open("log", "a") as outer, ws.fs.open("log", "a") as inner:
        outer.write("2")
        inner.write("1")
    assert ws.fs.read_text("log") == "012"


def test_only_one_exclusive_writer_wins(ws):
    with pytest.raises(FileExistsError), ws.fs.open("f", "x") as late:
        late.write("late")
        ws.fs.write_text("f", "first")
    assert ws.fs.read_text("f") == "first"


def test_line_ends_are_translated_only_by_text_streams(ws):
    ws.fs.write_text("f", "a\r\nb")
    assert ws.fs.read_text("f") == "a\r\nb"
    with ws.fs.open("f") as file:
        assert list(file) == ["a\n", "b"]


def test_bad_arguments_change_nothing(ws):
    ws.fs.write_text("f", "old")
    with pytest.raises(InvalidArgumentError):
        ws.fs.open("f", "rw")
    with pytest.raises(LookupError):
        ws.fs.open("f", "w", encoding="no-such-encoding")
    assert ws.fs.read_text("f") == "old"


def test_a_move_out_of_scratch_loses_nothing_if_its_commit_fails(ws, monkeypatch):
    def disk_full(*arguments, **options):
        raise OSError(errno.ENOSPC, "full")

    ws.fs.write_text("/tmp/f", "only copy")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(Store, "commit", disk_full)
        ws.fs.rename("/tmp/f", "f")
    ws.fs.rename("/tmp/f", "f")
    assert (ws.fs.read_text("f"), ws.fs.listdir("/tmp")) == ("only copy", [])
