"""One command in a running container: its input, its output, its connections, its signals and its exit."""

import fcntl
import os
import select
import signal
import socket
import sys
import termios
import threading
from contextlib import ExitStack, closing, suppress
from functools import partial
from io import FileIO
from typing import Protocol

from workstead._host.timers import Timer
from workstead._runtime.job import BackendDiedError, Job
from workstead._runtime.result import Stream
from workstead.backends._container.console import Console, RelayedConsole
from workstead.backends._container.descriptors import memory_file
from workstead.backends._container.outlets import CONNECTION, RELAY, Outlets, receive

_KILL_SECONDS = 2.0  # how long the supervisor gets to kill a run, before the whole container goes
_PIECE = 1 << 16
_KEYLESS = b"keyless"
_TERMINALS = (b"terminal", _KEYLESS)
_NO_KEYS = (
    "This runsc is too old for a terminal to act on Ctrl-C, Ctrl-Z or the end of input. "
    "Send signals with kill(), or install a newer one: `workstead doctor` says which."
)


class Entrance(Protocol):
    """A way into a running container."""

    def submit(self, descriptors: list[int]) -> None: ...

    def note_idle(self, after_runs: int) -> None: ...

    def kill(self) -> None: ...


def run_process(sandbox: Entrance, job: Job, cwd: str, env: dict[str, str], outlets: Outlets, resident: bool) -> int:
    """Returns when the command exits, even if a process that it left behind still holds its output.

    What is left in a `resident` container serves later runs too, so this run's `kill` no longer reaches it.
    """
    with ExitStack() as ours:
        link, their_link = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        ours.enter_context(link)
        with ExitStack() as theirs:
            theirs.enter_context(their_link)
            terminal = job._run._terminal
            fields = [
                job.source,
                cwd,
                terminal.winsize.hex() if terminal else "pipe" if job.has_input else "null",
                str(-1 if job._largest_file is None else job._largest_file),
                *(f"{name}={value}" for name, value in env.items()),
            ]
            request = _closed_by(theirs, memory_file("\0".join(fields).encode("utf-8", "surrogateescape")))
            stdin, write_end = os.pipe()
            _closed_by(theirs, stdin)
            keys = (ours if terminal else theirs).enter_context(FileIO(write_end, "w"))
            if job.has_input and not terminal:
                _start_feeding(job, keys)
            streams: dict[int, Stream] = {}
            write_ends = []
            for stream in ("stdout", "stderr"):
                read_end, write_end = os.pipe()
                streams[_closed_by(ours, read_end)] = stream
                write_ends.append(_closed_by(theirs, write_end))
                os.set_blocking(read_end, False)
            with suppress(OSError):  # then the link reads as closed, below
                sandbox.submit([their_link.fileno(), request, stdin, *write_ends, *streams])

        last_resort: list[Timer] = []

        def kill_all_unless_ended() -> None:
            if not _has_ended(link):
                sandbox.kill()
                with suppress(OSError):  # an owner that is suspended will not do it
                    link.shutdown(socket.SHUT_RD)

        def forward(number: int) -> None:
            with suppress(OSError):
                link.send(b"%d" % number, socket.MSG_DONTWAIT)
            if number == signal.SIGKILL and not last_resort:
                last_resort.append(Timer(_KILL_SECONDS, kill_all_unless_ended))

        job.on_signal(forward)
        try:
            report = _relay(job, link, streams, keys, ours)
        finally:
            job.on_signal(None)
            for timer in last_resort:
                timer.cancel()
            job._passage.outlive_run()
        if report:
            exit_code, idle_after, left_processes = map(int, report.split())
            sandbox.note_idle(idle_after)
            if left_processes:
                job._left_processes = True
                with suppress(OSError):  # then they have ended already
                    link.send(b"0", socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
                    outlets.keep(kept := link.dup(), job._passage)
                    if not resident:
                        job._run._signals.leave_to(partial(outlets.signal, kept))
            return exit_code
    if last_resort:
        return 128 + signal.SIGKILL
    raise BackendDiedError("the container ended under it")


def _relay(job: Job, link: socket.socket, streams: dict[int, Stream], keys: FileIO, ours: ExitStack) -> bytes:
    poller = select.poll()
    for fd in (*streams, link.fileno()):
        poller.register(fd, select.POLLIN)
    message, console, relayed = CONNECTION, None, None
    while message in (CONNECTION, *_TERMINALS):
        for fd, _ in poller.poll():
            if fd == link.fileno():
                message, fds = receive(link)
                if message == _KEYLESS:
                    job.notice(_NO_KEYS)
                if message in _TERMINALS and job._run._terminal and not fds:
                    relayed = ours.enter_context(
                        closing(RelayedConsole(job, job._run._terminal, link, next(iter(streams))))
                    )
                    relayed.start()
                    _start_feeding(job, keys)
                elif message in _TERMINALS and job._run._terminal:
                    console = ours.enter_context(closing(Console(job, job._run._terminal, *fds)))
                    console.start()
                    poller.register(console.master, select.POLLIN)
                elif fds:
                    job._passage.serve(socket.socket(fileno=fds[0]))
            elif data := console.read() if console and fd == console.master else _available(fd, _PIECE):
                job.write(streams.get(fd, "stdout"), data)
            elif data is not None:
                poller.unregister(fd)
    if terminal := console or relayed:
        terminal.drain()
    for fd, stream in streams.items():
        # Only what is there already: a background process may never stop writing.
        if waiting := int.from_bytes(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)), sys.byteorder):
            job.write(stream, _available(fd, waiting) or b"")
    return message


def _available(fd: int, size: int) -> bytes | None:
    try:
        return os.read(fd, size)
    except BlockingIOError:  # a process inside opened the pipe by name, and read it first
        return None


def _start_feeding(job: Job, pipe: FileIO) -> None:
    """The thread takes over the pipe, since it may be waiting for input long after the run has ended."""
    with pipe:
        threading.Thread(target=_feed, args=(job, os.dup(pipe.fileno())), name="workstead-input", daemon=True).start()


def _feed(job: Job, fd: int) -> None:
    with suppress(BrokenPipeError), open(fd, "wb") as pipe:
        while piece := job.read():
            pipe.write(piece)
            pipe.flush()
        if job._run._signals.killed:  # the end of its input could come first, and pass a part off as the whole
            job._run._wait()


def _has_ended(link: socket.socket) -> bool:
    try:
        return link.recv(64, socket.MSG_PEEK | socket.MSG_DONTWAIT) not in (CONNECTION, RELAY, *_TERMINALS)
    except BlockingIOError:
        return False
    except OSError:
        return True


def _closed_by(stack: ExitStack, fd: int) -> int:
    stack.callback(os.close, fd)
    return fd
