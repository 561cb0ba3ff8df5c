"""Interrupt a workspace's way to a bucket, its way back or its deletion, at each write point. Needs faults.c preloaded.

python -m crashes.bucket_sweep FOLDER leave|return|delete kill|EIO|ENOSPC|trace
"""

import ctypes
import errno
import itertools
import logging
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import workstead
from archiving import send_away
from workstead._audit import recorder

NAME = "acme/test"


def prepare(root, scenario):
    shutil.rmtree(root, ignore_errors=True)
    (root / "bucket").mkdir(parents=True)
    with workstead.open(NAME, home=root / "home", backends=[]) as ws:
        ws.fs.write_text("kept.txt", "acknowledged")
        ws.fs.write_text("/tmp/scratch", "may go")
    if scenario != "leave":
        send_away(root / "bucket", NAME, root / "home")


def act(root, scenario):
    if scenario == "leave":
        send_away(root / "bucket", NAME, root / "home")
    elif scenario == "return":
        workstead.open(NAME, home=root / "home").close()
    else:
        workstead.Home(root / "home").delete(NAME)


def check(root, scenario):
    home = workstead.Home(root / "home")
    assert home.gc().skipped == {}
    if scenario != "delete" or home.list():
        assert home.list() == [NAME] and home.fsck(NAME) == []
        with workstead.open(NAME, home=home.path, create=False) as ws:
            assert ws.fs.read_text("kept.txt") == "acknowledged"
    assert home.audit(NAME).verify()
    assert not list(home.path.glob("leftovers/*"))
    return list((root / "bucket").iterdir())


def main(folder, scenario, mode):
    shim, root, log = ctypes.CDLL(os.environ.pop("LD_PRELOAD")), Path(folder, "root"), Path(folder, "log")
    recorder.DRAIN_SECONDS = 3600
    logging.disable()
    for point in [1 << 30] if mode == "trace" else itertools.count(1):
        prepare(root, scenario)
        if not (child := os.fork()):
            code = 2
            try:
                file = log.open("wb", buffering=0)
                shim.arm(bytes(root), point, getattr(errno, mode, 0), False, file.fileno())
                with suppress(OSError, workstead.Error):
                    act(root, scenario)
                code = int(bool(shim.disarm()))
            finally:
                os._exit(code)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, 1, -signal.SIGKILL), f"point {point}:\n{log.read_text()}"
        assert check(root, scenario) == [], f"point {point}:\n{log.read_text()}"
        if code == 0:
            break
    print(log.read_text() if mode == "trace" else point)


if __name__ == "__main__":
    main(*sys.argv[1:])
