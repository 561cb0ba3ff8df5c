"""Imports from the workspace.

Monty keeps a module for as long as the variables last, and cannot reload one. So the workspace's modules are served
as one package, which gets a new name when any of them has changed.
"""

import errno
import posixpath
import re
import stat
import sys
from collections.abc import Callable
from importlib.util import decode_source

from workstead._worker.host import Host
from workstead._worker.python import limits
from workstead._worker.python.files import Files
from workstead._worker.python.limits import UnsupportedError
from workstead._worker.python.state import GUEST, State

_SERVED = re.compile(r"(?:.*/)?(_workstead(_\d+)?/(.+\.py))")
_PREFIX = re.compile(r"_workstead(?:_\d+)?\.")


def unprefixed(text: str) -> str:
    return _PREFIX.sub("", text)


def served_name(path: str) -> str | None:
    """What follows the working directory, in a path at which Monty looks for a module of ours."""
    return found[1] if (found := _SERVED.fullmatch(path)) else None


class Modules:
    def __init__(self, host: Host, files: Files, state: State, root: str) -> None:
        self._host = host
        self._files = files
        self._state = state
        self._root = root
        self._inherited = dict(state.modules)  # within one run a module is loaded once, as in CPython
        self._changes_seen = 0

    @property
    def package(self) -> str:
        return f"_workstead_{self._state.generation}"

    def refresh(self) -> None:
        state = self._state
        changed = [path for path, version in self._inherited.items() if self._host.call("version", path) != version]
        if changed:
            names = ", ".join(changed[:5])
            advice = "What was imported before keeps the old code, until it is imported again."
            self._host.tell("notice", f"{names} changed since an earlier run imported it. {advice}")
        if changed or state.root != self._root:
            state.generation, state.root, state.modules = state.generation + 1, self._root, {}
            self._inherited = {}

    def before_import(self) -> str:
        """The package to import from. The run itself may have edited a module by now."""
        self._files.flush()
        if self._changes_seen != self._files.changes:
            self._changes_seen = self._files.changes
            self.refresh()
        return self.package

    def source(self, served: str, rewrite: Callable[[str, str], str]) -> str:
        """Raises FileNotFoundError if there is no such module. `rewrite` takes `served` and the module's path."""
        package, _, inner = served.partition("/")
        name = inner.removesuffix(".py")
        if package == "_workstead":
            return GUEST[name] if name in GUEST else _absent()
        if name == "__init__":
            return ""
        path = posixpath.join(self._root, inner)
        if (version := self._host.call("version", path)) is None:
            if not name.endswith("/__init__") or not self._is_namespace(posixpath.dirname(inner)):
                return _absent()
            self._state.modules[path] = None
            return ""
        data = self._files.content(self._host.call("resolve", path))
        if len(data) > limits.SOURCE:
            raise UnsupportedError(f"{path} passes the source limit of {limits.SOURCE >> 20} MiB")
        try:
            text = decode_source(data)
        except UnicodeDecodeError as error:
            raise SyntaxError(f"{error} ({path})") from None
        self._state.modules[path], self._state.sources[served] = version, [path, text]
        return rewrite(served, inner)

    def _is_namespace(self, folder: str) -> bool:
        """A directory with no `__init__.py` is a package only if nothing else has its name."""
        path = posixpath.join(self._root, folder)
        if folder in sys.stdlib_module_names or self._host.call("version", f"{path}.py"):
            return False
        try:
            return stat.S_ISDIR(self._host.call("stat", path, True)[1])
        except OSError:
            return False


def _absent() -> str:
    raise FileNotFoundError(errno.ENOENT, "No such module")
