"""An event is one operation on one or more targets. It is encoded once, as JSON that the log takes over unchanged."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from json.encoder import encode_basestring_ascii as quoted
from operator import itemgetter
from types import NoneType
from typing import Any, Literal

Outcome = Literal["ok", "denied", "error"]
Event = dict[str, Any]

ALERT = "alert"
TARGET_CHARACTERS = 4096
_OTHER_CHARACTERS = 1024
_LINE_CHARACTERS = 32_000  # of targets, once quoted
_FIELD_ORDER = ("at", "actor", "run", "step", "op", "outcome", "detail", "targets")
_fields_of = itemgetter(*_FIELD_ORDER)
_LAST_TIME = 2e11  # well short of the year 10000, which no calendar function takes


def encoded(
    at: float,
    actor: str | None,
    run: str | None,
    step: str | None,
    op: str,
    outcome: str,
    detail: str | None,
    targets: Sequence[str | bytes],
) -> list[str]:
    """One line of ASCII for as many targets as fit it."""
    before, after = _shared(actor, op, outcome, detail and detail[: _OTHER_CHARACTERS + 1])
    start = f'{{"at":{at:.6f},{before}{quoted(run) if run else "null"},"step":{quoted(step) if step else "null"}{after}'
    lines: list[str] = []
    line: list[str] = []
    size = 0
    for target in targets:
        text = target.decode("utf-8", "surrogateescape") if isinstance(target, bytes) else target
        line.append(text := quoted(text if len(text) <= TARGET_CHARACTERS else f"{text[:TARGET_CHARACTERS]}…"))
        size += len(text) + 1
        if size > _LINE_CHARACTERS:
            lines.append(f"{start}{','.join(line)}]}}")
            line, size = [], 0
    if line:
        lines.append(f"{start}{','.join(line)}]}}")
    return lines


def alert(at: float, actor: str | None, run: str | None, target: str, detail: str) -> str:
    return encoded(at, actor, run, None, ALERT, "ok", detail, [target])[0]


def decoded(text: str) -> Event | None:
    """None if it is not an event."""
    try:
        event: Event = json.loads(text)
        at, actor, run, step, op, outcome, detail, targets = _fields_of(event)
        sound = (
            type(at) is float
            and 0 <= at < _LAST_TIME
            and type(targets) is list
            and {type(op), type(outcome), *map(type, targets)} == {str}
            and {type(actor), type(run), type(step), type(detail)} <= {str, NoneType}
        )
        return event if sound and targets else None
    except (ValueError, TypeError, KeyError, RecursionError):
        return None


def all_decoded(texts: list[str]) -> list[Event | None]:
    """For what `encoded` wrote. One call of the parser for them all is much the quicker."""
    with suppress(ValueError, TypeError):
        events: list[Event | None] = json.loads(f"[{','.join(texts)}]")
        if len(events) == len(texts) and all(event and tuple(event) == _FIELD_ORDER for event in events):
            return events
    return [*map(decoded, texts)]


@lru_cache(maxsize=64)
def _shared(actor: str | None, op: str, outcome: str, detail: str | None) -> tuple[str, str]:
    """What comes before and after the ids. It seldom differs from one command to the next."""
    after = f',"op":{_field(op)},"outcome":"{outcome}","detail":{_field(detail)},"targets":['
    return f'"actor":{_field(actor)},"run":', after


def _field(text: str | None) -> str:
    if text is None:
        return "null"
    return quoted(text if len(text) <= _OTHER_CHARACTERS else f"{text[:_OTHER_CHARACTERS]}…")
