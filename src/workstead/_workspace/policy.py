"""`ws.policy`."""

import json
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

from workstead._errors import InvalidArgumentError
from workstead._fs.cautions import caution
from workstead._fs.ledger import Errand, Ledger, name_some
from workstead._fs.paths import DURABLE_TREES, is_within, to_bytes, to_text
from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._policy.globs import escaped
from workstead._policy.patterns import Patterns, absolute_forms, literal_start
from workstead._policy.rules import DEFAULTS, SETTING, UNLIMITED, Rules

_MOST_PATTERNS = 1000
_MOST_HOPS = 40


@dataclass(frozen=True)
class PolicyRules:
    """None means no limit."""

    read_only: list[str]
    hidden: list[str]
    allowed_suffixes: list[str] | None
    max_file_bytes: int | None
    max_total_bytes: int | None
    max_run_bytes: int | None


class Policy:
    """What may be read and changed. It is stored, and binds `ws.fs`, the tools and every backend at once.

    ws.policy.set(read_only=["spec/**"], hidden=[".env"], max_file_bytes=10_000_000)
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def get(self) -> PolicyRules:
        stored = self._ledger.store.setting(SETTING) or {}
        return PolicyRules(**json.loads(json.dumps({key: stored.get(key, usual) for key, usual in DEFAULTS.items()})))

    def set(
        self,
        *,
        read_only: Iterable[str] | EllipsisType = ...,
        hidden: Iterable[str] | EllipsisType = ...,
        allowed_suffixes: Iterable[str] | EllipsisType | None = ...,
        max_file_bytes: int | EllipsisType | None = ...,
        max_total_bytes: int | EllipsisType | None = ...,
        max_run_bytes: int | EllipsisType | None = ...,
    ) -> None:
        """Replace the fields that are given. None lifts a limit.

        A pattern is a glob that covers what it matches and all beneath it. One with no slash matches at any depth.
        Changing `read_only` or `hidden` saves what the container's processes have written, and ends them.
        """
        lists = {"read_only": read_only, "hidden": hidden}
        sizes = {"max_file_bytes": max_file_bytes, "max_total_bytes": max_total_bytes, "max_run_bytes": max_run_bytes}
        changes: dict[str, Any] = {key: _patterns(key, given) for key, given in lists.items() if given is not ...}
        changes |= {key: _size(key, given) for key, given in sizes.items() if given is not ...}
        if allowed_suffixes is not ...:
            changes["allowed_suffixes"] = _suffixes(allowed_suffixes)
        Rules(changes)  # refuses a bad pattern before anything is stored
        ledger, store, described = self._ledger, self._ledger.store, json.dumps(changes, ensure_ascii=False)
        ledger.before_access(Errand.CHECKPOINT)
        with store.exclusive():
            view, stored = View(store.stage(), ledger.scratch, ledger.mounts), store.setting(SETTING) or {}
            view.before_scratch = _stay_out_of_scratch
            changes |= {
                f"{key}_targets": _link_targets(view, changes[key], beneath=key == "read_only")
                for key in lists
                if key in changes
            }
            store.set_setting(SETTING, stored | changes)
        ledger.authority.refresh()
        ledger.recorder.record("policy", described)
        if Rules(stored).paths_key != ledger.authority.rules.paths_key:
            ledger.before_access(Errand.END_PROCESSES)
        if tracked := sorted(
            _tracked(view, Patterns([*changes.get("hidden", ()), *changes.get("hidden_targets", ())]))
        ):
            caution(
                f"git tracks {name_some(tracked)}. Hidden, it looks deleted, and can still be read from git's history."
            )

    def clear_gate(self) -> None:
        """Let this workspace run without a gate from now on. A handle that was given one keeps it."""
        self._ledger.store.set_setting("gated", False)
        self._ledger.authority.refresh()
        self._ledger.recorder.record("policy", "clear_gate")


def _strings(key: str, given: object) -> list[str]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise InvalidArgumentError(f"{key} is a list of strings, even when there is only one.")
    found = list(given)
    if len(found) > _MOST_PATTERNS or not all(isinstance(s, str) and "\0" not in s and len(s) < 4096 for s in found):
        raise InvalidArgumentError(f"{key} takes up to {_MOST_PATTERNS:,} strings, each no longer than a path.")
    return found


def _patterns(key: str, given: object) -> list[str]:
    patterns = _strings(key, given)
    for pattern in patterns:
        if pattern != pattern.strip(" \t\r\n\ufeff"):  # such as a line read from a file, which would match nothing
            raise InvalidArgumentError(
                f"The pattern {pattern!r} starts or ends with white space. Strip it, or use [ ]."
            )
    return patterns


def _suffixes(given: object) -> list[str] | None:
    suffixes = None if given is None else _strings("allowed_suffixes", given)
    for suffix in suffixes or ():
        if suffix and (not suffix.startswith(".") or any(mark in suffix for mark in "*/ \r\n")):
            raise InvalidArgumentError(f"{suffix!r} is not a suffix. Write '.md', or '' for names that have none.")
    return suffixes


def _size(key: str, given: object) -> int | None:
    if given is not None and (isinstance(given, bool) or not isinstance(given, int) or not 0 <= given < UNLIMITED):
        raise InvalidArgumentError(f"{key} is a whole number of bytes, or None for no limit, not {given!r:.80}.")
    return given


def _stay_out_of_scratch() -> None:
    raise FileNotFoundError


def _link_targets(view: View, patterns: list[str], *, beneath: bool) -> list[str]:
    """Rules apply to real paths. So where a pattern names a link, or leads through one, it must cover the target.

    With `beneath`, that goes for links inside a covered directory too.
    """
    known, fresh = set(patterns), patterns
    for _ in range(_MOST_HOPS):
        found = set()
        for form in (form for pattern in fresh for form in absolute_forms(pattern)):
            start, rest = literal_start(form)
            with suppress(OSError):
                if (real := view.locate(start).path) != to_bytes(start):
                    found.add(escaped(to_text(real)) + rest)
        for top in _matches(view, Patterns(fresh)):
            for spot in view.descendants(top) if beneath and top.node.is_dir else [top]:
                if spot.node.is_link:
                    target = posixpath.normpath(posixpath.join(posixpath.dirname(spot.path), view.readlink(spot)))
                    if any(is_within(target, tree) for tree in DURABLE_TREES) and not is_within(target, top.path):
                        found.add(escaped(to_text(target)))
                    with suppress(OSError):
                        if not is_within(real := view.locate(spot.path).path, top.path):
                            found.add(escaped(to_text(real)))
        fresh = sorted(found - known)
        known |= found
    return sorted(known.difference(patterns))


def _matches(view: View, patterns: Patterns) -> Iterator[Spot]:
    """The highest paths that are covered."""
    waiting = [view.locate(top) for top in DURABLE_TREES] if patterns else []
    while waiting:
        if patterns.covers((spot := waiting.pop()).path):
            yield spot
        elif spot.node.is_dir and patterns.may_cover_beneath(spot.path):
            waiting += view.children(spot)


def _tracked(view: View, patterns: Patterns) -> Iterator[bytes]:
    """Those of the matches that the index of a repository above them names."""
    indexes: dict[bytes, bytes] = {}
    for spot in _matches(view, patterns):
        top = spot.path
        while top := top.rpartition(b"/")[0]:
            if top not in indexes:
                indexes[top] = b""
                with suppress(OSError):
                    indexes[top] = b"".join(view.read(view.locate(top + b"/.git/index")))
            name = spot.path[len(top) + 1 :]
            # An entry's name comes after its length, and before a NUL.
            if (name + b"/" if spot.node.is_dir else bytes([len(name) & 0xFF]) + name + b"\0") in indexes[top]:
                yield spot.path
                break
