"""The public surface, as lines of text. To list additions, from tests/: python -m released.surface

A line is a name, then a colon and its items if it has any. A bare item is one that callers must give. `.name` is one
that they get. For a call or a command, the order of the items counts, up to a `*`.
"""

import importlib
import inspect
import pkgutil
import re
import sys
import tempfile
import tomllib
from itertools import takewhile
from pathlib import Path

import workstead
from workstead._cli.command import COMMANDS
from workstead._server import app
from workstead._server.e2b import app as e2b_app
from workstead._server.service import Service
from workstead._server.settings import Settings
from workstead._wire.failures import CODES

LISTING = Path(__file__).with_name("surface.txt")

# Users make these, and everything in `integrations`. The others they are given, so those constructors are private.
_MADE_BY_USERS = {"Change", "Home", "Image", "Mount", "ToolResult"}
_MADE_BY_USERS |= {"Container", "JavaScript", "Kernel", "Python", "Shell"}
_SPECIAL = {"__aenter__", "__aiter__", "__bool__", "__enter__", "__iter__"}
_OPERANDS = {None: "{}", "+": "{}...", "?": "[{}]", "*": "[{}...]"}


def listed():
    lines = (line.partition(": ") for line in LISTING.read_text().splitlines()) if LISTING.exists() else ()
    return {name: items.split(", ") if items else [] for name, _, items in lines}


def present():
    with tempfile.TemporaryDirectory() as home:
        return dict(sorted([*_python(), *_commands(), *_http(home), *_tools(home), *_extras(), *_variables()]))


def breaks(old, new):
    """What a caller of the `old` surface could no longer do."""
    for name, before in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        after = [bare if (bare := re.sub(r"[\[\]?]|=.*", "", item)) in before else item for item in new[name]]
        is_ordered = "()" in name or name.startswith("command ")
        ordered = [*takewhile(lambda item: item != "*", before)] if is_ordered else []
        lost = [item for item in before if item not in after]
        needed = [item for item in after if item not in before and re.fullmatch(r"\w[\w.-]*", item)]
        if lost or needed or after[: len(ordered)] != ordered:
            yield f"{name} had ({', '.join(before)}), and has ({', '.join(new[name])})"


def _public_modules(name="workstead"):
    yield (module := importlib.import_module(name))
    for each in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if not each.name.startswith("_"):
            yield from _public_modules(f"{name}.{each.name}")


def _python():
    for module in _public_modules():
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(value):
                yield from _class(path, value)
            else:
                yield _function(path, value) if inspect.isfunction(value) else (path, [])


def _class(path, kind):
    own = [each for each in kind.__mro__ if each.__module__.startswith("workstead")]
    foreign = [each for each in kind.__mro__ if each.__module__.partition(".")[0] not in ("workstead", "builtins")]
    bases = [each for each in kind.__mro__[1:] if issubclass(each, Exception)]
    yield path, [*(f"is {each.__name__}" for each in bases), *(f".{name}" for name in sorted(_attributes(kind, own)))]
    if issubclass(kind, tuple):  # one more field would break whoever unpacks it
        yield f"{path} unpacks to ({', '.join(kind._fields)})", []
    if kind.__name__ in _MADE_BY_USERS or (".integrations." in path and not hasattr(kind, "model_fields")):
        yield _function(path, kind.__new__ if issubclass(kind, tuple) else kind.__init__, skip=1)
    for name in {name for each in own for name in vars(each) if _is_public(name)}:
        # What a framework's base class has is the framework's to change.
        if inspect.isfunction(method := getattr(kind, name, None)) and not any(hasattr(each, name) for each in foreign):
            yield _function(f"{path}.{name}", method, skip=1)


def _attributes(kind, own):
    names = {name for each in own for name in (*vars(each), *vars(each).get("__annotations__", ()))}
    for each in own:
        for targets in re.findall(r"^ +(self\.[^=\n]+) = ", inspect.getsource(each), re.MULTILINE):
            names.update(re.findall(r"self\.(\w+)", targets))
    values = {name: getattr(kind, name, None) for name in names if _is_public(name) and name != "model_config"}
    return [name for name, value in values.items() if not callable(value)]


def _is_public(name):
    return name in _SPECIAL or not name.startswith(("_", "test_"))


def _function(path, function, skip=0):
    ordered, named = [], []
    for each in list(inspect.signature(function).parameters.values())[skip:]:
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = "" if each.default is each.empty else f"={_shown(each.default)}"
        if not each.name.startswith("_"):
            (ordered if each.kind < each.KEYWORD_ONLY else named).append(f"{stars}{each.name}{default}")
    return f"{path}(){' async' * inspect.iscoroutinefunction(function)}", _items(ordered, named)


def _items(ordered, named):
    return [*ordered, "*", *named] if named else ordered


def _shown(default):
    if isinstance(default, int) and not isinstance(default, bool):
        return int(default)
    return repr(default) if default == () or isinstance(default, str | float | bool | None) else "..."


def _commands():
    for name, command in COMMANDS.items():
        ordered, named = [], []
        for flags, settings in command.arguments:
            if (shown := flags[-1]).startswith("-"):
                has_value = settings.get("action") not in ("store_true", "store_false", "store_const", "count")
                named += [f"{flag}{' VALUE' * has_value}" for flag in flags]
                named += [f"needs{shown}"] * settings.get("required", False)
            else:
                ordered.append(_OPERANDS[settings.get("nargs")].format(shown := f"ARG{len(ordered) + 1}"))
            named += [f"{shown} {choice}" for choice in settings.get("choices", ())]
        yield f"command {name}", _items(ordered, named)


def _http(home):
    for api, modules in {"http": app._ROUTERS, "e2b": e2b_app._ROUTERS}.items():
        for route in (route for module in modules for route in module.router.routes):
            is_described = api == "http" and getattr(route, "include_in_schema", False)
            if not (is_described or route.path.startswith("/console/")):
                for method in getattr(route, "methods", ["WEBSOCKET"]):
                    yield f"{api} {method} {_short(route.path_format)}", []
    described = app.build(Service(home, Settings(), None)).openapi()
    schemas = described["components"]["schemas"]
    for path, methods in described["paths"].items():
        for method, operation in methods.items():
            if "console" in operation.get("tags", ()):
                continue
            given = [each for each in operation.get("parameters", ()) if each["in"] != "path"]
            items = [each["name"] + "?" * (not each["required"]) for each in given]
            items += _fields(operation.get("requestBody"), schemas, "body.")
            answers = [answer for status, answer in operation["responses"].items() if status.startswith("2")]
            items += [field.replace("?", "") for field in _fields(answers, schemas, ".")]
            yield f"http {method.upper()} {_short(path)}", [*dict.fromkeys(items)]
    yield "http errors", [f"{meaning.status} {code}" for code, meaning in CODES.items()]


def _short(path):
    return path.replace("/v1/workspaces/{project}/{name}", "W")


def _fields(part, schemas, prefix=""):
    """Those of every JSON object that is described beneath `part`, with a `?` after any that may be left out."""
    if isinstance(part, dict) and "$ref" in part:
        yield from _fields(schemas[part["$ref"].rpartition("/")[2]], schemas, prefix)
    elif isinstance(part, dict) and "properties" in part:
        for name, inner in part["properties"].items():
            yield (field := prefix + name + "?" * (name not in part.get("required", ())))
            yield from _fields(inner, schemas, f"{field}.")
    elif isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _fields(inner, schemas, prefix)


def _tools(home):
    with workstead.open("tools", home=home, publish_to="s3://sample") as ws:  # it asks nothing of the bucket
        for tool in ws.tools.schemas():
            yield f"tool {tool['name']}", [*_fields(tool["input_schema"], {})]


def _extras():
    extras = tomllib.loads((LISTING.parents[2] / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    return [(f"extra {name}", []) for name in extras if name != "dev"]


def _variables():
    sources = (path.read_text() for path in Path(workstead.__file__).parent.rglob("*.py"))
    return [(f"variable {name}", []) for source in sources for name in re.findall(r'"(WORKSTEAD_\w+)"', source)]


if __name__ == "__main__":
    if broken := list(breaks(listed(), now := present())):
        sys.exit("\n".join(["Nothing was listed, since these were released:", *broken]))
    LISTING.write_text("".join(f"{name}{': ' * bool(items)}{', '.join(items)}\n" for name, items in now.items()))
