"""Kill or fail an operation at each of its write points, and check what is left. Needs crashes/faults.c preloaded.

python -m artifacts.interrupted FOLDER OPERATION kill|full|trace
"""

import ctypes
import errno
import itertools
import os
import shutil
import signal
import sys
import traceback
from pathlib import Path

import workstead
from artifacts.conftest import git, push_text

OPERATIONS = {
    "create": lambda ws: ws.artifacts.create("second"),
    "delete": lambda ws: ws.artifacts.delete("site"),
    "push": lambda ws: ws.artifacts.push("site", "out", message="next"),
    "force": lambda ws: ws.artifacts.push("site", "fresh", force=True),
    "gc": lambda ws: workstead.Home().gc(keep_seconds=0),
}


def prepare():
    with workstead.open("acme/test") as ws:
        ws.artifacts.create("site")
        push_text(ws, "replaced")
        ws.git.init("first")
        push_text(ws, "one", "first", force=True)
        ws.fs.write_text("out/file", "next")
        ws.git.init("fresh")
        ws.git.commit("fresh", repo="fresh", allow_empty=True)


def state(home):
    with workstead.open("acme/test") as ws:
        found = {}
        for artifact in ws.artifacts.list():
            git(folder := home / "artifacts/acme" / artifact.name, "fsck", "--full", "--strict")
            found[artifact.name] = artifact.commit and git(folder, "log", "--format=%s %T"), len(artifact.replaced)
        return found


def attempt(shim, home, operation, point, error, log):
    """0 if it ended before that point, 1 if it went on past a fault, 2 if it reported one, or minus a signal."""
    if not (child := os.fork()):
        try:
            with workstead.open("acme/test") as ws:
                shim.arm(bytes(home / "artifacts"), point, error, 0, log)
                OPERATIONS[operation](ws)
                os._exit(shim.disarm())
        except OSError as failure:
            os._exit(2 if failure.errno == error and str(home) not in str(failure) else 3)
        finally:
            traceback.print_exc()
            os._exit(3)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def main(folder, operation, mode):
    shim, home = ctypes.CDLL(os.environ.pop("LD_PRELOAD")), Path(folder, "home")
    os.environ["WORKSTEAD_HOME"] = str(home)
    prepare()
    before, quiet = state(home), os.open(os.devnull, os.O_WRONLY)
    shutil.copytree(home, Path(folder, "saved"))
    assert attempt(shim, home, operation, 10**6, 0, 1 if mode == "trace" else quiet) == 0
    after = state(home)
    assert after != before
    for point in itertools.count(1) if mode != "trace" else ():
        shutil.rmtree(home)
        shutil.copytree(Path(folder, "saved"), home)
        outcome = attempt(shim, home, operation, point, errno.ENOSPC * (mode == "full"), quiet)
        if outcome == 0:
            print(point - 1)
            break
        assert outcome in ((1, 2) if mode == "full" else (-signal.SIGKILL,)), (point, outcome)
        left = state(home)
        assert left in (before, after), (point, left)
        if left == before:
            assert attempt(shim, home, operation, 10**6, 0, quiet) == 0 and state(home) == after, point
        assert not workstead.Home().gc(keep_seconds=0).skipped
        assert not list(home.glob("artifacts/**/*.partial")), point


if __name__ == "__main__":
    main(*sys.argv[1:])
