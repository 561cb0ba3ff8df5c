"""`JavaScript`."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from workstead._errors import InvalidArgumentError
from workstead._runtime.backend import Context, Session
from workstead._worker.javascript import limits

HostModules = Mapping[str, Mapping[str, Callable[..., Any]]]

OWN_MODULES = ("ws:artifacts", "ws:git")
# Node's own, which a bare name always means. The isolate has some of them.
NODE_MODULES = frozenset(
    "assert async_hooks buffer child_process cluster console crypto dgram dns events fs http http2 https module net os "  # noqa: SIM905
    "path perf_hooks process querystring readline stream string_decoder timers tls tty url util v8 vm worker_threads "
    "zlib".split()
)


class JavaScript:
    """Runs an ES module, in JavaScript or TypeScript, in an isolate that is new for each run.

    `modules` maps bare names to source, and is stored with the workspace. `host_modules` maps `ws:` names to
    functions, plain or async. They run in the application's process, and cannot be stored.

        kit = JavaScript(modules={"kit": "export const twice = x => 2 * x"}, host_modules={"ws:shop": {"price": price}})
        ws = workstead.open("demo", backends=[kit])
        source = '''
            import { twice } from "kit";
            import { price } from "ws:shop";
            export default async ({ item }) => twice(await price(item));
        '''
        ws.run(source, backend="javascript", args={"item": "tea"}).value
    """

    def __init__(
        self,
        *,
        id: str = "javascript",
        read_only: bool = False,
        modules: Mapping[str, str] | None = None,
        host_modules: HostModules | None = None,
    ) -> None:
        self.id = id
        self.read_only = read_only
        self.modules = _checked_modules({} if modules is None else modules)
        self.host_modules = _checked_host_modules({} if host_modules is None else host_modules)

    @property
    def description(self) -> str:
        hosted = [f"{name} (async {', '.join(functions)})" for name, functions in self.host_modules.items()]
        extras = [*self.modules, *hosted]
        return (
            "Runs one ES module, in JavaScript or TypeScript, in a fresh isolate that starts at once. Print with "
            "console.log, or `export default` a JSON value or a function of args that returns one. Top-level await "
            "works. It has node:fs, node:fs/promises, node:path, process, Buffer, timers, URL, TextEncoder, crypto, "
            "fetch (to allowed hosts only), ws:git and ws:artifacts, and imports workspace files by relative path. "
            "It is not Node: no require, child processes, sockets, streams, Intl or npm. "
            "It computes 10 to 30 times slower than node, "
            f"with {limits.MEMORY >> 20} MiB of memory, about 2,000 nested calls, and {limits.RESULT >> 20} MiB each "
            "for source, args and result." + (f" It can also import: {', '.join(extras)}." if extras else "")
        )

    def start(self, context: Context) -> Session:
        from workstead.backends._javascript.session import JavaScriptSession

        return JavaScriptSession(self.modules, self.host_modules)

    def _options(self) -> dict[str, Any]:
        return {"read_only": self.read_only, "modules": self.modules}

    def _not_installed(self) -> str | None:
        return None


def _checked_modules(modules: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(modules, Mapping):
        raise InvalidArgumentError("modules maps names to source, as in {'kit': 'export const one = 1'}.")
    for name, source in modules.items():
        if not isinstance(name, str) or not re.fullmatch(r"[\w@][\w.@-]*(/[\w@-][\w.@-]*)*", name):
            raise InvalidArgumentError(
                f"{name!r:.80} cannot name a module. Use a bare name, such as 'kit' or '@a/kit'."
            )
        if name in NODE_MODULES or name in ("fs/promises", "timers/promises", "path/posix", "assert/strict"):
            raise InvalidArgumentError(f"The module name {name!r} means node:{name}. Choose another.")
        if not isinstance(source, str):
            raise InvalidArgumentError(f"The module {name!r} must be given as source text.")
        check_source(source, f"The module {name!r}")
    return dict(modules)


def _checked_host_modules(modules: HostModules) -> HostModules:
    shape = "host_modules maps 'ws:' names to functions by name, as in {'ws:shop': {'price': price}}"
    if not isinstance(modules, Mapping):
        raise InvalidArgumentError(f"{shape}.")
    for name, functions in modules.items():
        if name in OWN_MODULES:
            raise InvalidArgumentError(f"{name} is Workstead's own module. Choose another name.")
        is_named = isinstance(name, str) and re.fullmatch(r"ws:[\w./-]+", name)
        if not (is_named and isinstance(functions, Mapping) and all(map(_is_export, functions.items()))):
            raise InvalidArgumentError(f"{shape}; the entry {name!r:.80} does not.")
    return {name: dict(functions) for name, functions in modules.items()}


def _is_export(entry: tuple[object, object]) -> bool:
    name, function = entry
    # A module with a `then` would be taken for a promise.
    return isinstance(name, str) and name.isidentifier() and name not in ("default", "then") and callable(function)


def check_source(source: str, what: str) -> None:
    try:
        is_too_large = len(source) > limits.SOURCE or len(source.encode()) > limits.SOURCE
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"{what} is not valid Unicode.") from None
    if is_too_large:
        raise InvalidArgumentError(
            f"{what} is over the limit of {limits.SOURCE >> 20} MiB on JavaScript source. Keep large data in files."
        )
