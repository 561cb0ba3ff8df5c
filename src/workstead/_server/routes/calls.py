"""A route for each method that travels as it is, made from its signature."""

import inspect
import os
from collections import abc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from hashlib import sha256
from operator import or_
from types import EllipsisType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from fastapi import Query, Response
from pydantic import BeforeValidator, Field, create_model

from workstead import Step
from workstead._fs.cautions import collecting_cautions
from workstead._host.locks import FileLock
from workstead._server.guards import as_shown, check_egress
from workstead._server.hosted import Hosted
from workstead._server.replies import reply, warning_of
from workstead._server.routes.files import files_at
from workstead._server.visit import Body, Visit, Visiting, workspace_router
from workstead._wire.calls import CALLS, Need, class_of, hints_of
from workstead._wire.failures import refusal
from workstead._wire.values import dumps

router = workspace_router("calls")

_IF_UNCHANGED = "The SHA-256, in hex, of the answer of `get`. If that would differ now, this is a 409"
_MOST_ITEMS = 100_000  # an answer is made whole in the server's memory
_ONLY_IN_PYTHON = (bytes, os.PathLike, EllipsisType, abc.Callable, Step)
_AS_JSON: dict[Any, Any] = {abc.Iterable: list, abc.Sequence: list, abc.Mapping: dict}
_public_fields: dict[str, Any] = {name: (hint, ...) for name, hint in hints_of(Step).items() if name[0] != "_"}
ListedStep = create_model("Step", __doc__=Step.__doc__, **_public_fields)


def _json_type(hint: Any, instead: dict[Any, Any]) -> Any:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        kept = (part for part in parts if (get_origin(part) or part) not in _ONLY_IN_PYTHON)
        return reduce(or_, (_json_type(part, instead) for part in kept))
    if origin in (list, *_AS_JSON):
        return _AS_JSON.get(origin, origin)[tuple(_json_type(part, instead) for part in parts)]
    return instead.get(hint, hint)


def _not_text(mode: object) -> object:
    if isinstance(mode, str):  # "755" would be taken for decimal
        raise ValueError("a mode is a number, not text. JSON has no octal, so send 493 for 0o755")
    return mode


_Mode = Annotated[int, BeforeValidator(_not_text), Field(description="In decimal, as JSON's numbers are: 493 is 0o755")]


def _model_of(title: str, method: Callable[..., Any]) -> type[Body]:
    fields: dict[str, Any] = {}
    for name, parameter in list(inspect.signature(method).parameters.items())[1:]:
        kind, default = _json_type(hints_of(method)[name], {int: _Mode} if name == "mode" else {}), parameter.default
        if parameter.kind is parameter.VAR_POSITIONAL:
            fields[name] = (list[kind], [])  # type: ignore[valid-type]
        elif default is ...:  # absent means that it stays as it is
            fields[name] = (kind, Field(default_factory=lambda: None))
        else:
            fields[name] = (kind, ... if default is parameter.empty else default)
    return create_model(title, __base__=Body, **fields)


def _add(part: str, name: str, need: Need) -> None:
    method = getattr(class_of(part), name)
    model = _model_of(f"{part}_{name}".title().replace("_", ""), method)
    parameters = inspect.signature(method).parameters.values()
    starred = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), "")
    is_listing = "limit" in model.model_fields

    async def endpoint(
        visit: Visit, body: Body | None = None, at: str | None = None, if_unchanged: str | None = None
    ) -> Response:
        given = {field: getattr(body, field) for field in body.model_fields_set} if body else {}
        if is_listing and (given.get("limit") is None or given["limit"] > _MOST_ITEMS):
            given["limit"] = _MOST_ITEMS + 1

        def answer_of(target: Any) -> Any:
            answer = getattr(target, name)(*given.pop(starred, ()), **given)
            if is_listing and len(answer) > _MOST_ITEMS:
                raise refusal(
                    "too_large", f"The answer has over {_MOST_ITEMS:,} items. Ask for fewer, or give a limit."
                )
            return [as_shown(visit.token, each) for each in answer] if (part, name) == ("audit", "records") else answer

        if part == "audit":
            audit = await visit.inspect(visit.service.home.audit)
            return await visit.work(lambda: reply(answer_of(audit)))

        def call(ws: Hosted) -> Response:
            if (part, name) == ("egress", "set"):
                check_egress(visit.token, ws, given)
            target = files_at(ws, at) if part == "fs" else getattr(ws, part)
            with _changing_rules(ws, target, if_unchanged), collecting_cautions() as cautions:
                answer = answer_of(target)
            return reply(answer, headers=warning_of(cautions))

        return await visit.do(need, call)

    is_needed = any(field.is_required() for field in model.model_fields.values())
    described = [_parameter("visit", Visiting)]
    described.append(_parameter("body", model) if is_needed else _parameter("body", model | None, None))
    if part == "fs":
        described.append(_parameter("at", Annotated[str | None, Query(description="A point in history")], None))
    if name == "set":
        described.append(_parameter("if_unchanged", Annotated[str | None, Query(description=_IF_UNCHANGED)], None))
    endpoint.__signature__ = inspect.Signature(described)  # type: ignore[attr-defined]
    router.post(
        f"/{part}/{name}",
        name=f"{part}_{name}",
        summary=f"ws.{part}.{name}",
        description=f"{inspect.getdoc(method) or ''}\n\nNeeds a token that may: {need}.".strip(),
        response_model=_json_type(hints_of(method)["return"], {Step: ListedStep, type(None): None}),
    )(endpoint)


@contextmanager
def _changing_rules(ws: Hosted, rules: Any, if_unchanged: str | None) -> Iterator[None]:
    """For a caller that read a list and now writes it back. It is the lock that the command line takes on a home."""
    if if_unchanged is None:
        yield
        return
    with FileLock(ws._ledger.folder / "rules.lock") as lock:
        lock.acquire()
        if sha256(dumps(rules.get())).hexdigest() != if_unchanged:
            raise refusal("conflict", "The rules have changed since they were read. Nothing was changed: try again.")
        yield


def _parameter(name: str, annotation: Any, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


for _part, _methods in CALLS.items():
    for _name, _need in _methods.items():
        _add(_part, _name, _need)
