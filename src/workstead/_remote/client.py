"""`workstead.connect`. All that needs httpx is imported on first use, since `workstead.aio` imports this."""

import builtins
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import workstead
from workstead._errors import InvalidArgumentError, NotFoundError
from workstead._home.home import DIRECTORY_BYTES, Home
from workstead._home.names import Name, is_valid_part
from workstead._runtime.backend import Backend
from workstead._store.retention import KEEP_SECONDS, KEEP_STEPS
from workstead._wire.tokens import Token
from workstead._wire.values import decode
from workstead._workspace.settings import Options
from workstead._workspace.workspace import Workspace

if TYPE_CHECKING:
    from workstead import Audit, GcReport, Health, ImageInfo, Usage
    from workstead._remote.link import Link

_T = TypeVar("_T")

_ONLY_LOCAL = {
    "home": "is the server's to choose",
    "mounts": "would name folders and credentials for the server to use. Set them there, or use fs.import_from()",
    "gate": "is a function of this process, which a server cannot call. Use ws.policy and ws.egress",
    "audit_sinks": "are functions of this process, which a server cannot call. Use ws.audit.follow()",
    "publish_to": "is for a workspace with no server. This one's links come from the server",
    "publish_options": "is for a workspace with no server. This one's links come from the server",
}


def connect(url: str, token: str | None = None) -> "Client":
    """Reach the workspaces of a `workstead serve`. `token` is by default `$WORKSTEAD_TOKEN`.

    with workstead.connect("http://127.0.0.1:8470").open("acme/bug-17") as ws:
        print(ws.run("ls").stdout)
    """
    return Client(url, token)


class Client:
    """A server, as `Home` is a folder. Get it from `workstead.connect`. Any number of threads may use it at once."""

    def __init__(self, url: str, token: str | None = None) -> None:
        from workstead._remote.connection import Connection
        from workstead._remote.link import Link

        connection = Connection(url, token)
        self.url = connection.url
        self._link = Link(connection, f"The client of {self.url}")
        self.tokens = Tokens(self._link)

    def open(
        self,
        /,
        name: str,
        *,
        create: bool = True,
        template: str | None = None,
        backends: Sequence[Backend] | None = None,
        actor: str | None = None,
        ttl: float | None = None,
        **only_local: Any,
    ) -> Workspace:
        """As `workstead.open`. `backends`, `actor` and `ttl` take an admin's token."""
        from workstead._remote.backends import as_sent
        from workstead._remote.forwarding import plain
        from workstead._remote.workspace import RemoteWorkspace

        for option, value in only_local.items():
            if option not in _ONLY_LOCAL:
                raise TypeError(f"Client.open() got an unexpected keyword argument {option!r}")
            if value not in (None, (), []):
                raise InvalidArgumentError(f"{option} {_ONLY_LOCAL[option]}.")
        parsed, options = Name.parse(name), Options.checked(backends, None, actor, ttl, None, ())
        body = {"create": bool(create), "template": plain("template", template)}
        if options.backends is not None:
            body["backends"] = as_sent(options.backends)
        if ttl is not None:
            body["ttl"] = None if ttl == math.inf else ttl
        link = self._link.to_workspace(parsed, actor)
        return RemoteWorkspace(link, actor, link.ask("PUT", "", body, query={"tools": True}, repeatable=True))

    def list(self, project: str | None = None) -> builtins.list[str]:
        """The names of the workspaces that the token reaches, as `project/name`, sorted."""
        if not _can_be_a_project(project):
            return []
        return [each["name"] for each in self._link.paged("/workspaces", project=project)]

    def delete(self, name: str, *, force: bool = False) -> None:
        """As `Home.delete`. Background processes end. One with a run in progress is refused, unless `force`."""
        self._at(name).ask("DELETE", "", query={"force": bool(force)})

    def audit(self, name: str) -> "Audit":
        """As `Home.audit`."""
        from workstead._remote.audit import RemoteAudit

        audit = RemoteAudit(self._at(name))
        audit.records(limit=0)  # so that a name which was never used is an error now
        return audit

    def usage(self, name: str) -> "Usage":
        """As `Workspace.usage`."""
        return _as(workstead.Usage, self._at(name).ask("GET", "/usage"))

    def health(self, name: str) -> "Health":
        """As `Workspace.health`."""
        return _as(workstead.Health, self._at(name).ask("GET", "/health"))

    def templates(self, project: str | None = None) -> builtins.list[str]:
        """As `Home.templates`."""
        return self._names("/templates", project)

    def delete_template(self, name: str) -> None:
        """As `Home.delete_template`."""
        self._link.ask("DELETE", f"/templates/{Name.parse(name)}")

    def images(self) -> "builtins.list[ImageInfo]":
        """As `Home.images`."""
        return [_as(workstead.ImageInfo, each) for each in self._link.ask("GET", "/images")]

    def artifacts(self, project: str | None = None, *, deleted: bool = False) -> builtins.list[str]:
        """As `Home.artifacts`."""
        return self._names("/artifacts", project, deleted=bool(deleted))

    def delete_artifact(self, name: str, *, for_good: bool = False) -> None:
        """As `Home.delete_artifact`."""
        self._link.ask("DELETE", f"/artifacts/{Name.parse(name)}", query={"for_good": bool(for_good)})

    def archive(
        self, name: str, destination: str | os.PathLike[str], *, options: Mapping[str, Any] | None = None
    ) -> None:
        """As `Home.archive`. It is this process that writes to `destination`."""
        from workstead._remote import transfer

        transfer.archive(self._at(name), os.fspath(destination), options or {})

    def fsck(self, name: str) -> builtins.list[str]:
        """As `Home.fsck`."""
        return [*self._at(name).ask("POST", "/fsck", repeatable=True)]

    def gc(
        self,
        *,
        keep_steps: int = KEEP_STEPS,
        keep_seconds: float = KEEP_SECONDS,
        directory_bytes: int = DIRECTORY_BYTES,
    ) -> "GcReport":
        """As `Home.gc`."""
        from workstead._remote.forwarding import check_as_locally

        body = {"keep_steps": keep_steps, "keep_seconds": keep_seconds, "directory_bytes": directory_bytes}
        check_as_locally(Home, "gc", **body)
        finite = {name: min(value, 1 << 62) for name, value in body.items()}
        return _as(workstead.GcReport, self._link.ask("POST", "/gc", finite))

    def close(self) -> None:
        """Disconnect, with every workspace that it opened. Their runs go on."""
        self._link.close()
        self._link.connection.close()

    def _at(self, name: str) -> "Link":
        return self._link.to_workspace(Name.parse(name))

    def _names(self, path: str, project: str | None, **query: Any) -> builtins.list[str]:
        return self._link.ask("GET", path, query=query | {"project": project}) if _can_be_a_project(project) else []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client {self.url}>"


class Tokens:
    """A server's tokens. Only an admin token that has no scope may use this."""

    def __init__(self, link: "Link") -> None:
        self._link = link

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
        """Make a token: an agent's, unless `admin`. `workspace` is `project/name`. Its `secret` is shown only once."""
        from workstead._remote.forwarding import plain

        scope = {"project": project, "workspace": workspace, "backends": backends, "read_only": read_only}
        body = {key: plain(key, value) for key, value in (scope | {"name": name, "admin": admin, "ttl": ttl}).items()}
        return _as(Token, self._link.ask("POST", "/tokens", body))

    def list(self) -> builtins.list[Token]:
        """Those in force, by name, without their secrets."""
        return [_as(Token, each) for each in self._link.ask("GET", "/tokens")]

    def revoke(self, id: str) -> None:
        """It stops working at once."""
        from workstead._remote.link import segment

        if not (isinstance(id, str) and id.isalnum()):  # not quoted, or sent in a URL: it may be the secret
            raise NotFoundError("No token has that id. tokens.list() shows those there are.")
        self._link.ask("DELETE", f"/tokens/{segment(id)}")


def _as(kind: type[_T], data: Any) -> _T:
    value: _T = decode(kind, data)
    return value


def _can_be_a_project(project: str | None) -> bool:
    """An empty one would be taken for all."""
    return project is None or (isinstance(project, str) and is_valid_part(project))
