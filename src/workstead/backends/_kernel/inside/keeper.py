"""Stands between the clients and the interpreter. It belongs to no run, so that no run's signal reaches it.

The queue of its listening socket is the order of the cells. The interpreter's output always comes through the same two
pipes, so a process that an earlier cell started can go on writing. What comes between cells waits there for the next.
"""

from __future__ import annotations

import array
import fcntl
import os
import resource
import select
import signal
import socket
import sys
import termios
from contextlib import ExitStack, suppress

from . import frames
from .client import mark_limit

MARK_LIMIT = mark_limit()
_PIECE = 1 << 16


def receive(link: socket.socket) -> tuple[bytes, list[int]]:
    message, ancillary, _, _ = link.recvmsg(64, socket.CMSG_SPACE(4 * 4), socket.MSG_CMSG_CLOEXEC)
    return message, [fd for _, _, data in ancillary for fd in array.array("i", data)]


class Interpreter:
    def __init__(self, outputs: list[int]) -> None:
        self.link, theirs = socket.socketpair()
        self.reader = frames.Reader()
        self.ending: int | None = None
        folder = os.path.dirname(os.path.dirname(__file__))
        program = f"import sys; sys.path[0] = {folder!r}; from workstead_kernel import interpreter; interpreter.main()"
        with theirs:
            self.pid = os.posix_spawnp(
                "python3",
                ["python3", "-u", "-B", "-c", program],
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in enumerate([theirs.fileno(), *outputs])],
            )

    def has_ended(self, wait: int = os.WNOHANG) -> bool:
        if self.ending is None and (waited := os.waitpid(self.pid, wait))[0]:
            status = waited[1]
            self.ending = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            with suppress(OSError):  # nothing is left that knows of its children
                os.killpg(self.pid, signal.SIGKILL)
        return self.ending is not None

    def end(self) -> None:
        if not self.has_ended():
            os.kill(self.pid, signal.SIGKILL)
            self.has_ended(wait=0)
        self.link.close()


class Keeper:
    def __init__(self) -> None:
        self.listener = socket.socket(fileno=0)
        (stdout, their_stdout), (stderr, their_stderr) = os.pipe(), os.pipe()
        self.streams = {stdout: frames.STDOUT, stderr: frames.STDERR}
        self.outputs = [their_stdout, their_stderr]
        self.child_ended, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        self.interpreter = Interpreter(self.outputs)
        self.has_started = False  # the cell whose turn it is

    def serve(self) -> None:
        while True:
            with self.listener.accept()[0] as client, suppress(ConnectionError):
                self.give_turn(client)

    def give_turn(self, client: socket.socket) -> None:
        request, descriptors = receive(client)
        with ExitStack() as closing:
            for fd in descriptors:
                closing.callback(os.close, fd)
            if len(descriptors) != 2 or select.select([client], [], [], 0)[0]:
                return  # it was killed while it waited
            (pid, wish), (stdin, host) = request.split(), descriptors
            if self.interpreter.has_ended() or wish == b"reset":
                self.interpreter.end()
                self.take_output()  # not the new interpreter's
                self.interpreter = Interpreter(self.outputs)
            self.has_started = False
            passed = array.array("i", [client.fileno(), stdin, *self.outputs])
            try:
                self.interpreter.link.sendmsg([pid], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, passed)])
                ending = self.relay(client, host)
            except (ConnectionError, ValueError):
                ending = None
            if ending is None:
                self.interpreter.end()
            if ending != b"":  # or else it was withdrawn, and the output is still the next cell's
                for kind, data in self.take_output():
                    _send(host, kind, data)
            if ending is not None:
                _send(host, frames.ENDED, ending)
                client.send(b"0")
                if client.recv(16):  # it has killed the cell's processes, whose last words are not the next cell's
                    self.take_output()
            elif (code := self.interpreter.ending) is not None:
                _send(host, frames.DIED, b"%d" % code)
                if self.has_started:  # or else the client tries again
                    client.send(b"%d" % (128 - code if code < 0 else code))

    def take_output(self) -> list[tuple[bytes, bytes]]:
        """Only what is there already: a background process may never stop writing."""
        sizes = {fd: int.from_bytes(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)), sys.byteorder) for fd in self.streams}
        return [(self.streams[fd], os.read(fd, size)) for fd, size in sizes.items() if size]

    def relay(self, client: socket.socket, host: int) -> bytes | None:
        """Until the cell ends, and then what it ended with. None if the interpreter cannot go on."""
        interpreter, poller = self.interpreter, select.poll()
        for fd in (self.child_ended, interpreter.link.fileno()):
            poller.register(fd, select.POLLIN)
        while True:
            for fd, _ in poller.poll():
                if fd in self.streams:
                    _send(host, self.streams[fd], os.read(fd, _PIECE))
                elif fd == self.child_ended:
                    os.read(fd, _PIECE)
                    if interpreter.has_ended():  # a child of its own may hold the link open
                        with suppress(OSError):
                            interpreter.link.shutdown(socket.SHUT_RD)
                elif fd == client.fileno() or not (data := interpreter.link.recv(_PIECE)):
                    return None
                else:
                    for kind, content in interpreter.reader.feed(data):
                        if kind == frames.ENDED:
                            return content
                        if kind == frames.STARTED:
                            self.has_started = True
                            for stream in self.streams:  # not sooner, or output could overtake this frame
                                poller.register(stream, select.POLLIN)
                            poller.register(client, select.POLLHUP)  # no cell goes on without its run
                        _send(host, kind, content)


def _send(host: int, kind: bytes, data: bytes) -> None:
    rest = memoryview(frames.pack(kind, data))
    with suppress(BrokenPipeError):
        while rest:
            rest = rest[os.write(host, rest) :]


def main() -> None:
    os.setsid()  # not by `posix_spawn`, which cannot in conda's builds
    resource.setrlimit(MARK_LIMIT, (0, resource.getrlimit(MARK_LIMIT)[1]))
    os.chdir("/")
    Keeper().serve()
