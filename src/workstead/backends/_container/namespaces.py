"""The first level of isolation: commands run on the host's kernel, so the host can see and signal each process."""

import os
import signal
import socket
import subprocess
from array import array
from contextlib import ExitStack, suppress

from workstead._errors import UnavailableError
from workstead._runtime.records import StepRecord
from workstead.backends._container import bubblewrap, processes, seccomp
from workstead.backends._container.limits import Limiter, Limits
from workstead.backends._container.outlets import receive
from workstead.backends._container.system import ENTRY, USER_ID
from workstead.backends._container.walls import Harness, Walls

_CONNECT_SECONDS = 5.0
_UNPRIVILEGED = ("--disable-userns", "--cap-drop", "ALL", "--uid", str(USER_ID), "--gid", str(USER_ID))


class Namespaces:
    works_when_idle = False

    def __init__(self, limits: Limits, control: socket.socket) -> None:
        self.limiter = Limiter(limits)
        self._control = control
        self._init = 0
        self._frozen: list[int] = []

    def launch(self, walls: Walls, harness: Harness) -> "subprocess.Popen[bytes]":
        with bubblewrap.Launch(walls, harness) as launch:
            launch.options += [*_UNPRIVILEGED, "--seccomp", launch.descriptor_of(seccomp.program())]
            if os.geteuid() == 0:
                launch.options += ["--remount-ro", "/proc"]  # root owns its files, and their modes are the host's
            supervisor = [*walls.system.python, "-I", "-S", ENTRY, str(harness.control), str(harness.info_read)]
            return launch.start(supervisor, harness.control)

    def explain_failure(self, stderr: str, walls: Walls) -> UnavailableError:
        return bubblewrap.explain_failure(stderr, walls)

    def bind(self, init: int, ownership: int) -> None:
        self._init = init
        self.limiter.bind(init)
        with ExitStack() as closing:
            held = [ownership]
            with suppress(OSError):  # only root can, and only root's container cannot open it for itself
                held.append(os.open(f"/proc/{init}/oom_score_adj", os.O_RDWR))
                closing.callback(os.close, held[-1])
            socket.send_fds(self._control, [b"hold"], held)

    def prepare_streams(self, descriptors: list[int]) -> None:
        """They serve as they are."""

    def notices(self, ended: StepRecord) -> list[str]:
        return []

    def freeze(self) -> None:
        """By signal: version 1's freezer would keep its processes even from SIGKILL, and so past our own death."""
        self._frozen = processes.suspend(self._init, lambda: processes.commands(self._init), in_order=True)

    def thaw(self) -> None:
        frozen, self._frozen = self._frozen, []
        processes.send(self._init, frozen[::-1], signal.SIGCONT)  # children first, or a shell sees its job stop

    def connect(self, port: int) -> socket.socket | None:
        """The supervisor's sockets belong to the container's network, so they cannot reach the host's."""
        with ExitStack() as closing, suppress(OSError):
            ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            closing.enter_context(ours).settimeout(_CONNECT_SECONDS)
            with theirs:
                rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", [theirs.fileno()]))]
                self._control.sendmsg([b"sockets"], rights, socket.MSG_DONTWAIT)  # `send_fds` would drop the flag
            for each in [closing.enter_context(socket.socket(fileno=fd)) for fd in receive(ours)[1]]:
                with suppress(OSError):
                    each.settimeout(_CONNECT_SECONDS)
                    each.connect(("127.0.0.1" if each.family == socket.AF_INET else "::1", port))
                    if each.getsockname() != each.getpeername():  # with no listener, a socket can connect to itself
                        return socket.socket(fileno=each.detach())
        return None
