"""Process 1 of the container: starts commands for the host, and reports when they end.

Commands enter through here because `nsenter` would shed the restrictions. This file runs on the system's
Python, which may be as old as 3.8, and imports little because every cold start waits for it.

    control socket, from the host   `hold`, with a lock to keep for life; then `run`, with descriptors: link,
                                    request, stdin, stdout, stderr, and the two read ends of stdout and stderr
    control socket, to the host     `idle N`, whenever no process is left, N runs having been started so far
    a run's link, from the host     a signal number; closing it kills the run, or if it has ended hands over its
                                    output, which is then thrown away so that background processes can go on
    a run's link, to the host       `CODE N` when the command exits: N as above, or -1 if processes remain

The container ends with this process, which ends when the host closes the control socket.
"""

from __future__ import annotations

import _socket
import ctypes
import os
import resource
import select
import signal
import sys

_PR_SET_DUMPABLE = 4
_LARGEST_FILE = 2 << 30
_LONGEST_ARGUMENT = 128 * 1024 - 1
_SOURCE_FD = 63
# Linux no longer enforces this limit, but children inherit it. So it can mark a run's processes, even one that has
# left its parent and its session.
_RLIMIT_LOCKS = 10


class Run:
    def __init__(self, link: int, outputs: list[int], mark: int) -> None:
        self.link = link
        self.outputs = outputs
        self.mark = mark
        self.pid = 0
        self.ended = False


class Supervisor:
    def __init__(self, control: int) -> None:
        os.set_inheritable(control, False)
        self.control = _socket.socket(fileno=control)
        self.child_ended, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        self.poller = select.poll()
        self.poller.register(control, select.POLLIN)
        self.poller.register(self.child_ended, select.POLLIN)
        self.runs: dict[int, Run] = {}  # by link
        self.started = 0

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
                elif fd in self.runs:
                    self.obey(self.runs[fd])
                else:
                    self.discard_output(fd)

    def accept(self) -> bool:
        message, ancillary, _, _ = self.control.recvmsg(16, _socket.CMSG_SPACE(7 * 4), _socket.MSG_CMSG_CLOEXEC)
        if not message:
            return False
        if message == b"hold":
            return True
        link, request, stdin, stdout, stderr, *outputs = memoryview(ancillary[0][2]).cast("i")
        self.started += 1
        run = self.runs[link] = Run(link, outputs, self.started)
        self.poller.register(link, select.POLLIN)
        try:
            resource.setrlimit(_RLIMIT_LOCKS, (run.mark, resource.getrlimit(_RLIMIT_LOCKS)[1]))
            run.pid = spawn(request, stdin, stdout, stderr)
        except OSError as error:
            os.write(stderr, f"workstead: {error.filename}: {error.strerror}\n".encode(errors="replace"))
            self.reap([(run, 126)])
        finally:
            for fd in (request, stdin, stdout, stderr):
                os.close(fd)
        return True

    def reap(self, ended: list[tuple[Run, int]] | None = None) -> None:
        ended, idle_after = ended or [], -1
        try:
            while (waited := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = waited
                code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                ended += [(run, code) for run in self.runs.values() if run.pid == pid and not run.ended]
        except ChildProcessError:  # every orphan becomes our child, so no child means no process at all
            idle_after = self.started
            self.control.send(b"idle %d" % idle_after)
        for run, code in ended:
            run.ended = True
            try:  # noqa: SIM105
                os.write(run.link, b"%d %d" % (code, idle_after))
            except OSError:
                pass

    def obey(self, run: Run) -> None:
        try:
            message = os.read(run.link, 16)
        except ConnectionError:
            message = b""
        if not run.ended:
            signal_all(run, int(message or signal.SIGKILL))
        if not message:
            del self.runs[run.link]
            self.forget(run.link)
            for fd in run.outputs:
                self.poller.register(fd, select.POLLIN)

    def discard_output(self, fd: int) -> None:
        try:
            if not os.read(fd, 1 << 16):
                self.forget(fd)
        except BlockingIOError:  # a process inside opened the pipe by name, and read it first
            pass

    def forget(self, fd: int) -> None:
        self.poller.unregister(fd)
        os.close(fd)


def spawn(request: int, stdin: int, stdout: int, stderr: int) -> int:
    """The request is the source, the directory, `pipe` or `null` for the input, and each NAME=value, NUL between."""
    with open(request, "rb", closefd=False) as file:
        source, cwd, input_kind, *variables = file.read().split(b"\0")
    descriptors = [(stdin if input_kind == b"pipe" else 0, 0), (stdout, 1), (stderr, 2)]
    if len(source) > _LONGEST_ARGUMENT:
        os.ftruncate(request, len(source))
        descriptors.append((request, _SOURCE_FD))
        source = b'eval "exec %d<&-; $(</proc/self/fd/%d)"' % (_SOURCE_FD, _SOURCE_FD)
    os.chdir(cwd)
    try:
        return os.posix_spawn(
            "/bin/bash",
            [b"bash", b"-c", source],
            dict(variable.split(b"=", 1) for variable in variables),
            file_actions=[(os.POSIX_SPAWN_DUP2, *pair) for pair in descriptors],
            setsid=True,
            setsigmask=(),
            setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
        )
    finally:
        os.chdir("/")


def signal_all(run: Run, number: int) -> None:
    """Signal the command first, then all that it started, daemons included."""
    signalled: set[int] = set()
    for _ in range(20 if number == signal.SIGKILL else 1):  # again, for any that were forking at the time
        pids = {int(name) for name in os.listdir("/proc") if name.isdigit()} - signalled - {1}
        members = {pid for pid in pids if belongs_to(run, pid)}
        if not members:
            return
        signalled |= members
        for pid in sorted(members, key=lambda pid: pid != run.pid):
            try:
                os.kill(pid, number)
            except OSError:
                continue


def belongs_to(run: Run, pid: int) -> bool:
    try:
        return os.getsid(pid) == run.pid or resource.prlimit(pid, _RLIMIT_LOCKS)[0] == run.mark
    except OSError:
        return False


def main() -> None:
    # The agent's processes share our user. This keeps them out of our memory and descriptors, and the kernel
    # already keeps from process 1 any signal that it has no handler for.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.umask(0o022)
    null = os.open("/dev/null", os.O_RDWR)
    for inherited_fd in (0, 1):  # those were opened on the host, where /dev is not read-only
        os.dup2(null, inherited_fd)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    inherited = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    largest = _LARGEST_FILE if inherited == resource.RLIM_INFINITY else min(inherited, _LARGEST_FILE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest, largest))
    os.close(int(sys.argv[2]))  # only bubblewrap needed it
    Supervisor(int(sys.argv[1])).serve()


if __name__ == "__main__":
    main()
