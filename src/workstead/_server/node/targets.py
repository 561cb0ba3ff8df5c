"""Which workspace a request is about. One that is sure to be refused is about none, and so wakes none."""

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Receive, Scope

from workstead._errors import AccessError, InvalidArgumentError
from workstead._fleet.heads import Head
from workstead._home.names import Name
from workstead._server.e2b.access import is_for_e2b, key_in, sandbox_named_in
from workstead._server.e2b.creation import new_name
from workstead._server.e2b.records import id_of, name_of
from workstead._server.gatekeeper import secret_of
from workstead._server.headers import header
from workstead._server.previews.messages import secret_in
from workstead._server.routes.cloning import LOG
from workstead._server.routes.workspaces import Opening
from workstead._server.shortcuts import replaying
from workstead._server.tokens import key_of, key_of_secret, require_reach
from workstead._wire.tokens import Token

if TYPE_CHECKING:
    from workstead._server.node.node import Node

_NATIVE = re.compile(r"/v1/workspaces/([^/]+/[^/]+)(.*)", re.DOTALL)
_LINK = re.compile(r"/links/([^/]+/[^/]+)/")
_GIT = re.compile(r"/git/([^/]+)/")
_SANDBOX = re.compile(r"(?:/v[23])?/sandboxes(?:/([^/]+)|$)")
_LONGEST_OPENING = 16 << 10  # it is read before the gatekeeper has counted it
STRANGERS = "callers with no known token"  # a queue of their own, so that they hold up nobody else

Need = Literal["nothing", "log", "database", "deletion", "files"]


class Target(NamedTuple):
    name: Name
    needs: Need  # without this it is not worth fetching. `files` is for links and sandboxes, whose keys are among them

    def is_met_by(self, head: Head) -> bool:
        has = {
            "nothing": True,
            "log": head.manifest or head.recent or head.tail,
            "files": head.summary.get("has_files"),
        }
        return bool(has.get(self.needs, head.exists))

    @property
    def queue(self) -> str:
        return STRANGERS if self.needs == "files" else f"searches of {self.name.project}"


async def target_of(node: "Node", scope: Scope) -> Target | None:
    """On the way its token is fetched, so that checking that later does not block."""
    path, headers = scope["path"], Headers(scope=scope)
    with suppress(AccessError, InvalidArgumentError):
        if is_for_e2b(scope):
            return await _of_e2b(node, scope, headers)
        if found := _LINK.match(path):
            return Target(Name.parse(found[1]), "files")
        if found := _GIT.match(path):
            require_reach(await _token(node, scope, headers), found[1])
            return Target(Name.parse(f"{found[1]}/{LOG}"), "nothing")
        token = await _token(node, scope, headers)
        if found := _NATIVE.match(path):
            require_reach(token, *(name := Name.parse(found[1])))
            if (scope.get("method"), found[2]) in (("PUT", ""), ("POST", "/mcp")) and not token.read_only:
                return Target(name, "nothing")
            if (scope.get("method"), found[2]) == ("DELETE", "") and token.admin and not token.read_only:
                return Target(name, "deletion")
            return Target(name, "log" if found[2].startswith(("/audit", "/egress/refused")) else "database")
    return None


async def unless_only_opening(target: Target, scope: Scope, receive: Receive) -> tuple[Target, Receive]:
    """A `PUT` says in its body whether it may create. If not, claiming the name would only leave a head behind."""
    size = int(header(scope, b"content-length", "0"))
    if (scope.get("method"), target.needs) != ("PUT", "nothing") or not 0 < size <= _LONGEST_OPENING:
        return target, receive
    content = await Request(scope, receive).body()
    with suppress(ValueError):
        if not Opening.model_validate_json(content).create:
            target = target._replace(needs="database")
    return target, replaying(content, receive)


async def _of_e2b(node: "Node", scope: Scope, headers: Headers) -> Target | None:
    if id := sandbox_named_in(scope, headers):
        return (name := name_of(id)) and Target(name, "files")
    if scope["path"] == "/files":
        return (name := await node.errands.signer_of(scope)) and Target(name, "files")
    token = await _token(node, scope, headers)
    if not (found := _SANDBOX.match(scope["path"])):
        return None
    if found[1] and (name := name_of(found[1])):
        require_reach(token, *name)
        return Target(name, "database")
    if found[1] or scope["method"] != "POST" or token.read_only:
        return None
    require_reach(token, project := token.project or "default")
    if (key := headers.get("idempotency-key")) is None:  # its name comes from this, and is needed to place it
        scope["headers"] = [*scope["headers"], (b"idempotency-key", (key := os.urandom(16).hex()).encode())]
    return Target(new_name(project, key), "nothing")


async def _token(node: "Node", scope: Scope, headers: Headers) -> Token:
    await _fetch(node, key_of_secret(secret := _secret(node, scope, headers)))
    return node.service.tokens.recognise(secret)


def _secret(node: "Node", scope: Scope, headers: Headers) -> str:
    if is_for_e2b(scope):
        return key_in(headers, node.service.tokens)
    return secret_in(headers.get("authorization", "")) if _GIT.match(scope["path"]) else secret_of(scope)


async def fetch_token_of(node: "Node", scope: Scope) -> None:
    """For a request that another node has placed already."""
    with suppress(AccessError):
        await _fetch(node, key_of_secret(_secret(node, scope, Headers(scope=scope))))


async def fetch_keys_of_sandbox(node: "Node", name: Name) -> None:
    """Those that its access tokens stand for."""
    if sandbox := node.service.sandboxes.find(id_of(name)):
        for handle in sandbox.record.access:
            await _fetch(node, key_of(handle))


async def _fetch(node: "Node", key: str | None) -> None:
    if key and not node.tokens.knows(key):
        await node.service.turns.take(STRANGERS, lambda: node.tokens.read(key))
