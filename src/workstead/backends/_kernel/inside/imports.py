"""Keep `import` in step with files that change while the interpreter lives."""

from __future__ import annotations

import importlib
import os
import site
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from typing import Any


class Imports:
    def __init__(self) -> None:
        self._user_site = site.getusersitepackages() if site.ENABLE_USER_SITE else None
        self._path_files = self._listed_path_files()
        self._seen: set[str] = set()
        self._watched: dict[str, tuple[str, object, object]] = {}  # by module: its file, spec and stamp
        # Python leaves it out if it does not exist yet.
        if self._user_site and self._user_site not in sys.path:
            system = [at for at, path in enumerate(sys.path) if path in site.getsitepackages()]
            sys.path.insert(min(system, default=len(sys.path)), self._user_site)
        sys.meta_path.append(self)
        self._as_loaded: dict[str, object] = {}  # by file, since the cell that imports it may go on to change it
        path_stats = SourceFileLoader.path_stats

        def stamp_and_stat(loader: SourceFileLoader, path: str) -> Any:
            self._as_loaded[path] = _stamp(path)
            return path_stats(loader, path)

        SourceFileLoader.path_stats = stamp_and_stat  # type: ignore[method-assign, assignment]

    def refresh(self) -> None:
        importlib.invalidate_caches()
        for name in sorted(self._listed_path_files() - self._path_files):
            self._path_files.add(name)
            site.addpackage(self._user_site or "", name, None)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Asked last, when an import is about to fail: this very cell may have installed the package."""
        if path is not None:
            return None
        self.refresh()
        return PathFinder.find_spec(name)

    def remember(self) -> None:
        """Note the state of the workspace's modules that have just been imported, or reloaded."""
        modules = dict(sys.modules)
        for name in (modules.keys() - self._seen) | self._watched.keys():
            try:
                attributes = object.__getattribute__(modules.get(name), "__dict__")  # which wakes no lazy module
            except AttributeError:
                self._watched.pop(name, None)
                continue
            file, spec = attributes.get("__file__"), attributes.get("__spec__")
            is_new = name not in self._watched or self._watched[name][1] is not spec
            if is_new and isinstance(file, str) and file.startswith("/workspace/"):
                self._watched[name] = (file, spec, self._as_loaded.get(file) or _stamp(file))
        self._seen = set(modules)
        self._as_loaded.clear()

    def stale(self) -> list[str]:
        """A notice, once for each change, of modules whose code is no longer what their files hold."""
        changed = []
        for name, (file, spec, stamp) in list(self._watched.items()):
            if (now := _stamp(file)) != stamp:
                self._watched[name] = (file, spec, now)
                changed.append(name)
        if not changed:
            return []
        names = ", ".join(sorted(changed)[:10])
        return [
            f"These modules' files have changed since the kernel imported them: {names}. "
            "It has the old code until importlib.reload, or a cell that starts with %reset."
        ]

    def _listed_path_files(self) -> set[str]:
        with suppress(OSError):
            return {name for name in os.listdir(self._user_site or "") if name.endswith(".pth")}
        return set()


def _stamp(file: str) -> object:
    with suppress(OSError):
        status = os.stat(file)
        return status.st_mtime_ns, status.st_size
    return None
