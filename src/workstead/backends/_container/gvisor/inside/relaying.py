"""The supervisor, as it is inside gVisor. Descriptors can come in but not go out, so its protocol differs.

    control socket, from the host   `hold`, with a socket to keep unread, on which to tally kills for memory;
                                    `connect PORT`, `count`, `cull`, `freeze` or `thaw`, with a socket for the answer
    a run's link, to the host       `relay` in place of `connection`; `terminal` with no descriptors, after which the
                                    run's stdin and stdout carry the terminal's bytes; or `keyless`, which is the
                                    same where gVisor is too old to act on Ctrl-C and Ctrl-D
    a run's link, from the host     `relay`, with the socket for the oldest such connection; `size WINSIZE`

The control socket itself arrives over standard input.
"""

from __future__ import annotations

import _socket
import ctypes
import os
import resource
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    import signal

    from workstead.backends._container import census, handover, supervisor
    from workstead.backends._container.gvisor.inside import streams, terminals
    from workstead.backends._container.gvisor.inside.crowd import Crowd
    from workstead.backends._container.gvisor.inside.flows import Waiters
    from workstead.backends._container.gvisor.inside.memory import MemoryWatch
else:
    import _signal as signal  # `signal` brings in `enum`, which is slow

    import census
    import supervisor
    from crowd import Crowd
    from flows import Waiters
    from memory import MemoryWatch

    handover, streams, terminals = map(supervisor.OnFirstUse, ("handover", "streams", "terminals"))

_CLONE_NEWUSER = 0x10000000
_PR_SET_NO_NEW_PRIVS, _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 38, 22, 2
_FIRST_MARK = 1 << 60
_TERMINAL_SECONDS = 0.05


class RelayedRun(supervisor.Run):
    def __init__(self, link: int, outputs: list[int], mark: int, waiters: Waiters, pipes: tuple[int, int]) -> None:
        super().__init__(link, outputs, mark)
        self._waiters = waiters
        self._pipes = pipes
        self.console: terminals.RelayedTerminal | None = None
        self.connections: list[_socket.socket] = []  # that wait for the host's socket, oldest first

    def terminal(self, winsize: bytes) -> handover.Terminal:
        self.console = terminals.RelayedTerminal(winsize, self.link, self._waiters, *self._pipes)
        return self.console

    def report(self, message: bytes) -> None:
        super().report(message)
        self.finish_terminal(self.left_processes)

    def finish_terminal(self, is_needed: bool) -> None:
        console, self.console = self.console, None
        if console is not None:
            master = console.finish()
            if is_needed:
                self.outputs.append(master)
            else:
                os.close(master)


class RelayingSupervisor(supervisor.Supervisor):
    mark_limit = resource.RLIMIT_RSS  # gVisor lets RLIMIT_LOCKS be neither set nor enforced, and this one only set

    def __init__(self, control: int, memory: MemoryWatch) -> None:
        super().__init__(control, -1)
        self.memory = memory
        self.waiters = Waiters(self.poller)
        self.relayed: dict[int, RelayedRun] = {}  # by link
        crowd = Crowd()
        self.questions = {b"count": crowd.count, b"cull": crowd.cull, b"freeze": crowd.freeze, b"thaw": crowd.thaw}

    def ready(self) -> list[int]:
        self.waiters.removed.clear()
        pause = self.memory.look() if self.runs or self.has_strays else None
        for run in self.relayed.values():
            if run.console:
                run.console.repeat_end_of_input()
                pause = min(pause or 0, _TERMINAL_SECONDS)
        return [fd for fd, _ in self.poller.poll(None if pause is None else 1000 * pause)]

    def attend(self, fd: int) -> None:
        if fd in self.waiters.removed:
            return
        if call := self.waiters.remove(fd):
            call()
        else:
            super().attend(fd)

    def new_run(self, link: int, outputs: list[int], stdin: int, stdout: int) -> supervisor.Run:
        self.relayed[link] = RelayedRun(link, outputs, _FIRST_MARK + self.started, self.waiters, (stdin, stdout))
        return self.relayed[link]

    def answer(self, message: bytes, fds: list[int]) -> None:
        if message == b"hold":
            self.memory.tally = fds[0]
        elif fds and message.startswith(b"connect "):
            streams.dial(self.waiters, int(message[8:]), fds[0])
        elif fds and message in self.questions:
            count = self.questions[message]()
            try:
                os.write(fds[0], b"%d" % count)
            except OSError:  # the host has given up waiting
                pass
            finally:
                os.close(fds[0])

    def pass_connection(self) -> None:
        handover.pass_connection(self.proxy, self.link_connecting_from, self.offer)

    def offer(self, link: _socket.socket, connection: _socket.socket) -> None:
        link.send(b"relay", _socket.MSG_DONTWAIT)
        self.relayed[link.fileno()].connections.append(_socket.socket(fileno=connection.detach()))

    def obey(self, run: supervisor.Run) -> None:
        relayed = self.relayed[run.link.fileno()]
        try:
            message, fds = supervisor.receive(run.link)
        except ConnectionError:
            message, fds = b"", []
        if message == b"relay":
            connection = relayed.connections.pop(0)
            return streams.join(self.waiters, connection, fds[0]) if fds else connection.close()
        if message.startswith(b"size "):
            if relayed.console and relayed.console.resize(message[5:]):  # gVisor does not send this itself
                census.signal_all(run.pid, {("session", run.pid)}, signal.SIGWINCH)
            return None
        if not message:
            del self.relayed[run.link.fileno()]
            relayed.finish_terminal(False)
            for connection in relayed.connections:
                connection.close()
        return self.act_on(run, message)


def _become(user: int, libc: ctypes.CDLL) -> None:
    """The files are root's here, so root gets another number. A command then starts with no capabilities."""
    if libc.unshare(_CLONE_NEWUSER):
        raise OSError(ctypes.get_errno(), "unshare")
    for table in ("uid_map", "gid_map"):
        with open(f"/proc/self/{table}", "wb", buffering=0) as file:
            file.write(b"%d 0 1\n" % user)


def _install_filter(path: str, libc: ctypes.CDLL) -> None:
    with open(path, "rb") as file:
        code = file.read()
    buffer = ctypes.create_string_buffer(code, len(code))
    program = (ctypes.c_size_t * 2)(len(code) // 8, ctypes.addressof(buffer))  # a `sock_fprog`, on little-endian
    if libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or libc.prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program, 0, 0):
        raise OSError(ctypes.get_errno(), "seccomp")


def main() -> None:
    user, pids, memory, filter_path = sys.argv[1:]
    libc = ctypes.CDLL(None, use_errno=True)
    _become(int(user), libc)
    _install_filter(filter_path, libc)
    resource.setrlimit(resource.RLIMIT_NPROC, (int(pids) + 1, int(pids) + 1))
    census.mark_limit = RelayingSupervisor.mark_limit
    os.chmod("/dev", 0o555)  # gVisor's is in memory, and what was written there would be lost
    first = _socket.socket(fileno=0)
    _, (control,) = supervisor.receive(first)
    first.detach()
    supervisor.settle(control)
    RelayingSupervisor(control, MemoryWatch(libc, int(memory))).serve()
