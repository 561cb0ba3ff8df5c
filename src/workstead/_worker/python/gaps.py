"""Tell the exceptions that stand for a feature Monty lacks from those that CPython would raise too.

This process is CPython, so it can mostly just look. In doubt it is a gap, which costs only a run in the container.
"""

import ast
import builtins
import codecs
import collections
import datetime
import importlib
import operator
import os
import re
from collections.abc import Callable, Collection
from decimal import Decimal
from functools import cache
from pathlib import PosixPath
from typing import Any

from workstead._worker.python.rewrite import BUNDLED

_ADMISSION = re.compile(r"\b[Mm]onty\b|not yet support|not supported|does not support|not implemented|cannot suspend")
_MISSING_ATTRIBUTE = re.compile(r"(module |type object )?'([\w.]+)'(?: object)? has no attribute '(\w+)'")
_OPERANDS = re.compile(
    r"(?:unsupported operand type\(s\) for ([^\w\s=]+)=?(?: or pow\(\))?:|'(\S+)' not supported between instances of)"
    r" '([\w.]+)' and '([\w.]+)'"
)
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_PROTOCOLS = {
    r"'([\w.]+)' object is not subscriptable": "__getitem__",
    r"'([\w.]+)' object is not iterable": "__iter__",
    r"'([\w.]+)' object is not an iterator": "__next__",
    r"'([\w.]+)' object is not callable": "__call__",
    r"'([\w.]+)' object does not support item assignment": "__setitem__",
    r"'([\w.]+)' object cannot be interpreted as an integer": "__index__",
    r"object of type '([\w.]+)' has no len\(\)": "__len__",
    r"(?:.*\()?unhashable type: '([\w.]+)'\)?": "__hash__",
    r"argument of type '([\w.]+)' is not .*iterable": "__iter__",
    r"cannot unpack non-iterable ([\w.]+) object": "__iter__",
    r"(?:int|float)\(\) argument must be .*, not '([\w.]+)'": "__float__",
}
_CPYTHONS_TOO = re.compile(
    r"can only concatenate|can't multiply sequence|\w+ indices must be integers|sequence item \d+: expected"
    r"|Object of type \w+ is not JSON serializable|not all arguments converted|not enough arguments for format"
    r"|unsupported format string passed to (?:NoneType|list|dict)|a bytes-like object is required, not 'str'"
    r"|'in <string>' requires string|exceptions must derive from|.* not '?NoneType'?$"
)
_ARITY = re.compile(r"([\w<>]+)[\w<>.]*\(\) (?:missing|takes|got)")
_RETRIED: dict[str, Callable[[str], object]] = {
    "invalid literal for int() with base 10: ": int,
    "could not convert string to float: ": float,
    "Invalid isoformat string: ": datetime.datetime.fromisoformat,
}


def is_gap(kind: str, message: str, defined: Collection[str]) -> bool:
    """`defined` names the scripts' own functions and classes. What they raise themselves never comes here."""
    match kind.rpartition(".")[2]:
        case "ModuleNotFoundError":  # the container may have it, unless it is part of a package of the workspace's
            top, dot, _ = message.partition("'")[2].partition("'")[0].partition(".")
            return not dot or top in BUNDLED
        case "ImportError":
            found = re.match(r"cannot import name '(\w+)' from '([\w.]+)'", message)
            return found is not None and _module_has(found[2], found[1])
        case "NameError":
            name = message.partition("'")[2].partition("'")[0]
            return hasattr(builtins, name) or name.startswith("__")
        case "AttributeError":
            return _is_missing_attribute(message, defined)
        case "TypeError":
            return bool(message) and not _is_real_type_error(message, defined)
        case "LookupError" if message.startswith("unknown "):
            name = message.rpartition(" ")[2].strip("'")
            return _succeeds(codecs.lookup, name) or _succeeds(codecs.lookup_error, name)
        case "ValueError":
            for opening, parse in _RETRIED.items():
                if message.startswith(opening):
                    return _parses(parse, message.removeprefix(opening))
            return _ADMISSION.search(message) is not None or message.startswith("pow() 2nd argument")
        case "UnicodeEncodeError":  # Monty's text cannot hold them, and CPython spells odd file names with them
            return message.endswith("surrogates not allowed")
        case "JSONDecodeError":
            return "hex escape" in message or "surrogate" in message or "recursion" in message
        case "NotImplementedError" | "SyntaxError":  # CPython has compiled the same source
            return bool(message)
        case "OverflowError" if message.endswith("C ssize_t"):  # CPython's `range` takes any integer
            return True
        case "RuntimeError" | "OverflowError" | "UnsupportedOperation":
            return _ADMISSION.search(message) is not None
    return False


def _is_missing_attribute(message: str, defined: Collection[str]) -> bool:
    if not (found := _MISSING_ATTRIBUTE.match(message)):
        return bool(message)
    holder, owner, name = found.groups()
    if holder == "module ":
        return _module_has(owner, name) or name.startswith("__")
    if owner in defined:
        return name.startswith("__") and name.endswith("__")
    if (sample := _sample(owner)) is _UNKNOWN:
        return True
    takes_new = "for setting new attributes" in message and hasattr(sample, "__dict__")
    return takes_new or hasattr(sample, name) or hasattr(type(sample), name)


def _is_real_type_error(message: str, defined: Collection[str]) -> bool:
    if found := _OPERANDS.fullmatch(message):
        operation, operands = _OPERATORS.get(found[1] or found[2]), [_sample(name) for name in found.group(3, 4)]
        if operation is None or any(operand is _UNKNOWN for operand in operands):
            return False
        return not _succeeds(operation, *operands)
    for pattern, method in _PROTOCOLS.items():
        if found := re.fullmatch(pattern, message):
            sample = _sample(found[1])
            return sample is not _UNKNOWN and getattr(sample, method, None) is None
    if found := _ARITY.match(message):
        return found[1] in defined or found[1] == "<lambda>"
    return _CPYTHONS_TOO.match(message) is not None


def _module_has(module: str, name: str) -> bool:
    """Only Monty's own modules are looked at, so a script cannot have this process import anything else."""
    is_bundled = module in BUNDLED or module == "os.path"
    return is_bundled and hasattr(importlib.import_module(module), name)


def _parses(parse: Callable[[str], object], literal: str) -> bool:
    return _succeeds(lambda: parse(ast.literal_eval(literal)))


def _succeeds(function: Callable[..., object], *args: object) -> bool:
    try:
        function(*args)
    except Exception:
        return False
    return True


_UNKNOWN = object()


def _sample(type_name: str) -> Any:
    return _samples().get(type_name.rpartition(".")[2], _UNKNOWN)


@cache
def _samples() -> dict[str, Any]:
    """A value of each type, by the name that Monty or the guest has for the type."""
    values: tuple[Any, ...] = (
        *(None, True, 1, 1.0, 1j, "%s", b"%s", [1], (1,), {1: 1}, {1}, frozenset({1}), range(1), Decimal(1)),
        *({1: 1}.keys(), {1: 1}.values(), {1: 1}.items(), collections.Counter(), collections.defaultdict()),
        *(collections.deque(), datetime.date(2000, 1, 1), datetime.datetime(2000, 1, 1), datetime.timedelta(1)),
        *(datetime.time(), datetime.UTC, PosixPath("a"), re.compile("a"), re.match("a", "a"), os.stat("/")),
        *(lambda: None, ValueError(), TypeError(), KeyError(), IndexError(), RuntimeError(), Exception()),
    )
    return {type(value).__name__: value for value in values} | {"Lazy": (n for n in range(1))}
