"""Process 1 of the container: starts commands for the host, and reports when they end.

Commands enter through here because `nsenter` would shed the restrictions. This file runs on the system's
Python, which may be as old as 3.8, and imports little because every cold start waits for it.

    control socket, from the host   `hold`, with a lock to keep for life; then `run`, with descriptors: link,
                                    request, stdin, stdout, stderr, and the two read ends of stdout and stderr;
                                    or `sockets`, with a socket on which to send back some of this network's
    control socket, to the host     `idle N`, whenever no process is left, N runs having been started so far
    a run's link, from the host     a signal number; closing it kills the run, or if it has ended hands over its
                                    output, which is then thrown away so that background processes can go on.
                                    After the end, `0` hands over the output and leaves the link open, and a
                                    negative number is a signal for the processes that the run has left
    a run's link, to the host       `connection`, with one that a process of the run has made to the proxy's port;
                                    `terminal`, with both ends of it, if the run asked for one;
                                    `CODE N LEFT` when the command exits: N as above, or -1 if processes remain,
                                    and LEFT 1 if some are this run's. The link is closed when the last of them ends

The container ends with this process, which ends when the host closes the control socket.
"""

from __future__ import annotations

import _socket
import ctypes
import os
import resource
import select
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    import signal

    from workstead.backends._container import census, handover, spawning
else:  # in the container they lie beside this file. Most runs need neither, and importing one takes a millisecond
    import _signal as signal  # `signal` brings in `enum`, which is slow

    class OnFirstUse:
        def __init__(self, module: str) -> None:
            self._module = module

        def __getattr__(self, name: str) -> object:
            return getattr(__import__(self._module), name)

    sys.path.insert(0, os.path.dirname(__file__))
    import spawning

    census, handover = OnFirstUse("census"), OnFirstUse("handover")

_PR_SET_DUMPABLE = 4
_PROXY_PORT = 61080
# Linux no longer enforces this limit, but children inherit it. So it can mark a run's processes, even one that has
# left its parent and its session.
_RLIMIT_LOCKS = 10


class Run:
    def __init__(self, link: int, outputs: list[int], mark: int) -> None:
        self.link = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, link)
        self.outputs = outputs  # empty once they have been handed over
        self.mark = mark
        self.pid = 0
        self.ended = False
        self.left_processes = False

    @property
    def signs(self) -> set[tuple[str, int]]:
        return {("session", self.pid), ("mark", self.mark)}

    def terminal(self, winsize: bytes) -> handover.Terminal:
        return handover.Terminal(winsize, self.link, self.outputs)

    def report(self, message: bytes) -> None:
        """Never blocks: the host may be a process that is suspended, with connections waiting for it."""
        try:
            room = self.link.getsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF)
            self.link.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, room)  # the kernel doubles it
            self.link.send(message, _socket.MSG_DONTWAIT)
        except OSError:
            pass


class Supervisor:
    mark_limit = _RLIMIT_LOCKS

    def __init__(self, control: int, oom_score: int) -> None:
        self.oom_score = oom_score
        os.set_inheritable(control, False)
        self.control = _socket.socket(fileno=control)
        self.child_ended, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        self.proxy = _socket.socket()
        self.proxy.bind(("127.0.0.1", _PROXY_PORT))
        self.proxy.listen(512)
        self.proxy.setblocking(False)
        self.poller = select.poll()
        self.poller.register(self.proxy, select.POLLIN)
        self.poller.register(control, select.POLLIN)
        self.poller.register(self.child_ended, select.POLLIN)
        self.runs: dict[int, Run] = {}  # by link
        self.started = 0
        self.has_strays = False  # processes of a run whose link is closed

    def serve(self) -> None:
        self.control.send(b"idle 0")
        while True:
            for fd in self.ready():
                if fd != self.control.fileno():
                    self.attend(fd)
                elif not self.accept():
                    return

    def ready(self) -> list[int]:
        return [fd for fd, _ in self.poller.poll()]

    def attend(self, fd: int) -> None:
        if fd == self.child_ended:
            os.read(fd, 4096)
            self.reap()
        elif fd == self.proxy.fileno():
            self.pass_connection()
        elif fd in self.runs:
            self.obey(self.runs[fd])
        else:
            self.discard_output(fd)

    def accept(self) -> bool:
        message, fds = receive(self.control)
        if message == b"run":
            self.start(*fds)
        else:
            self.answer(message, fds)
        return bool(message)

    def answer(self, message: bytes, fds: list[int]) -> None:
        if message == b"sockets" and fds:
            handover.pass_sockets(*fds)
        elif len(fds) == 2:  # `hold`, and our own score, for where /proc is read-only
            self.oom_score = fds[1]

    def pass_connection(self) -> None:
        handover.pass_connection(self.proxy, self.link_connecting_from)

    def new_run(self, link: int, outputs: list[int], stdin: int, stdout: int) -> Run:
        return Run(link, outputs, self.started)

    def start(self, link: int, request: int, stdin: int, stdout: int, stderr: int, *outputs: int) -> None:
        self.started += 1
        run = self.runs[link] = self.new_run(link, list(outputs), stdin, stdout)
        self.poller.register(link, select.POLLIN)
        own_score = self.swap_oom_score(b"500")  # inherited, so that a kill for memory takes the command and not us
        try:
            resource.setrlimit(self.mark_limit, (run.mark, resource.getrlimit(self.mark_limit)[1]))
            run.pid = spawning.spawn(request, stdin, stdout, stderr, run.terminal)
        except OSError as error:
            os.write(stderr, f"workstead: {error.filename}: {error.strerror}\n".encode(errors="replace"))
            self.reap([(run, 126)])
        finally:
            self.swap_oom_score(own_score)
            for fd in (request, stdin, stdout, stderr):
                os.close(fd)

    def swap_oom_score(self, score: bytes) -> bytes:
        try:
            earlier = os.pread(self.oom_score, 16, 0)
            os.write(self.oom_score, score)
            return earlier
        except OSError:
            return b"0"

    def reap(self, ended: list[tuple[Run, int]] | None = None) -> None:
        ended, idle_after = ended or [], -1
        try:
            while (waited := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = waited
                code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                ended += [(run, code) for run in self.runs.values() if run.pid == pid and not run.ended]
        except ChildProcessError:  # every orphan becomes our child, so no child means no process at all
            idle_after, self.has_strays = self.started, False
            self.control.send(b"idle %d" % idle_after)
        # A run's last process is our child by then, so this is where we learn that it has none.
        present = {sign for pid in census.processes() for sign in census.signs_of(pid)} if idle_after < 0 else set()
        for run in self.runs.values():
            if run.left_processes and present.isdisjoint(run.signs):
                run.left_processes = False
                run.link.shutdown(_socket.SHUT_WR)  # the host then closes it
        for run, code in ended:
            run.ended, run.left_processes = True, not present.isdisjoint(run.signs)
            run.report(b"%d %d %d" % (code, idle_after, run.left_processes))

    def link_connecting_from(self, port: int) -> _socket.socket | None:
        live = [run for run in self.runs.values() if not run.ended or run.left_processes]
        if len(live) == 1 and not self.has_strays:
            return live[0].link
        pid = census.holder_of(port, _PROXY_PORT)
        found = [run for run in live if pid and census.has_any(run.signs, pid)]
        # A process can hide its descriptors, or its run. It must not thereby get another application's secrets
        # once its own has gone.
        candidates = found if found or self.has_strays else live
        return candidates[-1].link if candidates else None

    def obey(self, run: Run) -> None:
        try:
            message = run.link.recv(16)
        except ConnectionError:
            message = b""
        self.act_on(run, message)

    def act_on(self, run: Run, message: bytes) -> None:
        if not run.ended:
            census.signal_all(run.pid, run.signs, int(message or signal.SIGKILL))
        elif run.left_processes and message.startswith(b"-"):
            census.signal_all(run.pid, run.signs, -int(message))
        if message in (b"", b"0"):
            while run.outputs:
                self.poller.register(run.outputs.pop(), select.POLLIN)
        if not message:
            self.has_strays |= run.left_processes
            del self.runs[fd := run.link.detach()]
            self.forget(fd)

    def discard_output(self, fd: int) -> None:
        try:
            if not os.read(fd, 1 << 16):
                self.forget(fd)
        except BlockingIOError:  # a process inside opened the pipe by name, and read it first
            pass
        except OSError:  # a terminal that nothing has open any more
            self.forget(fd)

    def forget(self, fd: int) -> None:
        self.poller.unregister(fd)
        os.close(fd)


def receive(link: _socket.socket) -> tuple[bytes, list[int]]:
    message, ancillary, _, _ = link.recvmsg(32, _socket.CMSG_SPACE(7 * 4), _socket.MSG_CMSG_CLOEXEC)
    return message, [fd for _, _, rights in ancillary for fd in memoryview(rights).cast("i")]


def settle(control: int) -> None:
    # The agent's processes share our user. This keeps them out of our memory and descriptors, and the kernel
    # already keeps from process 1 any signal that it has no handler for.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.umask(0o022)
    null = os.open("/dev/null", os.O_RDWR)
    for inherited_fd in (0, 1):  # those were opened on the host, where /dev is not read-only
        os.dup2(null, inherited_fd)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # So that nothing on its way to a command has their numbers.
    for reserved in {spawning.SOURCE_FD, spawning.BARRIER_FD} - {control}:
        os.dup2(null, reserved, inheritable=False)


def main() -> None:
    try:
        oom_score = os.open("/proc/self/oom_score_adj", os.O_RDWR)
    except OSError:
        oom_score = -1
    os.close(int(sys.argv[2]))  # only bubblewrap needed it
    settle(control := int(sys.argv[1]))
    Supervisor(control, oom_score).serve()


if __name__ == "__main__":
    main()
