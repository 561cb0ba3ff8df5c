"""One running container, from the host's side."""

import json
import os
import re
import select
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from workstead._errors import UnavailableError
from workstead.backends._container.bubblewrap import Walls, explain_failure, launch

_START_SECONDS = 30
_SHARED_MAPPING = re.compile(rb"^\S+ .w.s \S+ \S+ (\d+)", re.MULTILINE)  # in /proc/PID/maps, with its inode


class Sandbox:
    """A thread of its own launches the container, listens to it, and reaps it."""

    def __init__(self, walls: Walls, on_change: Callable[[], None]) -> None:
        """`on_change` is called, and must not block, when the last process ends or the container does."""
        self._walls = walls
        self._on_change = on_change
        self._control, self._theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._lock = threading.Lock()
        self._init: int | None = None  # a descriptor of process 1, which unlike a pid cannot come to mean another
        self._init_pid = 0
        self._started = 0
        self._idle_after = 0
        self._ready = threading.Event()
        self._failure: Exception | None = None
        self._keeper = threading.Thread(target=self._keep, name="workstead-container", daemon=True)
        self.alive = False

    def start(self, ownership: int) -> None:
        """The container holds the lock `ownership` too, so that if we die, nobody takes over while it still writes."""
        self.alive = True
        self._keeper.start()
        if not self._ready.wait(_START_SECONDS):
            raise UnavailableError(f"The container did not start in {_START_SECONDS} seconds. Run `workstead doctor`.")
        if self._failure:
            raise self._failure
        # Not sooner: a container that is orphaned while it starts may never end, and would keep the lock.
        with suppress(OSError):  # then it has ended, which its first run finds out
            socket.send_fds(self._control, [b"hold"], [ownership])

    def takes_runs(self) -> bool:
        """Its socket hangs up as it dies, well before it has been reaped and stops being `alive`."""
        poller = select.poll()
        with suppress(ValueError):  # closed by `stop`
            poller.register(self._control, select.POLLHUP)
            return self.alive and not poller.poll(0)
        return False

    def has_processes(self) -> bool:
        return self.alive and self._idle_after != self._started

    def mapped_inodes(self) -> set[int]:
        found: set[int] = set()
        waiting = [self._init_pid] if self.has_processes() else []
        while waiting:
            process = Path("/proc", str(waiting.pop()))
            with suppress(OSError):
                for listing in process.glob("task/*/children"):
                    with suppress(OSError):
                        waiting += map(int, listing.read_bytes().split())
                found.update(map(int, _SHARED_MAPPING.findall((process / "maps").read_bytes())))
        return found

    def submit(self, descriptors: list[int]) -> None:
        with self._lock:
            self._started += 1
            socket.send_fds(self._control, [b"run"], descriptors)

    def note_idle(self, after_runs: int) -> None:
        with self._lock:
            self._idle_after = max(self._idle_after, after_runs)

    def kill(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        with self._lock, suppress(OSError):
            if self._init is not None:
                signal.pidfd_send_signal(self._init, signal.SIGKILL)

    def stop(self) -> None:
        """Returns once every process in it has ended."""
        self.kill()
        if self._keeper.ident is not None:
            self._keeper.join()
        self._control.close()
        self._theirs.close()

    def _keep(self) -> None:
        try:
            self._launch_and_listen()
        except UnavailableError as error:
            self._failure = error
        except OSError as error:
            self._failure = UnavailableError(f"The container could not start: {error.strerror}.")
        finally:
            self.alive = False
            self._ready.set()
            self._on_change()

    def _launch_and_listen(self) -> None:
        info_read, info_write = os.pipe()
        with open(info_read, "rb") as info:
            with self._theirs, open(info_write, "wb"):
                process = launch(self._walls, self._theirs.fileno(), info_write, info_read)
            # bubblewrap waits for process 1, and the kernel holds that back until all the others are gone.
            with process:
                with suppress(OSError, ValueError):
                    self._init_pid = _first_object(info.read1)["child-pid"]
                    self._init = os.pidfd_open(self._init_pid)
                self._listen()
                self.kill()
                process.wait()
                with self._lock:
                    if self._init is not None:
                        os.close(self._init)
                    self._init = None
                if not self._ready.is_set() and process.stderr:
                    raise explain_failure(process.stderr.read().decode(errors="replace"), self._walls)

    def _listen(self) -> None:
        with suppress(OSError, ValueError):
            while message := self._control.recv(64):
                self.note_idle(int(message.removeprefix(b"idle ")))
                self._ready.set()
                self._on_change()


def _first_object(read: Callable[[], bytes]) -> dict[str, int]:
    text = b""
    while b"}" not in text and (piece := read()):
        text += piece
    found: dict[str, int] = json.loads(text)
    return found
