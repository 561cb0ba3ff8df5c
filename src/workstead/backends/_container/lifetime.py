"""A container's lifetime: it starts for a command, lives while any process does, and goes a moment later."""

import threading
import time
from typing import TYPE_CHECKING, NamedTuple

from workstead._errors import BusyError, Error
from workstead._fs.authority import Warden
from workstead._fs.last_use import note_use
from workstead._fs.mirror import Collected, Mirror
from workstead._fs.mounts import Mounts
from workstead._fs.paths import USER_HOME, to_text
from workstead._host.timers import Timer
from workstead._policy.gate import inside_gate
from workstead._runtime.records import StepRecord
from workstead.backends._container import installing
from workstead.backends._container.background import Background
from workstead.backends._container.limits import Events, Limits
from workstead.backends._container.sandbox import Sandbox
from workstead.backends._container.system import System, host_system
from workstead.backends._container.walls import Walls

if TYPE_CHECKING:
    from workstead.backends._container.gpus import Passthrough

_MOST_READ_ONLY_MOUNTS = 100  # each slows the start; changes to the rest are refused when they are collected
_DYING_SECONDS = 0.1  # what is left of a run that was killed goes within this, and is no loss
_ENDED = "the container was ended, by the policy or from outside"


class Settings(NamedTuple):
    """Runs with equal settings share a container, whichever process they come from."""

    id: str
    read_only: bool
    toolchains: tuple[str, ...]
    sleep_after: float
    # A run that has secret files gets a container to itself, which ends with it.
    secret_files: tuple[tuple[str, bytes], ...] = ()
    only_for: str | None = None
    channel: str = "directory"
    resident: bool = False  # its processes are frozen between runs, and do not hold it up
    files: tuple[tuple[str, bytes], ...] = ()  # more read-only files, by absolute path
    max_idle: float = 3600.0
    memory: int | None = None
    cpus: float | None = None
    pids: int | None = None
    image: str | None = None  # its digest
    isolation: str = "namespaces"
    gpus: tuple[str, ...] = ()

    def passthrough(self) -> "Passthrough | None":
        if not self.gpus:
            return None
        from workstead.backends._container.gpus import passthrough

        return passthrough(self.gpus)


class Lifetime:
    def __init__(self, mirror: Mirror, settings: Settings) -> None:
        self._mirror = mirror
        self._settings = settings
        self._lock = threading.Lock()
        self._sandbox: Sandbox | None = None
        self._paths_key: object = None  # the path rules that its walls were built for
        self._users = 0
        self._last_active = 0.0
        self._sleep: Timer | None = None
        self._background = Background(mirror.ledger.folder, settings.id, settings.max_idle, self._end_if_unused)
        self._telling = threading.Lock()
        self._told = Events()  # of this container's limits
        self._watching: dict[str, tuple[Sandbox, Events]] = {}  # by run, with what had been told when it began
        self._caveats: list[str] = []
        self.limits_in_force: dict[str, str | None] = {}  # on the container that started last

    @property
    def sandbox(self) -> Sandbox | None:
        return self._sandbox

    @property
    def is_up(self) -> bool:
        mirror, sandbox = self._mirror, self._sandbox
        if sandbox is None or self._paths_key != mirror.ledger.authority.rules.paths_key:
            return False
        return sandbox.takes_runs() and mirror.directory.intact()

    def enter(self, started: StepRecord, warden: Warden | None = None) -> Sandbox | None:
        """Begin a run, which must then be ended with the mirror, and `leave`.

        None if another process is the owner, or if the run was stopped while the gate held up another.
        """
        if inside_gate():
            raise BusyError("A gate cannot use the container, which may be waiting for it. Name backend='shell'.")
        while True:
            while self._mirror.may_be_asking:
                if warden and warden.give_up and warden.give_up():
                    return None
                time.sleep(0.01)
            with self._lock:
                self._mirror.ledger.authority.refresh()
                if not self.is_up:
                    self._stop()
                    self._start()
                if (sandbox := self._sandbox) is None:
                    return None
                self._users += 1
            try:
                if self._mirror.begin(started, sandbox, warden):
                    with self._telling:
                        self._watching[started.id] = (sandbox, self._told)
                    if sandbox.has_processes():
                        sandbox.limiter.make_room()
                    sandbox.thaw()
                    return sandbox
            except BaseException:
                self.leave()
                raise
            self.leave()

    def end(self, ended: StepRecord) -> Collected:
        """Commit a run, and name the limits that were met while it ran."""
        with self._telling:
            sandbox, before = self._watching.pop(ended.id)
            now = sandbox.limiter.events()
            said = [*self._caveats, *sandbox.limiter.notices(before, now), *sandbox.notices(ended)]
            if ended.detail.get("exit_code"):
                said += [*sandbox.limiter.suspicions(ended.stderr), *installing.remedies(ended.stderr)]
            if sandbox is self._sandbox:
                self._told, self._caveats = now, []
        changes, notices = self._mirror.end(ended.noting(said) if said else ended)
        return Collected(changes, [*said, *notices])

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if self._settings.only_for:
                self._stop_and_log()
                return
            if self._settings.resident and self._sandbox and not self._users:
                self._sandbox.freeze()
            elif (sandbox := self._sandbox) and sandbox.alive and not self._users:
                self._background.follow(sandbox.is_in_use, may_begin=True)
                note_use(self._mirror.ledger.folder)
        self._plan_sleep()

    def close(self) -> None:
        with self._lock:
            sandbox, settled = self._sandbox, self._last_active + _DYING_SECONDS
            while sandbox and sandbox.has_processes() and time.monotonic() < settled:
                time.sleep(0.002)
            self._stop("the workspace was closed")

    def _start(self) -> None:
        mirror = self._mirror
        self._paths_key = mirror.ledger.authority.rules.paths_key
        limits = Limits(self._settings.memory, self._settings.cpus, self._settings.pids)
        sandbox = self._sandbox = Sandbox(mirror.ledger.recorder, limits, self._notice_change, self._settings.isolation)
        self._told = Events()
        try:
            if mirror.admit(sandbox, self._settings.channel):
                mirror.tenancy.make_room(sandbox)
                sandbox.start(self._walls(), mirror.tenancy.ownership.fileno())
                self._caveats, self.limits_in_force = sandbox.limiter.caveats(), sandbox.limiter.in_force
                return
        except BaseException:
            self._stop()
            raise
        self._stop()

    def _walls(self) -> Walls:
        mirror, settings, ledger = self._mirror, self._settings, self._mirror.ledger
        mounts = ledger.mounts if settings.channel == "directory" else Mounts({}, ledger.folder)  # FUSE serves them
        return Walls(
            directory=mirror.directory.root,
            scratch=ledger.scratch.directory,
            home=mirror.home,
            read_only=settings.read_only,
            toolchains=settings.toolchains,
            mounts={point: mounted.directory for point, mounted in mounts.items()},
            read_only_paths=mirror.read_only_tops(_MOST_READ_ONLY_MOUNTS),
            hidden_in_mounts={path: node.mode for path, node in mounts.covered_by(ledger.authority.rules.hidden)},
            secret_files=settings.secret_files,
            system=self._system(),
            gpu_options=gpus.options if (gpus := settings.passthrough()) else (),
            has_user_home=ledger.authority.has_user_home,
        )

    def _system(self) -> System:
        settings, home = self._settings, self._mirror.home
        if settings.image is None:
            system = host_system(home)
        else:
            from workstead.backends._container.contents import contents_of
            from workstead.backends._container.image_system import image_system

            user_home = [to_text(USER_HOME)] if self._mirror.ledger.authority.has_user_home else []
            system = image_system(contents_of(home, settings.image), home, [*settings.toolchains, *user_home])
        return system._replace(files=system.files | dict(self._settings.files))

    def _stop(self, why: str = _ENDED) -> None:
        sandbox, self._sandbox = self._sandbox, None
        try:
            if sandbox is not None:
                self._background.follow(sandbox.is_in_use, may_begin=False)
                self._background.lose(why)
                sandbox.close()
                self._mirror.dismiss(sandbox)
        finally:
            if self._sleep is not None:
                self._sleep.cancel()

    def _notice_change(self) -> None:
        if sandbox := self._sandbox:
            self._background.follow(sandbox.is_in_use, may_begin=False)
            if not sandbox.alive:
                self._background.lose(_ENDED)
            with self._telling:
                if not self._users:
                    before, self._told = self._told, sandbox.limiter.events()
                    self._background.tell(sandbox.limiter.notices(before, self._told))
        self._plan_sleep()

    def _end_if_unused(self) -> None:
        with self._lock:
            if not self._users and self._background.has_idled:
                self._stop_and_log(f"the workspace was not used for {self._settings.max_idle:g} seconds (max_idle)")

    def _plan_sleep(self) -> None:
        self._mirror.tenancy.publish()
        self._last_active = time.monotonic()
        earlier, self._sleep = self._sleep, Timer(self._settings.sleep_after, self._sleep_if_idle)
        if earlier is not None:
            earlier.cancel()

    def _sleep_if_idle(self) -> None:
        with self._lock:
            rested = time.monotonic() - self._last_active >= self._settings.sleep_after
            if rested and self._sandbox and not self._users and not self._sandbox.has_processes():
                self._stop_and_log()

    def _stop_and_log(self, why: str = _ENDED) -> None:
        try:
            self._stop(why)
        except (OSError, Error) as error:
            import logging

            logging.getLogger("workstead").error("What background processes wrote was not saved: %s", error)
