"""The workspace that `Client.open` returns."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from workstead._audit.metering import Health, Usage
from workstead._fs.paths import AnyPath, to_bytes, to_text
from workstead._home.names import Name
from workstead._home.templates import template_in
from workstead._remote import backends, parts
from workstead._remote.audit import RemoteAudit
from workstead._remote.files import RemoteFiles
from workstead._remote.forwarding import plain
from workstead._remote.link import Link
from workstead._remote.runtime import RemoteRuntime
from workstead._remote.tools import RemoteTools
from workstead._wire.values import decode
from workstead._workspace.workspace import Workspace

if TYPE_CHECKING:
    from workstead._git.api import Git
    from workstead._git.artifacts.api import Artifacts


class RemoteWorkspace(Workspace):
    def __init__(self, link: Link, actor: str | None, described: Mapping[str, Any]) -> None:
        self.name = described["name"]
        self._name = Name.parse(self.name)
        self._link = link
        self._actor = actor
        link.max_upload = described.get("max_upload")
        self.fs = RemoteFiles(link)
        self.runtime = RemoteRuntime(link, backends.as_objects(described["backends"]))
        self.tools = RemoteTools(link, self.runtime, described)
        self.history = parts.RemoteHistory(link)
        self.policy = parts.RemotePolicy(link)
        self.egress = parts.RemoteEgress(link)
        self.secrets = parts.RemoteSecrets(link)
        self.audit = RemoteAudit(link)

    @cached_property
    def git(self) -> "Git":
        from workstead._remote.git import RemoteGit

        return RemoteGit(self._link)

    @cached_property
    def artifacts(self) -> "Artifacts":
        from workstead._remote.git import RemoteArtifacts

        return RemoteArtifacts(self._link)

    def publish(self, path: AnyPath, expires: float = 3600) -> str:
        body = {"path": to_text(to_bytes(path)), "expires": plain("expires", expires)}
        return cast(str, self._link.ask("POST", "/publish", body, repeatable=True))

    def expose(self, port: int) -> str:
        return cast(str, self._link.ask("POST", "/expose", {"port": plain("port", port)}, repeatable=True))

    def unexpose(self, port: int) -> None:
        self._link.ask("POST", "/unexpose", {"port": plain("port", port)})

    def fork(self, name: str, *, at: str | None = None) -> Workspace:
        self._link.ask("POST", "/fork", {"name": str(parsed := Name.parse(name)), "at": at})
        link = self._link.to_workspace(parsed, self._actor)
        return RemoteWorkspace(link, self._actor, link.ask("GET", "", query={"tools": True}))

    def save_template(self, name: str) -> None:
        template_in(self._name.project, name)  # for its checks
        self._link.ask("POST", "/template", {"name": name})

    def usage(self) -> Usage:
        return cast(Usage, decode(Usage, self._link.ask("GET", "/usage")))

    def health(self) -> Health:
        return cast(Health, decode(Health, self._link.ask("GET", "/health")))

    def close(self) -> None:
        """Only disconnects. Its runs and processes go on."""
        self._link.close()

    def __repr__(self) -> str:
        return f"<Workspace {self.name} at {self._link.connection.url}>"
