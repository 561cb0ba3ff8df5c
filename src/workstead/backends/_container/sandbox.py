"""One running container, from the host's side."""

import json
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from workstead._audit.recorder import Recorder
from workstead._errors import UnavailableError
from workstead.backends._container import processes
from workstead.backends._container.descriptors import open_process, signal_process
from workstead.backends._container.isolation import isolation_for
from workstead.backends._container.limits import Limits
from workstead.backends._container.undertaker import Undertaker
from workstead.backends._container.walls import Harness, Walls

_START_SECONDS = 30
_PATROL_MILLISECONDS = 250


class Sandbox:
    """A thread of its own launches the container, listens to it, and reaps it."""

    def __init__(self, recorder: Recorder, limits: Limits, on_change: Callable[[], None], isolation: str) -> None:
        """`on_change` must not block. It is called when the last process or the container ends, or a limit is met."""
        self._recorder = recorder
        self._on_change = on_change
        self._control, self._theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._isolation = isolation_for(isolation, limits, self._control)
        self.limiter, self.notices = self._isolation.limiter, self._isolation.notices
        self._lock = threading.Lock()
        self._init: int | None = None  # a descriptor of process 1, which unlike a pid cannot come to mean another
        self._init_pid = 0
        self._started = 0
        self._idle_after = 0
        self._ready = threading.Event()
        self._failure: Exception | None = None
        self._keeper = threading.Thread(target=self._keep, name="workstead-container", daemon=True)
        self._metered = (0.0, 0.0)  # the clock and the processes' CPU time, as far as they have been counted
        self._frozen = False
        self._paused = False
        self.alive = False
        self.stopped = False

    def start(self, walls: Walls, ownership: int) -> None:
        """The container holds the lock `ownership` too, so that if we die, nobody takes over while it still writes."""
        self.walls, self.alive = walls, True
        self._keeper.start()
        if not self._ready.wait(_START_SECONDS):
            raise UnavailableError(f"The container did not start in {_START_SECONDS} seconds. Run `workstead doctor`.")
        if self._failure and not self.stopped:
            raise self._failure
        with suppress(ProcessLookupError, ConnectionError):  # its first run finds that out
            if self._init is not None and not self.stopped:
                self._isolation.bind(self._init_pid, ownership)

    def takes_runs(self) -> bool:
        """Its socket hangs up as it dies, well before it has been reaped and stops being `alive`."""
        poller = select.poll()
        with suppress(ValueError):  # closed by `stop`
            poller.register(self._control, select.POLLHUP)
            return self.alive and not poller.poll(0)
        return False

    def has_processes(self) -> bool:
        return self._is_occupied() and not self._frozen

    def _is_occupied(self) -> bool:
        return self.alive and self.is_in_use()

    def is_in_use(self) -> bool:
        """Whether it has processes, or had when it ended."""
        return self._idle_after != self._started

    def freeze(self) -> None:
        if self.has_processes():
            self._isolation.freeze()
            self._frozen = True

    def thaw(self) -> None:
        was_frozen, self._frozen = self._frozen, False
        if was_frozen:
            self._isolation.thaw()

    def pause(self) -> None:
        """Unlike `freeze`, this leaves it occupied, so it does not go to sleep."""
        if self.has_processes() and not self._paused:
            self._isolation.freeze()
            self._paused = True

    def resume(self) -> None:
        was_paused, self._paused = self._paused, False
        if was_paused and self.alive:
            self._isolation.thaw()

    def mapped_inodes(self) -> set[int]:
        return processes.mapped_inodes(self._init_pid) if self._is_occupied() else set()

    def held_inodes(self) -> set[int]:
        return processes.held_inodes(self._init_pid) if self._is_occupied() else set()

    def nameless_bytes(self) -> int:
        if not self._is_occupied():
            return 0
        return processes.nameless_bytes(self._init_pid, self.walls.directory.stat().st_dev)

    def submit(self, descriptors: list[int]) -> None:
        self._isolation.prepare_streams(descriptors)
        with self._lock:
            self._started += 1
            socket.send_fds(self._control, [b"run"], descriptors)

    def connect(self, port: int) -> socket.socket | None:
        """To a port on the container's own loopback. None if nothing listens there."""
        return self._isolation.connect(port)

    def note_idle(self, after_runs: int) -> None:
        with self._lock:
            self._idle_after = max(self._idle_after, after_runs)

    def kill(self) -> None:
        # The kernel keeps no account of those that die with process 1.
        if self._is_occupied() or (self.alive and self._isolation.works_when_idle):
            self._meter()
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        with self._lock, suppress(OSError):
            if self._init is not None:
                signal_process(self._init, signal.SIGKILL)

    def stop(self) -> None:
        """Returns once every process in it has ended. Any thread may call this, at any time."""
        self.stopped = True
        self.kill()
        if self._keeper.ident is not None:
            self._keeper.join()

    def close(self) -> None:
        self.stop()
        self._control.close()
        self._theirs.close()

    def _keep(self) -> None:
        self._metered = (time.monotonic(), 0.0)
        self._recorder.meters.add(self._meter)
        try:
            undertaker = Undertaker(self.limiter.groups.folders)  # before there is anything to leave behind
            try:
                self._launch_and_listen(undertaker, self.limiter.prepare())
            finally:
                self.limiter.events()  # while they can still be read
                self.limiter.groups.remove()
                undertaker.dismiss()
        except UnavailableError as error:
            self._failure = error
        except OSError as error:
            self._failure = UnavailableError(f"The container could not start: {error.strerror}.")
        finally:
            self._recorder.meters.discard(self._meter)
            self._meter(0.0)
            self.alive = False
            self._ready.set()
            self._on_change()

    def _launch_and_listen(self, undertaker: Undertaker, cgroups: list[Path]) -> None:
        info_read, info_write = os.pipe()
        with open(info_read, "rb") as info:
            with self._theirs, open(info_write, "wb"):
                descriptors = self._theirs.fileno(), info_write, info_read
                harness = Harness(undertaker.pipe.fileno(), cgroups, self.limiter.memory // 2, *descriptors)
                process = self._isolation.launch(self.walls, harness)
            # bubblewrap waits for process 1, and the kernel holds that back until all the others are gone.
            with process:
                with suppress(OSError, ValueError):
                    self._init_pid = _first_object(info.read1)["child-pid"]
                    self._init = open_process(self._init_pid)
                self._listen()
                self.kill()
                with suppress(ChildProcessError):  # the application ignores SIGCHLD, so there is no account
                    _, status, used = os.wait4(process.pid, 0)
                    process.returncode = os.waitstatus_to_exitcode(status)
                    self._meter(used.ru_utime + used.ru_stime)
                with self._lock:
                    if self._init is not None:
                        os.close(self._init)
                    self._init = None
                if not self._ready.is_set() and process.stderr:
                    raise self._isolation.explain_failure(process.stderr.read().decode(errors="replace"), self.walls)

    def _meter(self, cpu_seconds: float | None = None) -> None:
        if cpu_seconds is None:
            cpu_seconds = processes.cpu_seconds(self._init_pid) if self._init is not None else 0.0
        with self._lock:
            (then, counted), now = self._metered, time.monotonic()
            self._metered = (now, max(counted, cpu_seconds))
        self._recorder.count("container_seconds", now - then)
        self._recorder.count("cpu_seconds", max(0.0, cpu_seconds - counted))

    def _listen(self) -> None:
        poller, events = select.poll(), self.limiter.events()
        with suppress(OSError, ValueError):
            poller.register(self._control, select.POLLIN)
            while True:
                if poller.poll(_PATROL_MILLISECONDS):
                    if not (message := self._control.recv(64)):
                        return
                    self.note_idle(int(message.removeprefix(b"idle ")))
                    self._ready.set()
                    self._on_change()
                elif self.has_processes():
                    self.limiter.patrol()
                    if events != (events := self.limiter.events()):
                        self._on_change()


def _first_object(read: Callable[[], bytes]) -> dict[str, int]:
    text = b""
    while b"}" not in text and (piece := read()):
        text += piece
    found: dict[str, int] = json.loads(text)
    return found
