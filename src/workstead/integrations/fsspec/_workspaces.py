"""From `project/name/path` to a workspace's files, which stay open only as long as the call."""

import errno
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import workstead
from workstead._errors import NotFoundError, file_error
from workstead._home.names import is_valid_part
from workstead.integrations._lender import Lender, borrowed
from workstead.integrations._place import Place

FORM = "a URL is workstead://project/name/path"

_being_listed: ContextVar[tuple[tuple[object, str], ...]] = ContextVar("being_listed", default=())


class Address(NamedTuple):
    workspace: str  # empty at the top, and in a project
    path: str

    @classmethod
    def parse(cls, text: str) -> "Address":
        parts = text.split("/", 2)
        if text and not all(map(is_valid_part, parts[:2])):
            raise file_error(errno.ENOENT, text, FORM)
        return cls("/".join(parts[:2]) if len(parts) > 1 else "", parts[2] if len(parts) > 2 else ".")


class Workspaces:
    def __init__(self, workspace: Any, options: dict[str, Any]) -> None:
        self._given = None if workspace is None else borrowed(workspace, options)
        self._lender = Lender(Place(options))
        self._home = options.get("home")
        self._calls = threading.local()

    def names(self, project: str | None) -> list[str]:
        if self._given:
            return [self._given.name] if project in (None, self._given.name.partition("/")[0]) else []
        return self._lender.place.list(project)

    @contextmanager
    def one_call(self) -> Iterator[None]:
        """Workspaces that the block opens stay open until it ends, so that a tree does not cost an opening a file."""
        if getattr(self._calls, "held", None):
            yield
            return
        with ExitStack() as self._calls.held:
            self._calls.names = set()
            try:
                yield
            finally:
                self._calls.held = None

    @contextmanager
    def listing(self, text: str) -> Iterator[tuple[workstead.Files, str]]:
        """Listing a mount can list its source, which may be a workspace that mounts this one."""
        if (key := (self._home, text)) in (outer := _being_listed.get()):
            raise file_error(errno.ELOOP, text, "its mounts lead back to it")
        token = _being_listed.set((*outer, key))
        try:
            with self.reach(text) as reached:
                yield reached
        finally:
            _being_listed.reset(token)

    @contextmanager
    def reach(self, text: str, *, create: bool = False) -> Iterator[tuple[workstead.Files, str]]:
        name, path = Address.parse(text)
        if not name:
            raise file_error(errno.EISDIR, text, FORM)
        if self._given:
            if name != self._given.name:
                raise file_error(errno.ENOENT, text, f"this file system was given only {self._given.name}")
            yield self._given.fs, path
            return
        with ExitStack() as loan:
            try:
                workspace = loan.enter_context(self._lender.lend(name, create=create))
            except NotFoundError as error:
                if create:  # such as for a template
                    raise file_error(errno.ENOENT, text, str(error)) from None
                raise file_error(errno.ENOENT, text, f"there is no workspace {name}; {FORM}") from None
            if getattr(self._calls, "held", None) and name not in self._calls.names:
                self._calls.held.enter_context(self._lender.lend(name, create=False))
                self._calls.names.add(name)
            yield workspace.fs, path
