"""What is done to the fleet. Each fault is aimed at a workspace's owner, and ends with the fault lifted."""

import random
import shutil
import signal
import time
from collections import Counter
from contextlib import ExitStack

from cluster.machines import ACTOR, LEASE, PATIENCE, PEER_PORT, SERVER
from helpers import eventually

KINDS = (
    "kill_server",
    "kill_actor",
    "kill_node",
    "stall",
    "cut_from_bucket",
    "cut_from_peers",
    "cut_from_both",
    "bucket_errors",
    "bucket_loses_answers",
    "drain",
)


class Faults:
    def __init__(self, cluster, writers, seed):
        self._cluster, self._writers, self._chance = cluster, writers, random.Random(seed)
        self._order = random.Random(seed)  # apart, since how much of the other is drawn depends on timing
        self.done = Counter()

    def inflict(self, count):
        """Every kind in turn, in a new order each time round."""
        while (left := count - self.done.total()) > 0:
            for kind in self._order.sample(KINDS, len(KINDS))[:left]:
                machine, workspace = self._aim(spare_head=kind == "kill_node")
                print(f"{time.strftime('%H:%M:%S')} {self.done.total() + 1}: {kind}, {machine.address}", flush=True)
                # The first of each kind is held until the workspace has moved. Some later ones last about a lease.
                self._is_brief = bool(self.done[kind]) and self._chance.random() < 0.5
                getattr(self, kind)(machine, workspace)
                self.done[kind] += 1
        self._aim()

    def kill_server(self, machine, workspace):
        self._doom_a_run(machine, workspace)
        self._kill(machine, SERVER)

    def kill_actor(self, machine, workspace):
        self._doom_a_run(machine, workspace)
        self._kill(machine, ACTOR)

    def kill_node(self, machine, workspace):
        """For good. A new machine with an empty disk takes its place."""
        self._doom_a_run(machine, workspace)
        self._cluster.network.unplug(machine)
        self._cluster.start_ray(new := self._cluster.network.add())
        self._writers.start_on(new)

    def stall(self, machine, workspace):
        assert machine.send(SERVER, signal.SIGSTOP)
        self._hold(workspace)
        machine.send(SERVER, signal.SIGCONT)

    def cut_from_bucket(self, machine, workspace):
        with self._cluster.bucket.without(machine):
            self._hold(workspace)

    def cut_from_peers(self, machine, workspace):
        with self._cluster.network.without(machine, PEER_PORT):
            self._pause()  # it keeps its lease, so nothing need move

    def cut_from_both(self, machine, workspace):
        with ExitStack() as cuts:
            cuts.enter_context(self._cluster.bucket.without(machine))
            cuts.enter_context(self._cluster.network.without(machine, PEER_PORT))
            self._hold(workspace)

    def bucket_errors(self, machine, workspace):
        self._fail_bucket("5xx", "reset")

    def bucket_loses_answers(self, machine, workspace):
        self._fail_bucket("5xx after writing", "reset after writing")

    def drain(self, machine, workspace):
        self._cluster.fleet("drain", machine.address)
        self._writers.wait_for_writes()
        self._cluster.fleet("up", machine.address)

    def blackout(self):
        """Every server dies at once and loses its disk, so what is read next comes from the bucket alone."""
        machines = self._cluster.machines
        actors = [machine.send(ACTOR, signal.SIGSTOP) for machine in machines]
        assert all(actors)
        for machine in machines:
            self._kill(machine, SERVER)
            eventually(lambda machine=machine: self._wipe(machine))
        for machine in machines:
            machine.send(ACTOR, signal.SIGCONT)

    def _wipe(self, machine):
        homes = list(self._cluster.disk(machine).glob("home/ray/*/"))
        for home in homes:
            shutil.rmtree(home, ignore_errors=True)  # its workers take a moment to follow the server
        return not homes

    def _aim(self, spare_head=False):
        """Waits for every node and workspace to be working. The workspace is None if only the head owns any."""
        machines = {self._cluster.id_of(machine): machine for machine in self._cluster.machines}
        self._owners = self._writers.wait_for_writes()
        pairs = [(machines.get(node), workspace) for workspace, node in self._owners.items()]
        pairs = [pair for pair in pairs if pair[0] and not (spare_head and pair[0] is self._cluster.head)]
        return self._chance.choice(pairs or [(self._cluster.machines[-1], None)])

    def _kill(self, machine, words):
        servers = set(machine.processes(SERVER))
        assert machine.send(words)
        eventually(lambda: not servers & set(machine.processes(SERVER)))

    def _doom_a_run(self, machine, workspace):
        if workspace is None:
            return
        key = workspace.new_run("container", 90)
        started = eventually(lambda: (call := workspace.run(machine, key, wait=0)).outcome == "ok" and call, PATIENCE)
        eventually(lambda: key in self._writers.witness.heard or workspace.run(machine, key, wait=0.2).status, PATIENCE)
        if started.owner[1] == self._cluster.id_of(machine):  # or it has moved since it was chosen
            workspace.doomed.add(key)

    def _hold(self, workspace):
        if self._is_brief or workspace is None:
            return self._pause()
        now, old = time.monotonic(), self._owners[workspace]
        return eventually(lambda: (call := workspace.written_since(now)) and call.owner[1] != old, PATIENCE)

    def _pause(self):
        time.sleep(LEASE * self._chance.uniform(0.3, 1.7))

    def _fail_bucket(self, *faults):
        bucket, before = self._cluster.bucket, self._cluster.bucket.injected.copy()
        with bucket.failing(faults, self._chance.choice([0.2, 0.5, 1]) if self._is_brief else 0.3):
            self._pause()
            eventually(lambda: all(bucket.injected[fault] > before[fault] + 2 for fault in faults), PATIENCE)
