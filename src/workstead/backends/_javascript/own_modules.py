"""`ws:git` and `ws:artifacts`: the methods of `ws.git` and `ws.artifacts`, as functions from JSON to JSON."""

import dataclasses
import re
import socket
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from workstead._errors import InvalidArgumentError
from workstead._runtime.job import Job

if TYPE_CHECKING:
    from workstead._git.callers import Agent

# For each method: its arguments, then its options. One with `?` may be left out, and one with `*` is also a list.
_SIGNATURES = {
    "ws:git": {
        "add": ("paths*", "repo force"),
        "branch": ("name start?", "repo"),
        "checkout": ("revision", "repo create"),
        "cli": ("argv", "cwd env auth"),
        "clone": ("url path?", "branch depth auth"),
        "commit": ("message", "repo all amend allow_empty no_verify author"),
        "diff": ("revisions*", "repo paths cached stat"),
        "fetch": ("remote?", "repo prune auth"),
        "init": ("path?", "branch"),
        "log": ("revision?", "repo paths limit"),
        "ls_files": ("paths*", "repo"),
        "pull": ("remote? branch?", "repo auth"),
        "push": ("remote? branch?", "repo force set_upstream auth"),
        "reset": ("revision?", "repo mode"),
        "restore": ("paths*", "repo staged source"),
        "rev_parse": ("revision?", "repo"),
        "rm": ("paths*", "repo cached force"),
        "show": ("revision?", "repo"),
        "status": ("", "repo"),
    },
    "ws:artifacts": {
        "clone": ("name path?", "branch"),
        "create": ("name", ""),
        "delete": ("name", ""),
        "get": ("name", ""),
        "list": ("", "deleted"),
        "pull": ("name path?", ""),
        "push": ("name path?", "message branch author force history"),
        "restore": ("name commit?", ""),
    },
}
_FLAGS = "all allow_empty amend cached create deleted force history no_verify prune set_upstream staged stat"
_PAIRS = {"auth": ("username", "password"), "author": ("name", "email")}


def own_modules(job: Job, check_alive: Callable[[], None]) -> dict[str, dict[str, Callable[..., Any]]]:
    """The functions work within the job's step, one at a time, and raise `workstead.Error` or `OSError`.

    Nothing of git is loaded until one is called.
    """

    def call(module: str, method: str, *given: Any) -> Any:
        from workstead._git.api import Git
        from workstead._git.artifacts.api import Artifacts

        arguments, options = _bound(module, method, list(given))
        owner = (Git if module == "ws:git" else Artifacts)(_agent(job, check_alive))
        return _as_json(getattr(owner, method)(*arguments, **options))

    return {
        module: {_camel(method): partial(call, module, method) for method in methods}
        for module, methods in _SIGNATURES.items()
    }


def _agent(job: Job, check_alive: Callable[[], None]) -> "Agent":
    from workstead._git.callers import Agent

    def connect() -> socket.socket:
        job._escape("it uses the network")
        return job._passage.connect(None)

    view, escape = job._view.starting_at(job.cwd), partial(job._escape, "it changes an artifact")
    return Agent(view, job.env, job.notice, check_alive, escape, connect, job._largest_file and job._largest_file - 1)


def _bound(module: str, method: str, given: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    parameters, option_names = (part.split() for part in _SIGNATURES[module][method])
    known = {_camel(name): name for name in option_names}
    shown = [parameter.replace("*", "?") for parameter in parameters] + [f"{{ {', '.join(known)} }}"] * bool(known)

    def misuse(problem: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{module}: {problem}. Call it as {_camel(method)}({', '.join(shown)}).")

    while given and given[-1] is None:
        given.pop()
    chosen = given.pop() if given and isinstance(given[-1], dict) else {}
    if unknown := [key for key in chosen if key not in known]:
        raise misuse(f"there is no option {unknown[0]!r:.60}")
    if len(given) > len(parameters):
        raise misuse("there are too many arguments")
    arguments: list[Any] = []
    options = {known[key]: _checked(known[key], value, misuse) for key, value in chosen.items() if value is not None}
    for parameter, value in zip(parameters, given + [None] * len(parameters), strict=False):
        name = parameter.rstrip("?*")
        if value is None and name == parameter:
            raise misuse(f"{name} is missing")
        if value is not None and parameter.endswith("*"):
            arguments += _checked(name, value, misuse)
            if not arguments and name == "paths":  # or a list that came out empty would stand for every file
                raise misuse("paths is empty")
        elif value is not None:
            options[name] = _checked(name, value, misuse)
    return arguments, options


def _checked(name: str, value: Any, misuse: Callable[[str], Exception]) -> Any:
    if name in _FLAGS.split():
        wanted, fits = "true or false", isinstance(value, bool)
    elif name in ("depth", "limit"):
        wanted, fits = "a whole number", type(value) is int
    elif name in ("argv", "paths", "revisions"):
        value = [value] if isinstance(value, str) and name != "argv" else value
        wanted, fits = "an array of strings", isinstance(value, list) and all(map(_is_text, value))
    elif name == "env" or name in _PAIRS:
        wanted, fits = "an object of strings", isinstance(value, dict) and all(map(_is_text, [*value, *value.values()]))
        if keys := _PAIRS.get(name):
            wanted, fits = f"{{ {', '.join(keys)} }}, both strings", fits and set(value) == set(keys)
            value = tuple(value[key] for key in keys) if fits else value
    else:
        wanted, fits = "a string", _is_text(value)
    if not fits:
        raise misuse(f"{_camel(name)} must be {wanted}")
    return value


def _is_text(value: Any) -> bool:
    """Of the lone surrogates, only those that stand for a byte of a name can be stored."""
    return isinstance(value, str) and not re.search("[\0\ud800-\udc7f\udd00-\udfff]", value)


def _as_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if dataclasses.is_dataclass(value) or isinstance(value, tuple):
        fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
        return {_camel(name): field for name, field in fields.items()}
    return value


def _camel(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)
