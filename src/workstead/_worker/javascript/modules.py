"""One run's modules: what the engine is given for each import, and how its places map back to what was written."""

import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import quote

from workstead._worker.host import Host
from workstead._worker.javascript.typescript import TypeScriptError, to_javascript

if TYPE_CHECKING:
    from workstead._worker.javascript.positions import Positions

BRIDGE = "internal:core/bridge.js"
_BUILT_IN = ("node:", "ws:")
_RESOLVE = "s=>/^[./]/.test(s)?new globalThis.URL(s,import.meta.url).href:s"

Frame = tuple[str | None, str, int, int]  # a function, its module, a line and a column


class Modules:
    def __init__(
        self, host: Host, cache: str | None, node_modules: list[str], exports_of: Callable[[str], list[str] | None]
    ) -> None:
        self.has_parsed = False  # the first module has, since it is asking for others
        self._host = host
        self._cache = cache
        self._node_modules = node_modules
        self._exports_of = exports_of
        self._problem: dict[str, str] | None = None
        self._preambles: dict[str, int] = {}
        self._compiled: dict[str, tuple[str, str]] = {}
        self._positions: dict[str, Positions] = {}

    def resolve(self, importer: str, specifier: str) -> str | None:
        self.has_parsed = True
        if specifier == BRIDGE and importer.startswith(("internal:", *_BUILT_IN)):
            return specifier
        for name in (specifier, f"node:{specifier}"):
            if name in self._node_modules:
                return name
        if specifier.startswith("node:"):
            offered = ", ".join(sorted(self._node_modules))
            problem = f"The JavaScript isolate has no {specifier}. It has {offered}. For the rest, use the container."
            return self._fail({"code": "ERR_UNKNOWN_BUILTIN_MODULE", "message": problem})
        return self._ask("resolve", importer, specifier)

    def load(self, name: str) -> str | None:
        if name.startswith(_BUILT_IN):
            return self._facade(name)
        if (source := self._ask("load", name)) is None:
            return None
        path = name.partition("\1")[0]
        if path.endswith(".json"):
            return self._json(path, source)
        try:
            return self.prepared(name, source, is_typescript=path.endswith((".ts", ".mts")))
        except TypeScriptError as error:
            return self._fail(syntax_error(path, error))

    def prepared(self, name: str, source: str, *, is_typescript: bool, is_main: bool = False) -> str:
        source = source.removeprefix("\ufeff").replace("\0", "\\x00")  # the engine reads C strings
        if source.startswith("#!"):
            source = "//" + source[2:]
        if is_typescript:
            written, source = source, to_javascript(source, self._cache)
            self._compiled[name] = (written, source)
        preamble = _meta(name, is_main) if "meta" in source else ""
        self._preambles[name] = len(preamble)
        return preamble + source

    def describe_stack(self, frames: list[Frame]) -> tuple[str, dict[str, str] | None]:
        """The lines of a new error's stack, and what it should say if it stands for a failed import.

        The engine words those itself, with no reason, right after a callback here has returned None.
        """
        problem, self._problem = self._problem, None
        lines = []
        for function, name, line, column in frames:
            if not name.startswith(("internal:", *_BUILT_IN)):
                line, column = self._as_written(name, line, column)
                place = f"{name.replace(chr(1), '')}:{line}:{column}"
                lines.append(f"\n    at {function} ({place})" if function else f"\n    at {place}")
        return "".join(lines), problem

    def _as_written(self, name: str, line: int, column: int) -> tuple[int, int]:
        if line == 1:
            column = max(1, column - self._preambles.get(name, 0))
        if name not in self._compiled:
            return line, column
        if name not in self._positions:
            from workstead._worker.javascript.positions import Positions

            self._positions[name] = Positions(*self._compiled[name])
        return self._positions[name].in_source((line, column))

    def _facade(self, name: str) -> str | None:
        if (exports := self._exports_of(name)) is None:
            return self._fail({"message": f"{name} could not be set up."})
        keys = [json.dumps(key) for key in exports if key != "default"]
        return (
            f'import {{ internal }} from "{BRIDGE}"; const all = internal.module({json.dumps(name)});'
            f"const {{ {','.join(f'{key}: _{index}' for index, key in enumerate(keys))} }} = all;"
            f"export {{ all as default, {','.join(f'_{index} as {key}' for index, key in enumerate(keys))} }};"
        )

    def _json(self, path: str, text: str) -> str | None:
        try:
            json.loads(text, parse_int=str, parse_constant=lambda word: json.loads(word.lower()))
        except (ValueError, RecursionError) as error:
            return self._fail({"name": "SyntaxError", "message": f"{path} is not valid JSON: {error}"})
        return f"export default JSON.parse({json.dumps(text)})"

    def _ask(self, *request: str) -> str | None:
        problem, found = self._host.call(*request)
        return self._fail(problem) if problem else str(found)

    def _fail(self, problem: dict[str, str]) -> str | None:
        self._problem = {"name": "Error"} | problem
        return None


def syntax_error(path: str, error: TypeScriptError) -> dict[str, str]:
    place = f"{path}:{error.line}" if error.line else path
    return {"name": "SyntaxError", "message": str(error), "frames": f"\n    at {place}"}


def _meta(name: str, is_main: bool) -> str:
    """The engine leaves `import.meta` empty, so a module's first line fills it in."""
    path, _, query = name.partition("\1")
    fields: dict[str, object] = {"url": name, "main": is_main}
    if path.startswith("/"):
        url = "file://" + quote(path, safe="/!$&'()*+,;=:@") + query
        fields |= {"url": url, "filename": path, "dirname": re.sub("/[^/]*$", "", path)}
    settings = {key: json.dumps(value) for key, value in fields.items()} | {"resolve": _RESOLVE}
    return "".join(f"import.meta.{key}={value};" for key, value in settings.items())
