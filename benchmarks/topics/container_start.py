"""A command in the container of a workspace with 40,000 files, against starting bubblewrap for it."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare
from workstead.backends import Container

FOLDERS, FILES_EACH = 400, 100
BARE = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"]
PASSING_FILE = "touch 1/lock; rm 1/lock"
FILL = f"for d in $(seq {FOLDERS}); do mkdir $d; for f in $(seq {FILES_EACH}); do echo $d $f > $d/$f; done; done"


def rows(scratch: Path) -> Iterator[Row]:
    def opened(sleep_after: float) -> workstead.Workspace:
        return workstead.open("demo", home=scratch, backends=[Container(sleep_after=sleep_after)])

    def command() -> None:
        check(ws.run("true").exit_code, 0)

    def bare() -> None:
        subprocess.run(BARE, check=True)

    def reopen() -> None:
        nonlocal ws
        ws.close()
        ws = opened(600)

    with opened(600) as ws:
        check(len(ws.run(FILL, timeout=600).changes), FOLDERS * (FILES_EACH + 1))
        yield compare("Warm command, 40,000 files", command, "`bwrap true`", bare, at_most=2, rounds=100)
    with opened(0) as ws:
        name = "Cold command, 40,000 files"
        yield compare(name, command, "`bwrap true`", bare, at_most=8, rounds=20, prepare=lambda: time.sleep(0.15))
    try:
        name = "First command after `open`, 40,000 files"
        yield compare(name, command, "`bwrap true`", bare, at_most=8, rounds=20, prepare=reopen)
        # A name that came and went may have been a hard link to any file, so each one's ctime is checked.
        name, lock = "The same, if it makes and removes a file", lambda: check(ws.run(PASSING_FILE).exit_code, 0)
        yield compare(name, lock, "`bwrap true`", bare, at_most=float("inf"), rounds=5, prepare=reopen)
    finally:
        ws.close()
