"""Decide what an import names, and read it.

A module's name is its real path, `module:` and a configured name, or a `ws:` name. A query, as in `./a.js?v=2`,
makes another instance of a file, and follows its path after a U+0001.
"""

import errno
import json
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._worker.javascript.limits import SOURCE
from workstead.backends._javascript import packages
from workstead.backends._javascript.backend import NODE_MODULES, OWN_MODULES

_CONFIGURED = "module:"
_ENDINGS = (".js", ".mjs", ".ts", ".mts", ".json")
_ABSENT = (errno.ENOENT, errno.ENOTDIR)
_COMMONJS = "is CommonJS, and only ES modules run here. Import an ES build, or use node in the container"
_JSX = "has JSX, which the JavaScript isolate does not compile. Build it in the container"
_UNSUPPORTED = {".cjs": _COMMONJS, ".cts": _COMMONJS, ".jsx": _JSX, ".tsx": _JSX} | dict.fromkeys(
    (".node", ".wasm"), "is compiled code, which the JavaScript isolate cannot load. Use node in the container"
)


class ImportFailedError(Exception):
    def __init__(self, message: str, code: str = "ERR_MODULE_NOT_FOUND") -> None:
        super().__init__(message)
        self.code = code


class Imports:
    def __init__(self, view: View, cwd: str, configured: Mapping[str, str], hosted: Collection[str]) -> None:
        self._view = view
        self._cwd = cwd
        self._configured = configured
        self._hosted = [*OWN_MODULES, *hosted]

    def resolve(self, importer: str, specifier: str) -> str:
        importer = importer.partition("\1")[0]
        if importer.startswith("internal:"):  # it is fetching the exports of the run's own module
            return specifier
        try:
            return self._resolve(importer, specifier)
        except OSError as error:
            problem = ImportFailedError(f"{error.strerror}.", errno.errorcode.get(error.errno or errno.EIO, "EIO"))
        except ImportFailedError as error:
            problem = error
        raise ImportFailedError(f"Cannot import '{specifier:.200}' from {importer}: {problem}", problem.code)

    def load(self, name: str) -> str:
        if name.startswith(_CONFIGURED):
            return self._configured[name.removeprefix(_CONFIGURED)]
        path = name.partition("\1")[0]
        if problem := _UNSUPPORTED.get(posixpath.splitext(path)[1]):
            raise ImportFailedError(f"{path} {problem}.", "ERR_UNKNOWN_FILE_EXTENSION")
        try:
            return self._read(self._view.locate(path))
        except OSError as error:
            code = errno.errorcode.get(error.errno or errno.EIO, "EIO")
            raise ImportFailedError(f"Cannot import {path}: {error.strerror}.", code) from None

    def _resolve(self, importer: str, specifier: str) -> str:
        folder = posixpath.dirname(importer) if importer.startswith("/") else self._cwd
        if specifier.startswith("ws:"):
            if specifier in self._hosted:
                return specifier
            raise ImportFailedError(
                f"there is no such module, only {', '.join(self._hosted)}. host_modules are not stored, so the "
                "application passes them each time it opens the workspace."
            )
        if re.match(r"\.\.?(/|$)", specifier) and importer.startswith(_CONFIGURED):
            name = posixpath.normpath(posixpath.join(posixpath.dirname(importer.removeprefix(_CONFIGURED)), specifier))
            if name in self._configured:
                return _CONFIGURED + name
            raise ImportFailedError(f"a configured module's relative imports name other ones, and none is {name!r}.")
        if re.match(r"\.\.?(/|$)|/|file:///", specifier):
            return self._by_path(folder, specifier)
        if specifier in self._configured:
            return _CONFIGURED + specifier
        if re.match("[a-zA-Z][a-zA-Z0-9+.-]*:", specifier):
            raise ImportFailedError("URLs cannot be imported. Save the module in the workspace, and import its path.")
        if specifier.partition("/")[0] in NODE_MODULES and not specifier.endswith(("/", ".js")):
            raise ImportFailedError(f"the JavaScript isolate has no node:{specifier}. Use node in the container.")
        if specifier.startswith("#") and importer.startswith("/"):
            return self._private(folder, specifier)
        return self._bare(importer, folder, specifier)

    def _by_path(self, folder: str, specifier: str) -> str:
        specifier = specifier.removeprefix("file://")
        address, query = re.split("(?=[?#])|$", specifier, maxsplit=1)
        # A specifier is a URL, so `..` is settled before any link is followed.
        path = posixpath.normpath(posixpath.join(folder, unquote(address)))
        if found := self._file(path) or self._folder(path):
            return f"{found}\1{query}" if query else found
        if found := self._exactly(posixpath.normpath(posixpath.join(folder, specifier))):
            return found
        raise ImportFailedError(f"there is no file {path}.")

    def _bare(self, importer: str, folder: str, specifier: str) -> str:
        found = self._in_node_modules(folder, specifier)
        if found and "/node_modules/" in importer:
            return found
        if found:
            path = posixpath.relpath(found, folder)
            advice = f"Import it by path, as '{path if path.startswith('../') else './' + path}'."
        else:
            advice = f"Install it with npm in the container, and import it by path, as './node_modules/{specifier}'."
        configured = f"the configured modules ({', '.join(self._configured) or 'there are none'})"
        raise ImportFailedError(f"it is not among {configured}. {advice}")

    def _in_node_modules(self, folder: str, specifier: str) -> str | None:
        name, subpath = packages.split(specifier)
        for ancestor in _ancestors(folder):
            root = f"{ancestor}/node_modules/{name}"
            if self._spot(root) is None:
                continue
            if subpath == ".":
                return self._folder(root)
            if (exports := self._manifest(root).get("exports")) is None:
                return self._file(f"{root}/{subpath}") or self._folder(f"{root}/{subpath}")
            if target := packages.look_up(exports, subpath):
                return self._exactly(f"{root}/{target}")
            raise ImportFailedError(f"{root} does not export {subpath}.", "ERR_PACKAGE_PATH_NOT_EXPORTED")
        return None

    def _private(self, folder: str, specifier: str) -> str:
        root = next((path for path in _ancestors(folder) if self._exactly(f"{path}/package.json")), None)
        target = root and packages.look_up(self._manifest(root).get("imports"), specifier)
        if not target or target.startswith("#"):
            raise ImportFailedError("the nearest package.json does not define it.", "ERR_PACKAGE_IMPORT_NOT_DEFINED")
        return self._resolve(f"{root}/package.json", target)

    def _file(self, path: str) -> str | None:
        """As TypeScript and bundlers do, this lets an ending be left out, and `.js` stand for `.ts`."""
        candidates = [path, re.sub(r"\.(m?)js$", r".\1ts", path), *(path + ending for ending in _ENDINGS)]
        return next(filter(None, map(self._exactly, dict.fromkeys(candidates))), None)

    def _folder(self, path: str) -> str | None:
        entries = (f"{path}/{entry}" for entry in packages.entry_points(self._manifest(path)))
        return next(filter(None, (self._file(entry) or self._file(f"{entry}/index") for entry in entries)), None)

    def _exactly(self, path: str) -> str | None:
        spot = self._spot(path)
        return spot.path.decode(errors="replace") if spot is not None and not spot.node.is_dir else None

    def _spot(self, path: str) -> Spot | None:
        if "\0" in path or "\1" in path:
            return None
        try:
            spot = self._view.locate(path)
        except OSError as error:
            if error.errno in _ABSENT:
                return None
            raise
        return None if spot.found is None else spot

    def _manifest(self, folder: str) -> dict[str, Any]:
        if (spot := self._spot(f"{folder}/package.json")) is None:
            return {}
        try:
            manifest = json.loads(self._read(spot))
        except (ValueError, RecursionError) as error:
            problem = f"{folder}/package.json is not valid JSON: {error}."
            raise ImportFailedError(problem, "ERR_INVALID_PACKAGE_CONFIG") from None
        return manifest if isinstance(manifest, dict) else {}

    def _read(self, spot: Spot) -> str:
        if spot.node.size > SOURCE:
            raise OSError(errno.EFBIG, f"it is over the limit of {SOURCE >> 20} MiB on a module's source")
        return b"".join(self._view.read(spot)).decode("utf-8-sig", "replace")


def _ancestors(folder: str) -> Iterator[str]:
    """A folder and those above it, as far as the top of its tree."""
    while folder not in ("/", "/home"):
        yield folder
        folder = posixpath.dirname(folder)
