"""Commands that show and change what a workspace may do."""

import re
import warnings
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import asdict
from typing import Any

from workstead._cli.command import JSON, NAME, Argument, argument, command, print_json, printable, say, workspace
from workstead._errors import ConflictError, InvalidArgumentError
from workstead._host.locks import FileLock
from workstead._workspace.workspace import Workspace

_UNITS = {"T": 1 << 40, "G": 1 << 30, "M": 1 << 20, "K": 1 << 10, "": 1}
_POLICY_LISTS = ("read_only", "hidden", "allowed_suffixes")
_QUOTAS = ("max_file_bytes", "max_total_bytes", "max_run_bytes")
_EGRESS_LISTS = ("allow", "deny")
_TRIES = 100
_REMOVE = argument("--remove", action="store_true", help="take the values given out of their lists, instead of adding")


def size(text: str) -> int:
    if not (found := re.fullmatch(r"([0-9]{1,19})(?:([KMGT])(?:IB)?)?", text.upper())):
        raise ArgumentTypeError(f"{text!r:.80} is not a size. Write bytes, or a whole number of K, M, G or T, as in 2G")
    return int(found[1]) * _UNITS[found[2] or ""]


def _dashed(field: str) -> str:
    return field.replace("_", "-")


def _adds(field: str, metavar: str, help: str) -> Argument:
    return argument(f"--{_dashed(field)}", metavar=metavar, nargs="+", action="extend", help=f"add {help}")


def _clears(*fields: str) -> Argument:
    names = [*map(_dashed, fields)]
    help = f"first empty or lift: {', '.join(names)}"
    return argument("--clear", metavar="FIELD", choices=names, nargs="+", action="extend", default=[], help=help)


@command(
    "policy",
    "show or change a workspace's path rules and quotas",
    NAME,
    _adds("read_only", "GLOB", "paths that cannot be changed"),
    _adds("hidden", "GLOB", "paths that cannot be seen"),
    _adds("allowed_suffixes", "SUFFIX", "endings that a file's name may have"),
    argument("--max-file-bytes", metavar="SIZE", type=size, help="set the most for one file, such as 2G"),
    argument("--max-total-bytes", metavar="SIZE", type=size, help="set the most for all files"),
    argument("--max-run-bytes", metavar="SIZE", type=size, help="set the most that one run may add"),
    _REMOVE,
    _clears(*_POLICY_LISTS, *_QUOTAS),
    argument("--clear-gate", action="store_true", help="let a workspace that had a gate run without one"),
    JSON,
)
def policy(options: Namespace) -> None:
    with _editing(options) as ws, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)
        changes = _edit(ws.policy, options, _POLICY_LISTS, _QUOTAS)
        if options.clear_gate:
            ws.policy.clear_gate()
        _show(asdict(ws.policy.get()), options)
    for warning in warned:
        say(str(warning.message))
    if changes.get("allowed_suffixes") == []:
        say("No suffix is allowed now, so no file can be written. To allow any, use --clear allowed-suffixes.")


@command(
    "egress",
    "show or change where a workspace may connect",
    NAME,
    _adds("allow", "RULE", "hosts to allow: host, *.host, host:port, address:port or CIDR"),
    _adds("deny", "RULE", "hosts to deny; these win"),
    argument("--upstream", metavar="URL", help="set a proxy to go through"),
    _REMOVE,
    _clears(*_EGRESS_LISTS, "upstream"),
    JSON,
)
def egress(options: Namespace) -> None:
    if "@" in (options.upstream or ""):
        raise InvalidArgumentError(
            "A proxy's credentials are never stored, so they would end with this command. "
            "Give them to ws.egress.set(upstream=...) in the process that runs the agent."
        )
    with _editing(options) as ws:
        _edit(ws.egress, options, _EGRESS_LISTS, ("upstream",))
        _show(asdict(ws.egress.get()), options)


@contextmanager
def _editing(options: Namespace) -> Iterator[Workspace]:
    """One command at a time, since each reads a list and writes it back."""
    with workspace(options) as ws, ExitStack() as held:
        if not options.client:
            held.enter_context(FileLock(ws._ledger.folder / "rules.lock")).acquire()
        yield ws


def _edit(rules: Any, options: Namespace, lists: Sequence[str], values: Sequence[str]) -> dict[str, Any]:
    """A server holds no lock for a caller, but refuses a change that was worked out from older rules."""
    for tries_left in reversed(range(_TRIES)):
        if not (changes := _changes(asdict(now := rules.get()), options, lists, values)):
            break
        try:
            (_if_unchanged(rules, now) if options.client else rules).set(**changes)
            break
        except ConflictError:
            if not tries_left:
                raise
    return changes


def _if_unchanged(rules: Any, now: object) -> Any:
    from hashlib import sha256

    from workstead._wire.values import dumps

    conditional = copy(rules)
    conditional._query = {"if_unchanged": sha256(dumps(now)).hexdigest()}
    return conditional


def _changes(now: dict[str, Any], options: Namespace, lists: Sequence[str], values: Sequence[str]) -> dict[str, Any]:
    given = {field: value for field in (*lists, *values) if (value := getattr(options, field)) is not None}
    if options.remove and (options.clear or not given or given.keys() - set(lists)):
        raise InvalidArgumentError(f"--remove goes with lists alone, as in --remove --{_dashed(lists[0])} VALUE.")
    changes: dict[str, Any] = {
        field: [] if field in lists else None for field in (*lists, *values) if _dashed(field) in options.clear
    }
    for field, value in given.items():
        kept = changes.get(field, now[field]) or []
        if field in values:
            changes[field] = value
        elif not options.remove:
            changes[field] = [*dict.fromkeys([*kept, *value])]
        elif missing := [each for each in value if each not in kept]:
            raise InvalidArgumentError(f"{_dashed(field)} does not hold {missing[0]!r}, only: {_text(field, kept)}.")
        else:
            changes[field] = [each for each in kept if each not in value]
    if "allowed-suffixes" in options.clear and not changes["allowed_suffixes"]:
        changes["allowed_suffixes"] = None
    return changes


def _show(rules: dict[str, Any], options: Namespace) -> None:
    if options.json:
        print_json(rules)
        return
    for field, value in rules.items():
        print(printable(f"{_dashed(field):<18}{_text(field, value)}"))


def _text(field: str, value: Any) -> str:
    if value is None:
        return "no limit" if field in _QUOTAS else "any" if field == "allowed_suffixes" else "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if field in _QUOTAS:
        return next(f"{value // each}{unit}" for unit, each in _UNITS.items() if value % each == 0) if value else "0"
    if isinstance(value, list | tuple):
        import shlex

        return shlex.join(value) or "none"
    return str(value)
