"""One process owns a workspace's containers. The others' runs reach them over a socket in the workspace's folder.

A guest's command talks to the supervisor over its own descriptors, exactly as the owner's do. The owner only passes
those on, and keeps the directory:

    guest   hello, settings, mounts, the run's record        owner   ready
    guest   the descriptors; later `kill`, if it must
    guest   end, the run's final record                      owner   done, changes, notices

An owner answers `failed` with an error at either point. If it hangs up before `ready`, the election starts again.

For an exposed port, a guest's hello is `connect` and the port. The owner sends a connected socket, or hangs up.
"""

import itertools
import os
import select
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any

from workstead._errors import Error, UnavailableError, file_error
from workstead._fs.changes import Change
from workstead._fs.mirror import Collected, Mirror
from workstead._host.sockets import Listener, connect, peer_is_stopped, peer_pid
from workstead._policy.refusals import RefusedError
from workstead._runtime.job import BackendDiedError
from workstead._runtime.records import StepRecord, lost_record
from workstead._worker.channel import Channel
from workstead.backends._container.lifetime import Lifetime, Settings
from workstead.backends._container.outlets import receive
from workstead.backends._container.sandbox import Sandbox

_PROTOCOL = 3
_CONNECT_SECONDS = 10.0
_SOCKET = "owner.sock"
_GONE = (EOFError, ConnectionError)


def _channel(connection: socket.socket) -> Channel:
    return Channel(os.dup(connection.fileno()), os.dup(connection.fileno()))


class Reception:
    """The owner's side."""

    def __init__(
        self,
        mirror: Mirror,
        lifetime_for: Callable[[Settings], Lifetime],
        connect_inside: Callable[[int], socket.socket | None],
    ) -> None:
        self._mirror = mirror
        self._connect_inside = connect_inside
        self._lifetime_for = lifetime_for
        self._listener: Listener | None = None
        self._changed = threading.Condition()
        self._guests: set[socket.socket] = set()
        self._draining = False

    def set_open(self, is_owner: bool) -> None:
        if self._listener is not None:
            self._listener.close()
        self._listener = Listener(self._mirror.ledger.folder / _SOCKET, self._welcome) if is_owner else None

    def drain(self) -> None:
        """Wait for the guests' runs, which are not ours to cancel. A guest that is suspended loses its run."""
        with self._changed:
            self._draining = True
            for waited in itertools.count(1):
                if self._changed.wait_for(lambda: not self._guests, 2):
                    return
                for guest in filter(peer_is_stopped, self._guests):
                    with suppress(OSError):
                        guest.shutdown(socket.SHUT_RDWR)
                if waited == 1:
                    import logging

                    logging.getLogger("workstead").warning("Waiting for another process's command in this container.")

    def _welcome(self, connection: socket.socket) -> None:
        with ExitStack() as stack, suppress(*_GONE):
            stack.callback((channel := _channel(connection)).close)
            hello = channel.receive()
            if hello[:2] == (_PROTOCOL, "connect"):
                if server := self._connect_inside(hello[2]):
                    socket.send_fds(connection, [b"!"], [stack.enter_context(server).fileno()])
                return
            with self._changed:
                if self._draining and not self._guests:
                    return
                self._guests.add(connection)
            stack.callback(self._part, connection)
            try:
                self._serve(connection, channel, *hello)
            except _GONE:
                raise
            except OSError as error:
                channel.send("failed", error.errno, error.strerror if isinstance(error, RefusedError) else None)
            except Error as error:
                channel.send("failed", None, str(error))

    def _part(self, guest: socket.socket) -> None:
        with self._changed:
            self._guests.remove(guest)
            self._changed.notify_all()

    def _serve(self, connection: socket.socket, channel: Channel, protocol: int, *hello: Any) -> None:
        if protocol != _PROTOCOL:
            raise UnavailableError("Another version of Workstead has this workspace's container. Try when it is idle.")
        settings, mounts, started = Settings(*hello[0]), hello[1], StepRecord(*hello[2])
        if mounts != self._mirror.ledger.mounts.keys_in_use:
            raise UnavailableError("The process that has this container opened it with other mounts. Reopen it there.")
        lifetime = self._lifetime_for(settings)
        if (sandbox := lifetime.enter(started)) is None:
            return
        ended = lost_record(started, "The process that started this run ended before it did.")
        try:
            with suppress(*_GONE):
                channel.send("ready")
                ended = self._attend(connection, channel, sandbox)
        finally:
            try:
                changes, notices = lifetime.end(ended)
            finally:
                lifetime.leave()
        channel.send("done", [tuple(change) for change in changes], notices)

    def _attend(self, connection: socket.socket, channel: Channel, sandbox: Sandbox) -> StepRecord:
        # Not `socket.recv_fds`, which drops its flags.
        _, ancillary, _, _ = connection.recvmsg(1, socket.CMSG_SPACE(16 * 4), socket.MSG_CMSG_CLOEXEC)
        descriptors = [fd for _, _, data in ancillary for fd in memoryview(data).cast("i")]
        if not descriptors:
            raise EOFError
        try:
            with suppress(OSError):  # then the guest's link reads as closed
                sandbox.submit(descriptors)
        finally:
            for fd in descriptors:
                os.close(fd)
        while (message := channel.receive())[0] == "kill":
            sandbox.kill()
        sandbox.note_idle(message[2])
        return StepRecord(*message[1])


def connect_through_owner(mirror: Mirror, port: int) -> socket.socket | None:
    """A connection to a port in another process's container. None if there is no such owner, or no such server."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connect(connection, mirror.ledger.folder / _SOCKET)
        with closing(_channel(connection)) as channel:
            channel.send(_PROTOCOL, "connect", port)
        connection.settimeout(_CONNECT_SECONDS)
        for fd in receive(connection)[1]:
            return socket.socket(fileno=fd)
    return None


class Guest:
    """Stands in for the `Sandbox`, and for the mirror, during one run in another process's container."""

    def __init__(self, connection: socket.socket, killed: Callable[[], bool], is_served: bool) -> None:
        self._connection = connection
        self._killed = killed
        self._is_served = is_served
        self._channel = _channel(connection)
        self._idle_after = 0

    @classmethod
    def knock(
        cls, mirror: Mirror, settings: Settings, started: StepRecord, give_up: Callable[[], bool]
    ) -> "Guest | None":
        """None if there is no owner to answer just now."""
        guest = cls(socket.socket(socket.AF_UNIX), give_up, mirror.tenancy.is_served)
        try:
            with suppress(FileNotFoundError, *_GONE):
                connect(guest._connection, mirror.ledger.folder / _SOCKET)
                guest._channel.send(_PROTOCOL, tuple(settings), mirror.ledger.mounts.keys_in_use, tuple(started))
                guest._answer(give_up)
                return guest
        except BaseException:
            guest.close()
            raise
        guest.close()
        return None

    def submit(self, descriptors: list[int]) -> None:
        socket.send_fds(self._connection, [b"!"], descriptors)

    def note_idle(self, after_runs: int) -> None:
        self._idle_after = after_runs

    def kill(self) -> None:
        with suppress(OSError):
            self._channel.send("kill")

    def end(self, ended: StepRecord, left_processes: bool) -> Collected:
        if left_processes and not (self._is_served and peer_pid(self._connection) == os.getpid()):
            notice = (
                "Processes are left in a container that another process owns. They end when it closes the workspace."
            )
            ended, left = ended.noting([notice]), [notice]
        else:
            left = []
        try:
            self._channel.send("end", tuple(ended), self._idle_after)
            changes, notices = self._answer(lambda: self._killed() and peer_is_stopped(self._connection))
        except _GONE:
            raise BackendDiedError("The process that owned the container has ended, or is suspended") from None
        return Collected([Change(*change) for change in changes], [*left, *notices])

    def close(self) -> None:
        self._channel.close()
        self._connection.close()

    def _answer(self, give_up: Callable[[], bool]) -> tuple[Any, ...]:
        poller = select.poll()
        poller.register(self._connection, select.POLLIN)
        while not poller.poll(50):
            if give_up():
                raise EOFError
        kind, *details = self._channel.receive()
        if kind == "failed":
            code, message = details
            raise (
                UnavailableError(message) if not code else RefusedError(code, message) if message else file_error(code)
            )
        return tuple(details)
