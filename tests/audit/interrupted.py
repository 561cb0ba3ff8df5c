"""Kill or fail a drain, or a deletion, at each of its write points. Needs crashes/faults.c preloaded.

python -m audit.interrupted FOLDER first|later|delete kill|faults
"""

import ctypes
import errno
import itertools
import os
import sys
from contextlib import suppress
from pathlib import Path

import workstead
from workstead._audit import recorder

NAME = "acme/test"


def attempt(shim, home, scenario, *fault):
    """In a child, which ends with no clean-up. Its exit code is 0 once the point lies past the last write."""
    ws = workstead.open(NAME, home=home, backends=[])
    ws.fs.write_text("early", "")
    if scenario != "first":
        ws.audit.records()
    ws.fs.write_text("late", "")
    ws._ledger.recorder.record("read", "/workspace/.env", "denied")
    if scenario == "delete":
        ws._ledger.recorder.closed = True  # as a crash would leave the outbox
        ws.close()
    shim.arm(bytes(home), *fault, os.open(os.devnull, os.O_WRONLY))
    if scenario == "delete":
        with suppress(OSError):
            workstead.Home(home).delete(NAME)
    else:
        ws._ledger.recorder.drain()
    reached = shim.disarm()
    if scenario != "delete":
        ws._ledger.recorder.drain()
    return reached


def check(home, scenario, lasting):
    exists = home.list() == [NAME]
    if exists:
        assert home.health(NAME).denials == 1
    audit = home.audit(NAME)
    records = audit.records()
    assert audit.verify().problems == []
    found = [(record.op, record.target.rpartition("/")[2]) for record in records if record.op != "delete_workspace"]
    expected = [("write", "early"), ("write", "late"), ("read", ".env"), ("alert", ".env")]
    if exists or not (lasting or "may be missing" in (records[-1].detail or "")):
        assert found == expected, found
        assert exists or records[-1].op == "delete_workspace"
    else:
        assert found == expected[: len(found)], found


def main(folder, scenario, mode):
    shim = ctypes.CDLL(os.environ.pop("LD_PRELOAD"))
    recorder.DRAIN_SECONDS = 600
    for error, lasting in [(0, False)] if mode == "kill" else itertools.product((errno.ENOSPC, errno.EIO), (0, 1)):
        for point in itertools.count(1):
            home = Path(folder, f"{error}-{lasting}-{point}")
            if not (child := os.fork()):
                os._exit(7 * attempt(shim, home, scenario, point, error, lasting))
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert code in (0, 7, -9), (home.name, code)
            try:
                check(workstead.Home(home), scenario, lasting)
            except AssertionError as failure:
                raise AssertionError(home.name) from failure
            if code == 0:
                break
        print(point - 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
