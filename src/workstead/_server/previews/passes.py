"""What opens one port of one workspace. Its key is an entry among the workspace's links, and ends with that entry."""

import os
import re
import time
from contextlib import suppress
from typing import NamedTuple

from workstead._errors import InvalidArgumentError, NotFoundError
from workstead._home.layout import Layout
from workstead._home.links import PORT, Links
from workstead._home.names import Name
from workstead._host.directory import sync
from workstead._server.signing import is_signed, signature

_MOST_PORTS = 64
_CREDENTIAL = re.compile(r"([^~/]+)~([^~/]+)~([0-9]{1,5})~([a-z2-7]{32})")


class Pass(NamedTuple):
    name: Name
    port: int
    key: bytes

    @property
    def credential(self) -> str:
        return f"{self.name.project}~{self.name.name}~{self.port}~{signature(self.key, 'credential')}"

    @property
    def label(self) -> str:
        """Its own subdomain. The agent's server sees this, so it opens nothing."""
        return signature(self.key, "origin")[:20]


def name_in(credential: str) -> Name | None:
    """Which proves nothing."""
    with suppress(InvalidArgumentError):
        if found := _CREDENTIAL.fullmatch(credential):
            return Name.parse(f"{found[1]}/{found[2]}")
    return None


class Passes:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def grant(self, name: Name, port: int, until: float) -> Pass:
        """One that is in force stays the same, and gets the new expiry."""
        links = Links(self._layout, name)
        with links.locked(), self._layout.workbench() as bench:
            links.drop_expired()
            key = self._key(name, port)
            if key is None and sum(entry.name.startswith(PORT) for entry in links.entries()) >= _MOST_PORTS:
                raise InvalidArgumentError(f"At most {_MOST_PORTS} ports can be exposed. Close one with unexpose().")
            (bench / "key").write_bytes(key := key or os.urandom(32))
            links.keep(bench / "key", f"{PORT}{port}", until)
        return Pass(name, port, key)

    def revoke(self, name: Name, port: int) -> None:
        links = Links(self._layout, name)
        with links.locked():
            if self._key(name, port) is None:
                raise NotFoundError(f"Port {port} is not exposed. Give the container's port, as for expose().")
            (links.folder / f"{PORT}{port}").unlink()
            sync(links.folder)
            self._layout.share_files_of(name)

    def recognise(self, credential: str) -> Pass | None:
        if name := name_in(credential):
            *_, port, signed = credential.split("~")
            if (key := self._key(name, int(port))) and is_signed(signed, key, "credential"):
                return Pass(name, int(port), key)
        return None

    def is_in_force(self, held: Pass) -> bool:
        return self._key(held.name, held.port) == held.key

    def _key(self, name: Name, port: int) -> bytes | None:
        with suppress(FileNotFoundError), (Links(self._layout, name).folder / f"{PORT}{port}").open("rb") as file:
            if os.fstat(file.fileno()).st_mtime > time.time():
                return file.read()
        return None
