"""Tell what a program speaks in a tunnel from its first bytes, and read the server's name from a TLS ClientHello."""

import re
from typing import Literal

from workstead._egress import limits

_HANDSHAKE, _CLIENT_HELLO, _SERVER_NAME = 22, 1, 0
_LONGEST_RECORD = 1 << 14
# Looser than HTTP, so that nothing that a lenient server would take for a request passes for another protocol.
_MAY_BEGIN_REQUEST = re.compile(rb"\s*+[!-~]*+(?:[ \t\r\v\f][^\n]*+)?")


def protocol_of(start: bytes) -> Literal["tls", "http", "other"] | None:
    """None until there are enough bytes to say."""
    if start.startswith(bytes([_HANDSHAKE])):
        return "tls"
    line, whole, _ = start.lstrip().partition(b"\n")
    if not _MAY_BEGIN_REQUEST.fullmatch(line):
        return "other"
    if b"HTTP/" in line.upper() or len(start) > limits.HEAD_BYTES:
        return "http"
    return "other" if whole else None


class HelloReader:
    """Takes a ClientHello in any number of pieces and records. Anything else is `ValueError`."""

    def __init__(self) -> None:
        self.received = bytearray()
        self.server_name: bytes | None = None
        self._position = 0
        self._message = bytearray()

    def feed(self, data: bytes) -> bool:
        """Whether it is whole now."""
        self.received += data
        while len(header := self.received[self._position : self._position + 5]) == 5:
            size = int.from_bytes(header[3:])
            if header[0] != _HANDSHAKE or header[1] != 3 or not 0 < size <= _LONGEST_RECORD:
                raise ValueError("it is not a handshake record")
            if (end := self._position + 5 + size) > limits.HEAD_BYTES:
                raise ValueError("it is too long")
            if end > len(self.received):
                break
            self._message += self.received[end - size : end]
            self._position = end
            if self._message[0] != _CLIENT_HELLO:
                raise ValueError("it is not a ClientHello")
            if len(self._message) >= 4 + int.from_bytes(self._message[1:4]):
                self.server_name = _server_name(_Fields(bytes(self._message[1:])).sized(3))
                return True
        return False


class _Fields:
    def __init__(self, data: bytes) -> None:
        self._data = memoryview(data)

    def __bool__(self) -> bool:
        return bool(self._data)

    def take(self, size: int) -> bytes:
        if size > len(self._data):
            raise ValueError("a field runs past its end")
        taken, self._data = self._data[:size], self._data[size:]
        return bytes(taken)

    def sized(self, width: int) -> bytes:
        return self.take(int.from_bytes(self.take(width)))


def _server_name(body: bytes) -> bytes | None:
    hello = _Fields(body)
    hello.take(2 + 32)  # version, random
    for width in (1, 2, 1):  # session, ciphers, compression
        hello.sized(width)
    extensions = _Fields(hello.sized(2) if hello else b"")
    names = []
    while extensions:
        kind, content = int.from_bytes(extensions.take(2)), extensions.sized(2)
        entries = _Fields(_Fields(content).sized(2) if kind == _SERVER_NAME else b"")
        while entries:
            entries.take(1)
            names.append(entries.sized(2))
    if hello or len(names) > 1:  # the server might heed a name other than the one that was checked
        raise ValueError("it can be read in more than one way")
    return names[0] if names else None
