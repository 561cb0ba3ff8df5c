"""Kill writers at random moments, and check after each that nothing acknowledged is lost and nothing is torn.

python -m crashes.soak KILLS [SEED]
"""

import multiprocessing
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

import workstead
from crashes.observing import assert_container_agrees, digest
from crashes.writer import NAME, CutShort, Writer
from workstead._store import chunks

LANES = ("left", "right")
_FORKING = multiprocessing.get_context("fork")


class Victim:
    """A writer's process, and what it has said so far."""

    def __init__(self, soak, lane, alone):
        self.soak, self.lane = soak, lane
        self.pending, self.kind, self.step_ids = None, "between actions", []
        self.pipe, theirs = _FORKING.Pipe(duplex=False)
        writer = Writer(soak.root, lane, soak.models[lane], soak.random.random(), theirs, alone=alone)
        self.process = _FORKING.Process(target=_work_until_killed, args=(writer,))
        self.process.start()
        theirs.close()

    def listen(self):
        """Take in one message. Returns whether an action began."""
        word, *details = self.pipe.recv()
        if word == "begin":
            self.kind, self.pending = details
            return True
        step_id, self.soak.durations[self.kind] = details
        self.soak.models[self.lane], self.pending, self.kind = self.pending, None, "between actions"
        self.soak.acknowledged += 1
        self.step_ids += [step_id] if step_id else []
        return False

    def kill(self):
        self.process.kill()
        self.process.join()
        with self.pipe, suppress(EOFError, OSError):
            while True:
                self.listen()
        assert self.process.exitcode == -signal.SIGKILL, "the writer failed"
        self.soak.kills[self.kind] += 1


def _work_until_killed(writer):
    chunks._BUFFER_BYTES = 1
    with suppress(CutShort):
        writer.work()
    signal.pause()


class Soak:
    def __init__(self, root, seed):
        self.root, self.random = root, random.Random(seed)
        self.home = workstead.Home(root / "home")
        self.models = {lane: {"live": {}} for lane in LANES}
        self.durations, self.kills = {}, Counter()
        self.acknowledged = self.landed = self.pairs = 0
        with workstead.open(NAME, home=self.home.path) as ws:
            for lane in LANES:
                ws.fs.mkdir(lane)

    def round(self, writers):
        victims = [Victim(self, lane, writers == 1) for lane in self.random.sample(LANES, writers)]
        self.pairs += writers - 1
        try:
            self.wait_for_a_moment(victims)
        finally:
            for victim in victims:
                victim.process.kill()
                time.sleep(self.random.choice([0, 0.05]) * (victim is not victims[-1]))
        for victim in victims:
            victim.kill()
        self.check(victims)

    def wait_for_a_moment(self, victims):
        """A random point in a random action, so that quick actions are hit as often as slow ones."""
        actions, by_pipe = self.random.randint(1, 8), {victim.pipe: victim for victim in victims}
        while actions:
            ready = wait(list(by_pipe), 120)
            assert ready, "the writers are stuck"
            victim = by_pipe[ready[0]]
            actions -= victim.listen()
        time.sleep(self.random.uniform(0, min(1, self.durations.get(victim.kind, 0.01))))

    def check(self, victims):
        with workstead.open(NAME, home=self.home.path, create=False) as ws:
            assert self.home.fsck(NAME) == []
            assert_container_agrees(ws)  # also waits for a dead writer's container to go
            steps = {step.id: step.status for step in ws.history.steps(200)}
            assert set(steps.values()) <= {None, "completed", "lost"}, steps
            for victim in victims:
                assert all(steps[id] in (None, "completed") for id in victim.step_ids), victim.step_ids
            pending = {victim.lane: victim.pending for victim in victims}
            for lane in LANES:
                # An idle writer's forks and templates are read when its turn comes.
                found = self.things(ws, lane) if lane in pending else self.models[lane] | {"live": _files(ws.fs, lane)}
                expected = (self.models[lane], pending.get(lane))
                assert found in expected, f"{[victim.kind for victim in victims]}: {found} is not among {expected}"
                self.landed += found != self.models[lane]
                self.models[lane] = found

    def things(self, ws, lane):
        home, found = self.home, {"live": _files(ws.fs, lane)}
        if lane in [snapshot.label for snapshot in ws.history.snapshots()]:
            found["snapshot"] = _files(ws.history.at(lane), lane)
        for thing in ("fork", "new", "copy"):
            if f"acme/{lane}-{thing}" in home.list():
                found[thing] = self.read(f"acme/{lane}-{thing}", lane)
        if f"acme/{lane}" in home.templates():
            found["template"] = self.read("acme/probe", lane, template=lane)
            home.delete("acme/probe")
        if (archive := self.root / f"{lane}.gz").exists():
            home.unarchive("acme/probe", archive)
            found["archive"] = self.read("acme/probe", lane)
            home.delete("acme/probe")
        return found

    def read(self, name, lane, **options):
        with workstead.open(name, home=self.home.path, **options) as ws:
            assert self.home.fsck(name) == []
            return _files(ws.fs, lane)


def _files(fs, lane):
    return {name: digest(fs.read_bytes(f"{lane}/{name}")) for name in fs.listdir(lane)}


def main(kills, seed=0):
    began, soak = time.monotonic(), Soak(Path(tempfile.mkdtemp(prefix="workstead-soak-")), seed)
    print(f"Seed {seed}. If it fails, the home is left in {soak.root}.", file=sys.stderr)
    while (left := kills - soak.kills.total()) > 0:
        soak.round(min(left, soak.random.choice([1, 1, 2])))
        if sys.stderr.isatty():
            print(f"{soak.kills.total()} of {kills}", end="\r", file=sys.stderr)
    shutil.rmtree(soak.root)
    print(f"{kills} kills in {time.monotonic() - began:.0f} s, {2 * soak.pairs} of them with two writers at once.")
    print("Killed during:", ", ".join(f"{kind} {count}" for kind, count in soak.kills.most_common()))
    print(f"{soak.acknowledged} actions were acknowledged. Of those cut short, {soak.landed} had landed, whole.")
    print("Nothing was lost or torn.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
