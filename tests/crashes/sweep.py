"""Interrupt a scenario at each of its write points in turn, and check what is left. Needs faults.c preloaded.

python -m crashes.sweep FOLDER SCENARIO kill|faults|trace
"""

import ctypes
import errno
import itertools
import os
import shutil
import signal
import sys
import traceback
from contextlib import ExitStack
from pathlib import Path

import workstead
from crashes.observing import assert_container_agrees, files_of
from crashes.scenarios import IN_HOME, IN_WORKSPACE, NAME, SCENARIOS, prepare
from helpers import folder_of, real_tree
from workstead._audit import recorder
from workstead._store import chunks

NEVER = 1 << 30
ACKNOWLEDGED = "acknowledged\t\t\n"


class Sweep:
    def __init__(self, folder, scenario):
        self.shim = ctypes.CDLL(os.environ.pop("LD_PRELOAD"))
        self.scenario = scenario
        self.prepared, self.root, self.log = folder / "prepared", folder / "root", folder / "log"
        self.home = workstead.Home(self.root / "home")
        self.prepared.mkdir()
        prepare(self.prepared, scenario)
        self.reset()
        self.before = self.state()
        self.reset()
        assert self.attempt(NEVER, 0, False) == (None, False)
        self.trace = self.log.read_text()
        self.after = self.state()
        assert self.before != self.after
        self.surveyed = []

    def reset(self):
        shutil.rmtree(self.root, ignore_errors=True)
        shutil.copytree(self.prepared, self.root, symlinks=True)

    def attempt(self, point, error, lasting):
        """Returns how the call failed, if it did, and whether `point` was reached."""
        with ExitStack() as stack:
            log = stack.enter_context(self.log.open("wb", buffering=0))
            subject = self.home
            if self.scenario not in IN_HOME:
                subject = stack.enter_context(workstead.open(NAME, home=self.home.path))
            self.shim.arm(bytes(self.root), point, error, lasting, log.fileno())
            outcome = None
            try:
                outcome = SCENARIOS[self.scenario](subject, self.root)
                failure = _failure_in(outcome)
            except (OSError, workstead.Error) as raised:
                failure = raised
            if failure is None:
                log.write(ACKNOWLEDGED.encode())
            elif error == errno.ENOSPC and self.scenario in IN_WORKSPACE:
                assert files_of(subject) == self.before[NAME][0], "the handle that failed sees a change"
            for opened in (outcome, subject):
                if isinstance(opened, workstead.Workspace):
                    opened.close()
            return failure, bool(self.shim.disarm())

    def state(self):
        home, found = self.home, {}
        for name in home.list():
            found[name] = self.read(name)
        for template in home.templates():
            workstead.open("acme/probe", home=home.path, template=template).close()
            found[f"template {template}"] = self.read("acme/probe")
            home.delete("acme/probe")
        if self.scenario == "archive" and (self.root / "archive.gz").exists():
            home.unarchive("acme/probe", self.root / "archive.gz")
            found["archive"] = self.read("acme/probe")
        return found

    def read(self, name):
        with workstead.open(name, home=self.home.path, create=False) as ws:
            assert self.home.fsck(name) == []
            steps = ws.history.steps()
            for step in steps:
                if step.status not in (None, "completed"):
                    result = ws.runtime.get(step.id).result()
                    assert step.status == result.status in ("lost", "refused") and result.exit_code, step
                    assert not step.changes, step
            history = [(step.op, step.changes) for step in steps if step.status in (None, "completed")]
            snapshots = {kept.label: ws.history.at(kept.id).read_text("keep.txt") for kept in ws.history.snapshots()}
            return files_of(ws), history, snapshots

    def check(self, allowed):
        state = self.state()
        assert state in allowed, f"{state}\nis not among\n{allowed}"
        # Starting a container is slow, so it is done once for each pair of a state and a directory left beside it.
        leftovers = [
            real_tree(path) if path.is_dir() else bool(path.stat().st_size)
            for path in sorted(folder_of(self.home.path).glob("directory*"))
        ]
        if NAME in state and (state, leftovers) not in self.surveyed:
            self.surveyed.append((state, leftovers))
            with workstead.open(NAME, home=self.home.path) as ws:
                assert_container_agrees(ws)

    def kill_at(self, point):
        if not (child := os.fork()):
            try:
                self.attempt(point, 0, False)
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, -signal.SIGKILL)
        self.check([self.after] if ACKNOWLEDGED in self.log.read_text() else [self.before, self.after])
        return code != 0

    def fail_at(self, point, error, lasting):
        failure, reached = self.attempt(point, error, lasting)
        if failure is None:
            self.check([self.after])
            return reached
        # SQLite does not say why it could not make or resize a file, and a fault that has passed leaves no evidence.
        excused = not lasting and "the database of" in str(failure)
        assert os.strerror(error) in str(failure) or excused, repr(failure)
        assert not isinstance(failure, workstead.Error), repr(failure)
        if self.scenario in IN_WORKSPACE:
            assert str(self.root) not in str(failure), failure
        unchanged = error == errno.ENOSPC and self.scenario in IN_WORKSPACE
        self.check([self.before] if unchanged else [self.before, self.after])
        return reached

    def each_point(self, interrupt, *how):
        """Returns how many there were."""
        for point in range(1, NEVER):
            self.reset()
            try:
                if not interrupt(point, *how):
                    break
            except Exception as error:
                error.add_note(f"At point {point} of {self.scenario} {how}, after:\n{self.log.read_text()[-1500:]}")
                raise
        return point - 1


def _failure_in(outcome):
    if isinstance(outcome, workstead.Result) and outcome.status != "completed":
        assert outcome.status == "refused" and outcome.exit_code and not outcome.changes, outcome
        return f"{outcome.stderr} {outcome.notices}"
    return getattr(outcome, "skipped", None) or None


def _shrink_chunks():
    """So that a file of a few pages has several chunks, and sends some ahead of its step."""
    chunks._BUFFER_BYTES = 1
    for name, module in sys.modules.items():
        if name.startswith("workstead.") and "CHUNK_SIZE" in vars(module):
            module.CHUNK_SIZE = 4096


def main(folder, scenario, mode):
    _shrink_chunks()
    recorder.DRAIN_SECONDS = 3600  # so that the write points come in one order, with the drain's on closing
    sweep = Sweep(Path(folder), scenario)
    if mode == "trace":
        print(sweep.trace, end="")
    elif mode == "kill":
        print(sweep.each_point(sweep.kill_at))
    else:
        for error, lasting in itertools.product((errno.ENOSPC, errno.EIO), (False, True)):
            print(sweep.each_point(sweep.fail_at, error, lasting))


if __name__ == "__main__":
    main(*sys.argv[1:])
