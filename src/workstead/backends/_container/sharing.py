"""One process owns a workspace's containers. The others' runs reach them over a socket in the workspace's folder.

A guest's command talks to the supervisor over its own descriptors, exactly as the owner's do. The owner only passes
those on, and keeps the directory:

    guest   hello, settings, mounts, the run's record        owner   ready
    guest   the descriptors; later `kill`, if it must
    guest   end, the run's final record                      owner   done, changes, notices

An owner answers `failed` with an error at either point. If it hangs up before `ready`, the election starts again.
"""

import os
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from workstead._errors import Error, UnavailableError, file_error
from workstead._fs.changes import Change
from workstead._fs.mirror import Collected, Mirror
from workstead._runtime.job import BackendDiedError
from workstead._runtime.records import StepRecord, lost_record
from workstead._worker.channel import Channel
from workstead.backends._container.lifetime import Lifetime, Settings
from workstead.backends._container.sandbox import Sandbox

_PROTOCOL = 1
_SOCKET = "owner.sock"
_GONE = (EOFError, ConnectionError)


@contextmanager
def _address(folder: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, which a home's alone can pass."""
    fd = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{fd}/{_SOCKET}"
    finally:
        os.close(fd)


def _channel(connection: socket.socket) -> Channel:
    return Channel(os.dup(connection.fileno()), os.dup(connection.fileno()))


class Reception:
    """The owner's side."""

    def __init__(self, mirror: Mirror, lifetime_for: Callable[[Settings], Lifetime]) -> None:
        self._mirror = mirror
        self._lifetime_for = lifetime_for
        self._listener: socket.socket | None = None
        self._changed = threading.Condition()
        self._guests = 0
        self._draining = False

    def set_open(self, is_owner: bool) -> None:
        if is_owner:
            listener = self._listener = socket.socket(socket.AF_UNIX)
            with _address(self._mirror.ledger.folder) as address:
                with suppress(FileNotFoundError):
                    os.unlink(address)
                listener.bind(address)
            listener.listen(128)
            threading.Thread(target=self._accept, args=(listener,), name="workstead-owner", daemon=True).start()
        elif self._listener is not None:
            with suppress(OSError):  # the next owner replaces it
                (self._mirror.ledger.folder / _SOCKET).unlink()
            with suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)  # ends `_accept`
            self._listener = None

    def drain(self) -> None:
        """Wait for the guests' runs, which are not this process's to cancel."""
        with self._changed:
            self._draining = True
            if not self._changed.wait_for(lambda: not self._guests, 2):
                import logging

                logging.getLogger("workstead").warning("Waiting for another process's command in this container.")
                self._changed.wait_for(lambda: not self._guests)

    def _accept(self, listener: socket.socket) -> None:
        with listener, suppress(OSError):
            while True:
                connection, _ = listener.accept()
                try:
                    threading.Thread(target=self._welcome, args=(connection,), daemon=True).start()
                except RuntimeError:
                    connection.close()

    def _welcome(self, connection: socket.socket) -> None:
        with ExitStack() as stack, suppress(*_GONE):
            stack.enter_context(connection)
            stack.callback((channel := _channel(connection)).close)
            hello = channel.receive()
            with self._changed:
                if self._draining and not self._guests:
                    return
                self._guests += 1
            stack.callback(self._part)
            try:
                self._serve(connection, channel, *hello)
            except _GONE:
                raise
            except OSError as error:
                channel.send("failed", error.errno, None)
            except Error as error:
                channel.send("failed", None, str(error))

    def _part(self) -> None:
        with self._changed:
            self._guests -= 1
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
                changes, notices = self._mirror.end(ended)
            finally:
                lifetime.leave()
        channel.send("done", [tuple(change) for change in changes], notices)

    def _attend(self, connection: socket.socket, channel: Channel, sandbox: Sandbox) -> StepRecord:
        _, descriptors, _, _ = socket.recv_fds(connection, 1, 16, socket.MSG_CMSG_CLOEXEC)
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


class Guest:
    """Stands in for the `Sandbox`, and for the mirror, during one run in another process's container."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._channel = _channel(connection)
        self._idle_after = 0

    @classmethod
    def knock(
        cls, mirror: Mirror, settings: Settings, started: StepRecord, give_up: Callable[[], bool]
    ) -> "Guest | None":
        """None if there is no owner to answer just now."""
        guest = cls(socket.socket(socket.AF_UNIX))
        try:
            with suppress(FileNotFoundError, *_GONE), _address(mirror.ledger.folder) as address:
                guest._connection.connect(address)
                guest._channel.send(_PROTOCOL, tuple(settings), mirror.ledger.mounts.keys_in_use, tuple(started))
                poller = select.poll()
                poller.register(guest._connection, select.POLLIN)
                while not give_up():
                    if poller.poll(50):
                        guest._answer()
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

    def end(self, ended: StepRecord) -> Collected:
        if self._idle_after < 0:
            notice = (
                "Processes are left in a container that another process owns. They end when it closes the workspace."
            )
            ended, left = ended.noting([notice]), [notice]
        else:
            left = []
        try:
            self._channel.send("end", tuple(ended), self._idle_after)
            changes, notices = self._answer()
        except _GONE:
            raise BackendDiedError("The process that owned the container has ended") from None
        return Collected([Change(*change) for change in changes], [*left, *notices])

    def close(self) -> None:
        self._channel.close()
        self._connection.close()

    def _answer(self) -> tuple[Any, ...]:
        kind, *details = self._channel.receive()
        if kind == "failed":
            raise file_error(details[0]) if details[0] else UnavailableError(details[1])
        return tuple(details)
