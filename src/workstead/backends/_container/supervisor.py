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

    from workstead.backends._container import census, handover
    from workstead.backends._container.handover import Action
else:  # in the container they lie beside this file. Most runs need neither, and importing one takes a millisecond
    import _signal as signal  # `signal` brings in `enum`, which is slow

    class OnFirstUse:
        def __init__(self, module: str) -> None:
            self._module = module

        def __getattr__(self, name: str) -> object:
            return getattr(__import__(self._module), name)

    sys.path.insert(0, os.path.dirname(__file__))
    census, handover = OnFirstUse("census"), OnFirstUse("handover")

_PR_SET_DUMPABLE = 4
_PROXY_PORT = 61080
_LONGEST_ARGUMENT = 128 * 1024 - 1
_SOURCE_FD = 63
_BARRIER_FD = 62
# With one of these in its environment, bash might skip BASH_ENV, or run something before it.
_CHANGES_STARTUP = (b"BASH", b"LD_", b"POSIX", b"SHELLOPTS=", b"SSH", b"_=", b"GCONV_PATH=")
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

    def report(self, message: bytes) -> None:
        """Never blocks: the host may be a process that is suspended, with connections waiting for it."""
        try:
            room = self.link.getsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF)
            self.link.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, room)  # the kernel doubles it
            self.link.send(message, _socket.MSG_DONTWAIT)
        except OSError:
            pass


class Supervisor:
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
            for fd, _ in self.poller.poll():
                if fd == self.control.fileno():
                    if not self.accept():
                        return
                elif fd == self.child_ended:
                    os.read(fd, 4096)
                    self.reap()
                elif fd == self.proxy.fileno():
                    handover.pass_connection(self.proxy, self.link_connecting_from)
                elif fd in self.runs:
                    self.obey(self.runs[fd])
                else:
                    self.discard_output(fd)

    def accept(self) -> bool:
        message, ancillary, _, _ = self.control.recvmsg(16, _socket.CMSG_SPACE(7 * 4), _socket.MSG_CMSG_CLOEXEC)
        if not message:
            return False
        fds = [fd for _, _, rights in ancillary for fd in memoryview(rights).cast("i")]
        if message == b"run":
            self.start(*fds)
        elif message == b"sockets" and fds:
            handover.pass_sockets(*fds)
        elif len(fds) == 2:  # `hold`, and our own score, for where /proc is read-only
            self.oom_score = fds[1]
        return True

    def start(self, link: int, request: int, stdin: int, stdout: int, stderr: int, *outputs: int) -> None:
        self.started += 1
        run = self.runs[link] = Run(link, list(outputs), self.started)
        self.poller.register(link, select.POLLIN)
        own_score = self.swap_oom_score(b"500")  # inherited, so that a kill for memory takes the command and not us
        try:
            resource.setrlimit(_RLIMIT_LOCKS, (run.mark, resource.getrlimit(_RLIMIT_LOCKS)[1]))
            run.pid = spawn(run, request, stdin, stdout, stderr)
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


def spawn(run: Run, request: int, stdin: int, stdout: int, stderr: int) -> int:
    """The request has NUL between its fields.

    They are the source; the directory; `pipe` or `null` for the input, or a terminal's `winsize` in hex; the largest
    file or -1; and each NAME=value.
    """
    with open(request, "rb", closefd=False) as file:
        source, cwd, input_kind, largest_file, *variables = file.read().split(b"\0")
    descriptors = [(stdin if input_kind == b"pipe" else 0, 0), (stdout, 1), (stderr, 2)]
    if len(source) > _LONGEST_ARGUMENT:
        os.ftruncate(request, len(source))
        descriptors.append((request, _SOURCE_FD))
        source = b'eval "exec %d<&-; $(</proc/self/fd/%d)"' % (_SOURCE_FD, _SOURCE_FD)
    arguments = [b"bash", b"-c", source]
    if any(variable.startswith(_CHANGES_STARTUP) for variable in variables):
        arguments = [b"bash", b"-c", b'exec /usr/bin/env -i -- "$@"', b"bash", *variables, b"/bin/bash", b"-c", source]
        arguments, variables = [*arguments, b"bash"], []
    os.chdir(cwd)
    try:
        actions: list[Action] = [(os.POSIX_SPAWN_DUP2, *pair) for pair in descriptors]
        if input_kind in (b"pipe", b"null"):
            return spawn_limited(arguments, variables, actions, int(largest_file))
        with handover.Terminal(input_kind, run.link, run.outputs) as opening:
            return spawn_limited(arguments, variables, actions + opening, int(largest_file))
    finally:
        os.chdir("/")


def spawn_limited(arguments: list[bytes], variables: list[bytes], actions: list[Action], largest_file: int) -> int:
    """A hard limit of our own could never be raised for a later run, and `fork` would add half to a small command.

    So bash waits, reading its startup file from a pipe, until the limit has been set on it from here.
    """
    own = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    limit = min((size for size in (largest_file, own) if 0 <= size < 1 << 63), default=resource.RLIM_INFINITY)
    barrier, release = os.pipe()
    try:
        os.write(release, b"exec %d<&-; unset BASH_ENV; : bash" % _BARRIER_FD)  # the last puts `$_` back
        pid = os.posix_spawn(
            "/bin/bash",
            arguments,
            dict(variable.split(b"=", 1) for variable in [*variables, b"BASH_ENV=/proc/self/fd/%d" % _BARRIER_FD]),
            file_actions=[*actions, (os.POSIX_SPAWN_DUP2, barrier, _BARRIER_FD)],
            setsid=True,
            setsigmask=(),
            setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
        )
        try:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (limit, limit))
        except OSError:
            os.kill(pid, signal.SIGKILL)
        return pid
    finally:
        os.close(barrier)
        os.close(release)


def main() -> None:
    try:
        oom_score = os.open("/proc/self/oom_score_adj", os.O_RDWR)
    except OSError:
        oom_score = -1
    # The agent's processes share our user. This keeps them out of our memory and descriptors, and the kernel
    # already keeps from process 1 any signal that it has no handler for.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.umask(0o022)
    null = os.open("/dev/null", os.O_RDWR)
    for inherited_fd in (0, 1):  # those were opened on the host, where /dev is not read-only
        os.dup2(null, inherited_fd)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.close(int(sys.argv[2]))  # only bubblewrap needed it
    control = int(sys.argv[1])
    for reserved in {_SOURCE_FD, _BARRIER_FD} - {control}:  # so that nothing on its way to a command has their numbers
        os.dup2(null, reserved, inheritable=False)
    Supervisor(control, oom_score).serve()


if __name__ == "__main__":
    main()
