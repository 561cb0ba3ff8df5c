"""What one connection from a run holds open, and whether it still may."""

import socket
from typing import TYPE_CHECKING

from workstead._egress import dial
from workstead._egress.dial import Line
from workstead._egress.hosts import Target, Url
from workstead._egress.network import Passage
from workstead._egress.refusal import RefusalError
from workstead._egress.settings import Settings
from workstead._egress.wire import Wire

if TYPE_CHECKING:
    from workstead._egress.proxy import Proxy


class ClosingError(Exception):
    """The workspace is being closed."""


class Visit:
    def __init__(self, proxy: "Proxy", connection: socket.socket, passage: Passage, connect_seconds: float) -> None:
        self.proxy = proxy
        self.network = proxy.network
        self.passage = passage
        self.client = Wire(connection, self.check)
        self.subject = "an unreadable request"  # what the audit calls the request or tunnel in hand
        self.line: Line | None = None
        self.in_use = False  # false while the line only waits for another request
        self.unscrubbed = False  # what the server sends now is passed on unread
        self._connect_seconds = connect_seconds
        self._checked: Settings | None = None

    def check(self) -> None:
        """Raises `RefusalError` if the rules have changed against the open connection."""
        if self.network.closed:
            raise ClosingError
        if self.line is None or not self.in_use or (settings := self.proxy.settings.recent()) is self._checked:
            return
        _check_line(self.line, settings)
        if self.unscrubbed and settings.grants.watches(self.line.target):
            raise RefusalError(f"{self.line.target} has been granted a secret, so its connections must be made again")
        self._checked = settings

    def connect(self, target: Target, settings: Settings, *, plain_http: bool = False) -> Line:
        self.hang_up()
        self.line = dial.dial(target, settings, self._new_wire, self._connect_seconds, plain_http=plain_http)
        return self.line

    def line_to(self, url: Url, settings: Settings) -> tuple[Line, bool]:
        """And whether it has been used before."""
        if (line := self.line) is not None and _serves(line, url, settings):
            _check_line(line, settings)
            return line, True
        line = self.connect(url.target, settings, plain_http=url.scheme == "http")
        if url.scheme == "https":
            line = self.line = dial.secure(line, self._connect_seconds)
        return line, False

    def begin(self, *, unscrubbed: bool, detail: str | None = None) -> None:
        """Call before anything is relayed."""
        self.in_use, self.unscrubbed, self._checked = True, unscrubbed, None
        self.check()
        self.network.recorder.record("request", self.subject, "ok", self.passage.run, detail)

    def hang_up(self) -> None:
        line, self.line, self.in_use = self.line, None, False
        if line is not None:
            line.wire.close()

    def _new_wire(self, connection: socket.socket) -> Wire:
        return Wire(connection, self.check, lambda size: self.network.recorder.count("egress_bytes", size))


def _check_line(line: Line, settings: Settings) -> None:
    settings.rules.check(line.target)
    settings.rules.usable(line.target, line.addresses)


def _serves(line: Line, url: Url, settings: Settings) -> bool:
    if (line.target, line.secure, line.upstream) != (url.target, url.scheme == "https", settings.upstream):
        return False
    try:
        return line.wire.read() is None  # otherwise the server has closed it, or said something unasked
    except OSError:
        return False
