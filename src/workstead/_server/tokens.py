"""The home's tokens: a file each, with a hash in place of the secret. Reading it for each request revokes at once."""

import hashlib
import hmac
import json
import math
import re
import secrets
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from workstead._errors import FormatError, InvalidArgumentError, NotFoundError
from workstead._home.names import Name, is_valid_part
from workstead._home.shelf import Shelf
from workstead._wire.calls import Need
from workstead._wire.failures import refusal
from workstead._wire.tokens import Token
from workstead._wire.values import decode, encode

_FORMAT = 1
PREFIX = "wst_"
_ID = re.compile(r"[0-9a-f]{16}")


class Tokens:
    def __init__(self, shelf: Shelf, admin_secret: str | None = None) -> None:
        self._shelf = shelf
        self._admin = Token("environment", "admin", admin=True)
        self._admin_digest = admin_secret and _digest(admin_secret)

    def create(
        self,
        *,
        name: str | None = None,
        admin: bool = False,
        project: str | None = None,
        workspace: str | None = None,
        backends: Iterable[str] | None = None,
        read_only: bool = False,
        ttl: float | None = None,
    ) -> Token:
        """Make a token. `workspace` is `project/name`. Its `secret` is shown only this once."""
        if workspace is not None:
            parsed = Name.parse(workspace, project or "default")
            if project not in (None, parsed.project):
                raise InvalidArgumentError(f"{parsed} is not in the project {project!r:.120}. Give only the workspace.")
            project, workspace = parsed
        if project is not None and not is_valid_part(project):
            raise InvalidArgumentError(f"{project!r:.120} is not a project's name. For one workspace, give workspace.")
        if name is not None and not (0 < len(name) <= 100 and name.isprintable()):
            raise InvalidArgumentError("A token's name is 1 to 100 printable characters.")
        ids = None if backends is None else tuple(sorted(set(backends)))
        if isinstance(backends, str) or not all(is_valid_part(id) and id != "auto" for id in ids or ()):
            raise InvalidArgumentError("backends is a list of ids, such as ['shell']. `auto` chooses among them.")
        if admin and ids is not None:
            raise InvalidArgumentError("An admin token can change the backends, so it cannot be held to some of them.")
        if ttl is not None and not 0 < ttl < math.inf:
            raise InvalidArgumentError("ttl is a positive number of seconds, or absent for a token that lasts.")
        digest = _digest(secret := f"{PREFIX}{secrets.token_hex(24)}")
        id, expires = digest[:16], ttl and time.time() + ttl
        token = Token(id, name or f"token-{id[:8]}", admin, project, workspace, ids, read_only, expires)
        saved = {"format": _FORMAT, "sha256": digest, "token": encode(token)}
        self._shelf.write(key_of(id), json.dumps(saved).encode())
        return replace(token, secret=secret)

    def list(self) -> list[Token]:
        """Those in force, by name. Expired ones are deleted."""
        found = []
        for key in self._shelf.keys("tokens"):
            if (saved := key.endswith(".json") and self._load(Path(key).stem)) and _has_expired(saved[1]):
                self._shelf.remove(key)
            elif saved:
                found.append(saved[1])
        return sorted(found, key=lambda token: (token.name, token.id))

    def revoke(self, id: str) -> None:
        """From now on it is refused, and its streams end within seconds."""
        if not (_ID.fullmatch(id) and self._shelf.remove(key_of(id))):
            raise NotFoundError("No token has that id. `workstead token list` shows those there are.")

    def recognise(self, secret: str) -> Token:
        return self._by_digest(_digest(secret), may_be_stored=secret.startswith(PREFIX))

    def with_handle(self, handle: str) -> Token:
        """One that was recognised before, if it is still in force."""
        return self._by_digest(handle)

    def _by_digest(self, digest: str, *, may_be_stored: bool = True) -> Token:
        """Or by as much of its start as is given."""
        if self._admin_digest and hmac.compare_digest(digest, self._admin_digest[: len(digest)]):
            return self._admin
        saved = self._load(digest[:16]) if may_be_stored else None
        if saved is None or not hmac.compare_digest(digest, saved[0][: len(digest)]):
            raise refusal("unauthorized", "The server does not know this token, or it was revoked. Get a new one.")
        if _has_expired(saved[1]):
            raise refusal("unauthorized", "This token has expired. Get a new one.")
        return saved[1]

    def _load(self, id: str) -> tuple[str, Token] | None:
        if (content := self._shelf.read(key_of(id))) is None:
            return None
        try:
            saved = json.loads(content)
            if saved["format"] > _FORMAT:  # it may have a restriction that this version would ignore
                raise FormatError(f"The token {id} was made by a newer Workstead. Upgrade, or revoke it.")
            return saved["sha256"], decode(Token, saved["token"])
        except (ValueError, KeyError, TypeError):
            raise FormatError(f"The token {id} is damaged. Revoke it, and make another.") from None


def key_of(id: str) -> str:
    return f"tokens/{id}.json"


def key_of_secret(secret: str) -> str | None:
    """None if no stored token could have it."""
    return key_of(handle_of(secret)) if secret.startswith(PREFIX) else None


def handle_of(secret: str) -> str:
    """Names a token without its secret. It proves nothing, so never take one from a caller."""
    return _digest(secret)[:16]


def is_root(token: Token) -> bool:
    return token.admin and token.project is None and not token.read_only


def require(token: Token, need: Need) -> None:
    if need != "read" and token.read_only:
        raise refusal("forbidden", "This token can only read. Use one that may write.")
    if need in ("admin", "root") and not token.admin:
        raise refusal("forbidden", "This is an agent's token, and that takes an admin's. Ask whoever gave it to you.")
    if need == "root" and token.project is not None:
        raise refusal("forbidden", "This token has a scope, and that affects the whole server. Use the admin token.")


def require_reach(token: Token, project: str, workspace: str | None = None) -> None:
    """With no `workspace`, it must reach the whole project."""
    if token.project not in (None, project) or token.workspace not in (None, workspace):
        scope = f"{token.project}/{token.workspace}" if token.workspace else f"the project {token.project}"
        raise refusal("forbidden", f"This token reaches only {scope}. Use another for anything else.")


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()  # secrets are random, so nothing slower


def _has_expired(token: Token) -> bool:
    return token.expires is not None and token.expires <= time.time()
