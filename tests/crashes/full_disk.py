"""What happens on a disk that is really full. Each case runs with a small tmpfs of its own at FOLDER.

python -m crashes.full_disk FOLDER CASE
"""

import errno
import itertools
import os
import shutil
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import workstead
from crashes.observing import assert_container_agrees, files_of

DISK_BYTES = 24 << 20
NAME = "acme/test"


@contextmanager
def refused(disk):
    try:
        yield
    except OSError as error:
        assert error.errno == errno.ENOSPC and str(disk) not in str(error), repr(error)
    else:
        raise AssertionError("it fitted")


@contextmanager
def leaving_no_trace(ws, disk):
    before, free = files_of(ws), shutil.disk_usage(disk).free
    yield
    assert files_of(ws) == before
    assert shutil.disk_usage(disk).free > free - (1 << 20), "the room did not come back"
    ws.fs.write_bytes("after", os.urandom(1 << 20))


def one_write(ws, disk):
    for size in (DISK_BYTES, DISK_BYTES * 2 // 3):  # the second fits the WAL, but not the database as well
        with leaving_no_trace(ws, disk), refused(disk):
            ws.fs.write_bytes("kept", os.urandom(size))


def stream(ws, disk):
    with leaving_no_trace(ws, disk), refused(disk), ws.fs.open("kept", "wb") as file:
        for _ in range(DISK_BYTES >> 19):
            file.write(os.urandom(1 << 20))


def runs(ws, disk):
    for backend, source, stdin in [
        ("shell", "cat > kept", os.urandom(DISK_BYTES // 2).hex()[: DISK_BYTES * 2 // 3]),
        ("container", f"head -c {DISK_BYTES * 2 // 3} /dev/urandom > kept", None),
        ("container", "cat /dev/urandom > kept", None),
    ]:
        with leaving_no_trace(ws, disk):
            result = ws.run(source, backend=backend, stdin=stdin)
            assert result.status == "refused" and "No space left" in result.notices[-1], result
            assert str(disk) not in f"{result.stderr} {result.notices}"


def many_writes(ws, disk):
    home = workstead.Home(disk)
    with refused(disk):
        for count in itertools.count():
            ws.fs.write_bytes(f"many/{count}", os.urandom(100_000))
    for retry in range(300):  # an agent does not give up at once
        with suppress(OSError):
            ws.fs.write_bytes(f"many/retry-{retry}", os.urandom(20_000))
    assert len(ws.fs.listdir("many")) >= count > 100
    ws.close()
    with workstead.open(NAME, home=disk) as ws:
        assert ws.run("rm many/0").exit_code == 0
        ws.fs.remove("many", recursive=True)
        ws.fs.mkdir("newest")  # gc always keeps the newest step, and what undoing it would need
    assert not home.gc(keep_steps=1, keep_seconds=0).skipped
    assert shutil.disk_usage(disk).free > DISK_BYTES * 0.9


def filled_by_something_else(ws, disk):
    home, before = workstead.Home(disk), files_of(ws)
    with workstead.open("acme/other", home=disk) as other:
        other.fs.write_bytes("large", os.urandom(4 << 20))
    with refused(disk / "unnamed"), open(disk / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    with refused(disk):
        ws.fs.write_bytes("kept", os.urandom(1 << 20))
    assert files_of(ws) == before
    with suppress(OSError), open(disk / "filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    with refused(disk / "unnamed"):
        workstead.open("acme/new", home=disk)
    home.gc()
    home.delete("acme/other")
    assert home.list() == [NAME]
    ws.fs.write_text("kept", "there is room again")


CASES = {case.__name__: case for case in (one_write, stream, runs, many_writes, filled_by_something_else)}


def main(disk, case):
    with workstead.open(NAME, home=disk) as ws:
        ws.fs.write_text("kept", "as it was")
        CASES[case](ws, Path(disk))
    assert workstead.Home(disk).fsck(NAME) == []
    with workstead.open(NAME, home=disk) as ws:
        assert_container_agrees(ws)
    print("sound")


if __name__ == "__main__":
    main(*sys.argv[1:])
