"""Get a job into a container: this process's own, or the owner's."""

import os
import signal
import socket
import threading
import time
import weakref
from contextlib import ExitStack

from workstead._fs.mirror import Mirror
from workstead._fs.paths import in_user_home, to_bytes, to_text
from workstead._runtime.job import Job
from workstead.backends._container.lifetime import Lifetime, Settings
from workstead.backends._container.outlets import Outlets
from workstead.backends._container.ports import Ports
from workstead.backends._container.process import Entrance, run_process
from workstead.backends._container.sharing import Guest, Reception, connect_through_owner

_ELECTION_PAUSE = 0.01


class Containers:
    """All of a workspace's containers in this process, those started for guests included."""

    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self.outlets = Outlets()
        self.ports = Ports(mirror.ledger, self._connect)
        self._lock = threading.Lock()
        self._lifetimes: dict[Settings, Lifetime] = {}
        # One run's own holds its secret files, so it is remembered only for as long as that run refers to it.
        self._private: weakref.WeakSet[Lifetime] = weakref.WeakSet()
        self._reception = Reception(mirror, self.lifetime_for, self._connect_here)
        mirror.on_ownership = self._reception.set_open

    def lifetime_for(self, settings: Settings) -> Lifetime:
        with self._lock:
            lifetime = Lifetime(self.mirror, settings)
            if settings.only_for is None:
                return self._lifetimes.setdefault(settings, lifetime)
            self._private.add(lifetime)
            return lifetime

    def _connect(self, port: int) -> socket.socket | None:
        return self._connect_here(port) or connect_through_owner(self.mirror, port)

    def _connect_here(self, port: int) -> socket.socket | None:
        """Each container has a network of its own, so the first that listens on the port gets the connection."""
        with self._lock:
            sandboxes = [lifetime.sandbox for lifetime in [*self._lifetimes.values(), *self._private]]
        # A frozen server would take the connection, and never answer.
        awake = (each for each in sandboxes if each and each.has_processes())
        return next(filter(None, (each.connect(port) for each in awake)), None)

    def close(self) -> None:
        with ExitStack() as closing:
            closing.callback(self.outlets.close)
            try:
                self.ports.close()
                self._reception.drain()
            finally:
                with self._lock:
                    for lifetime in [*self._lifetimes.values(), *self._private]:
                        closing.callback(lifetime.close)


class ContainerSession:
    def __init__(self, containers: Containers, settings: Settings) -> None:
        self._containers = containers
        self._mirror = containers.mirror
        self._settings = settings
        self._gpus = settings.passthrough()
        self._lifetime = containers.lifetime_for(settings)

    def run(self, job: Job) -> int:
        env = self.environment(job)
        entrance = self._enter(job)
        if entrance is None:
            return 128 + signal.SIGKILL
        return run_process(entrance, job, self._start_of(job), env, self._containers.outlets, self._settings.resident)

    def _start_of(self, job: Job) -> str:
        """Its directory, by the second name if $PWD asks for that."""
        second = to_text(in_user_home(to_bytes(job.cwd)))
        return second if job.env.get("PWD") == second and self._mirror.ledger.authority.has_user_home else job.cwd

    def environment(self, job: Job) -> dict[str, str]:
        """The job's, with the way to toolchains and GPUs."""
        programs = [os.path.join(folder, "bin") for folder in self._settings.toolchains]
        env = job.env | {"PATH": ":".join([*programs, job.env["PATH"]])}
        if self._settings.image:
            from workstead.backends._container.contents import contents_of
            from workstead.backends._container.lending import LOCALES

            if not contents_of(self._mirror.home, self._settings.image).has_bash:
                env.setdefault("LOCPATH", LOCALES)  # or the lent bash would take each byte for a character
        return self._gpus.added_to(env) if self._gpus else env

    def close(self) -> None:
        """Its container may have guests, so `Containers` closes it."""

    def _enter(self, job: Job) -> Entrance | None:
        """None if the run was killed first."""

        def killed() -> bool:
            return job._run._signals.killed

        settings, lifetime = self._settings, self._lifetime
        if job._secret_files:
            settings = settings._replace(secret_files=job._secret_files, only_for=job.id)
            lifetime = self._containers.lifetime_for(settings)
        if settings.channel == "directory" and not lifetime.is_up:
            for mounted in self._mirror.ledger.mounts.values():
                mounted.fetch_all(killed)
        while not killed():
            if sandbox := lifetime.enter(job._started, job._view.warden):
                job._collect, job._after_commit = lifetime.end, lifetime.leave
                return sandbox
            if guest := Guest.knock(self._mirror, settings, job._started, killed):
                return _visit(job, guest)
            time.sleep(_ELECTION_PAUSE)  # the owner is on its way in or out
        return None


def _visit(job: Job, guest: Guest) -> Guest:
    job._collect, job._after_commit = lambda ended: guest.end(ended, job._left_processes), guest.close
    return guest
