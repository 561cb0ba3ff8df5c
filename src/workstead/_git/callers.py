"""Whom git works for: the application, a step for each call, or an agent, all within its run's step."""

import logging
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from workstead._fs.ledger import Ledger
from workstead._fs.view import View
from workstead._git.call import Call
from workstead._git.forms import Arguments
from workstead._git.proxied import ThroughProxy

if TYPE_CHECKING:
    from workstead._git.transport import Credentials, Network


class Caller(Protocol):
    def reading(self) -> View: ...

    def writing(self, op: str, target: str, *, at_length: bool = False) -> AbstractContextManager[View]:
        """A block that raises changes nothing in the durable trees."""

    def call(self, view: View, cwd: bytes, env: Mapping[str, str]) -> Call: ...

    def network(self, arguments: Arguments, auth: "Credentials") -> "Network": ...

    def notice(self, text: str, /) -> None: ...


class Application:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def reading(self) -> View:
        return self._ledger.reading()

    def writing(self, op: str, target: str, *, at_length: bool = False) -> AbstractContextManager[View]:
        if at_length:
            return self._ledger.writing_at_length(op, target, strict=True)
        return self._ledger.writing(op, target)

    def call(self, view: View, cwd: bytes, env: Mapping[str, str]) -> Call:
        return Call(view, cwd, env)

    def network(self, arguments: Arguments, auth: "Credentials") -> "Network":
        from workstead._git.trust import NamedByApplication

        return NamedByApplication(self._ledger.store, self._ledger.recorder, arguments, auth)

    def notice(self, text: str) -> None:
        logging.getLogger("workstead").info(text)


@dataclass
class Agent:
    view: View  # relative paths start at the run's directory
    env: Mapping[str, str]
    tell: Callable[[str], None]
    check_alive: Callable[[], None]
    escape: Callable[[], None]  # comes before each change to an artifact
    connect: Callable[[], socket.socket]  # to the proxy
    largest_pack: int | None

    def reading(self) -> View:
        return self.view

    @contextmanager
    def writing(self, op: str, target: str, *, at_length: bool = False) -> Iterator[View]:
        with self.view.stage.all_or_nothing():
            yield self.view

    def call(self, view: View, cwd: bytes, env: Mapping[str, str]) -> Call:
        return Call(view, cwd, {**self.env, **env}, check_alive=self.check_alive, escape=self.escape)

    def network(self, arguments: Arguments, auth: "Credentials") -> "Network":
        return ThroughProxy(self.connect, self.largest_pack, auth)

    def notice(self, text: str) -> None:
        self.tell(text)
