"""How a command is declared, and what all commands share."""

import json
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from workstead._errors import Error
from workstead._fs.files import Progress
from workstead._home.home import Home
from workstead._home.layout import Layout
from workstead._home.names import Name
from workstead._workspace.opening import open, take_back_if_unused
from workstead._workspace.workspace import Workspace

if TYPE_CHECKING:
    from workstead import Client
    from workstead._remote.runtime import RemoteRuntime

Argument = tuple[tuple[str, ...], dict[str, Any]]
Function = Callable[[Namespace], int | None]


class Command(NamedTuple):
    name: str
    function: Function
    summary: str
    arguments: tuple[Argument, ...]
    failure_code: int
    is_local: bool  # it cannot act on a server


COMMANDS: dict[str, Command] = {}


def argument(*flags: str, **settings: Any) -> Argument:
    return flags, settings


NAME = argument("name", metavar="NAME", help="the workspace: project/name, or name in the project default")
JSON = argument("--json", action="store_true", help="print JSON")


def command(
    name: str, summary: str, *arguments: Argument, failure_code: int = 1, is_local: bool = False
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        COMMANDS[name] = Command(name, function, summary, arguments, failure_code, is_local)
        return function

    return register


def home_of(options: Namespace) -> "Home | Client":
    client: Client | None = options.client
    return client or Home(options.home)


@contextmanager
def workspace(options: Namespace, *, create: bool = False) -> Iterator[Workspace]:
    """Only a command that puts something in a workspace creates it, so that a typing slip leaves nothing behind."""
    if options.client:  # a new one stays if the command fails, since another caller may have come to it meanwhile
        with options.client.open(options.name, create=create) as remote:
            try:
                yield remote
            finally:
                cast("RemoteRuntime", remote.runtime)._kill_started()
        return
    layout, name = Layout(options.home), Name.parse(options.name)
    is_new = create and not layout.folder(name).exists()
    try:
        with open(options.name, home=options.home, create=create) as ws:
            yield ws
            if is_new and sys.stderr.isatty():  # it may be a slip for the name of another
                say(f"{ws.name} is a new workspace.")
    except (OSError, Error):
        if is_new:
            take_back_if_unused(layout, name)
        raise


def say(text: str) -> None:
    print(f"workstead: {printable(text)}", file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def printable(text: str) -> str:
    """An agent's text with no way to steer the terminal or to pass for another line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@contextmanager
def progress_line(verb: str) -> Iterator[Progress | None]:
    """Shows on a terminal, once the work has taken long enough to wonder about."""
    if not sys.stderr.isatty():
        yield None
        return
    due, shown = time.monotonic() + 0.2, False

    def show(entries: int, size: int) -> None:
        nonlocal due, shown
        if time.monotonic() >= due:
            due, shown = time.monotonic() + 0.1, True
            print(f"\r{verb} {entries:,} entries, {size / 1e6:,.0f} MB", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


@contextmanager
def working(verb: str) -> Iterator[None]:
    """A count of seconds on a terminal, for work that has no better measure."""
    done, began = threading.Event(), time.monotonic()

    def show() -> None:
        while not done.wait(0.5):
            print(f"\r{verb}, {time.monotonic() - began:.0f} s", end="", file=sys.stderr, flush=True)
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    counter = threading.Thread(target=show if sys.stderr.isatty() else None)
    counter.start()
    try:
        yield
    finally:
        done.set()
        counter.join()
