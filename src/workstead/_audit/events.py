"""An event is one operation on one or more targets. It is encoded once, as JSON that the log takes over unchanged."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from json.encoder import encode_basestring_ascii as quoted
from typing import Any, Literal

Outcome = Literal["ok", "denied", "error"]
Event = dict[str, Any]

ALERT = "alert"
TARGET_CHARACTERS = 4096
_OTHER_CHARACTERS = 1024
_LINE_CHARACTERS = 32_000  # of targets, once quoted
_FIELD_ORDER = ("at", "actor", "run", "step", "op", "outcome", "detail", "targets")
_FIELDS = frozenset(_FIELD_ORDER)


def encoded(
    at: float,
    actor: str | None,
    run: str | None,
    step: str | None,
    op: str,
    outcome: str,
    detail: str | None,
    targets: Sequence[str | bytes],
) -> Iterator[str]:
    """One line of ASCII for as many targets as fit it."""
    start = (
        f'{{"at":{at:.6f},"actor":{_field(actor)},"run":{_field(run)},"step":{_field(step)},"op":{_field(op)},'
        f'"outcome":"{outcome}","detail":{_field(detail)},"targets":['
    )
    line: list[str] = []
    size = 0
    for target in targets:
        text = target.decode("utf-8", "surrogateescape") if isinstance(target, bytes) else target
        line.append(text := quoted(text if len(text) <= TARGET_CHARACTERS else f"{text[:TARGET_CHARACTERS]}…"))
        size += len(text) + 1
        if size > _LINE_CHARACTERS:
            yield f"{start}{','.join(line)}]}}"
            line, size = [], 0
    if line:
        yield f"{start}{','.join(line)}]}}"


def alert(at: float, actor: str | None, run: str | None, target: str, detail: str) -> str:
    return next(encoded(at, actor, run, None, ALERT, "ok", detail, [target]))


def decoded(text: str) -> Event | None:
    """None if it is not an event."""
    try:
        event: Event = json.loads(text)
        whole = event.keys() >= _FIELDS and type(event["at"]) is float and type(event["targets"]) is list
        return event if whole and set(map(type, event["targets"])) == {str} else None
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def all_decoded(texts: list[str]) -> list[Event | None]:
    """For what `encoded` wrote. One call of the parser for them all is much the quicker."""
    with suppress(ValueError, TypeError):
        events: list[Event | None] = json.loads(f"[{','.join(texts)}]")
        if len(events) == len(texts) and all(event and tuple(event) == _FIELD_ORDER for event in events):
            return events
    return [*map(decoded, texts)]


def _field(text: str | None) -> str:
    if text is None:
        return "null"
    return quoted(text if len(text) <= _OTHER_CHARACTERS else f"{text[:_OTHER_CHARACTERS]}…")
