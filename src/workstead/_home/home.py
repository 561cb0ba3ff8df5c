"""`workstead.Home`."""

import builtins
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workstead._fs.paths import DURABLE_TREES
from workstead._home.layout import Layout
from workstead._home.names import Name
from workstead._store.retention import KEEP_SECONDS, KEEP_STEPS

if TYPE_CHECKING:
    from workstead._audit.api import Audit
    from workstead._audit.metering import Health, Usage
    from workstead._home.gc import GcReport
    from workstead._home.images import ImageInfo
    from workstead._home.templates import Templates

DIRECTORY_BYTES = 5 << 30


class Home:
    """The folder where workspaces live: `path`, else `$WORKSTEAD_HOME`, else the platform's data folder.

    for name in workstead.Home().list():
        print(name)  # acme/bug-17
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._layout = Layout(path)

    @property
    def path(self) -> Path:
        return self._layout.path

    def list(self, project: str | None = None) -> builtins.list[str]:
        """The names of the workspaces, as `project/name`, sorted."""
        return [str(name) for name in self._layout.names() if project in (None, name.project)]

    def delete(self, name: str) -> None:
        """Delete a workspace for good. Its audit log, forks and templates are unharmed. One that is open is refused."""
        from workstead._egress.grants import forget_values

        parsed = Name.parse(name)
        with self._layout.hold(parsed, alone=True):
            self._layout.delete(parsed)
            forget_values(self._layout.folder(parsed))

    def audit(self, name: str) -> "Audit":
        """The audit log of a workspace, even a deleted one. Like `usage` and `health`, it does not count as a use."""
        from workstead._home.inspection import audit

        return audit(self._layout, Name.parse(name))

    def usage(self, name: str) -> "Usage":
        """As `Workspace.usage`."""
        from workstead._home.inspection import usage

        return usage(self._layout, Name.parse(name))

    def health(self, name: str) -> "Health":
        """As `Workspace.health`."""
        from workstead._home.inspection import health

        return health(self._layout, Name.parse(name))

    def templates(self, project: str | None = None) -> builtins.list[str]:
        """The names of the templates, as `project/name`, sorted."""
        return [str(name) for name in self._templates().names(project)]

    def delete_template(self, name: str) -> None:
        """Delete the template `project/name`. Workspaces that started from it are unharmed."""
        self._templates().delete(Name.parse(name))

    def images(self) -> "builtins.list[ImageInfo]":
        """The images that containers can run on, sorted by name."""
        from workstead._home import images

        return images.listing(self._layout)

    def pull_image(self, source: str | os.PathLike[str], *, name: str | None = None, plain_http: bool = False) -> str:
        """Get an image from a registry, a Docker or OCI archive, or an OCI layout folder. Returns its digest.

        `name` is by default the reference as written, or the file's name without its suffixes. `plain_http` allows
        a registry that has no TLS, or a certificate that cannot be verified.
        """
        from workstead._home import images

        return images.pull(self._layout, source, name, plain_http)

    def build_image(
        self,
        name: str,
        context: str | os.PathLike[str],
        *,
        dockerfile: str | os.PathLike[str] | None = None,
        args: Mapping[str, str] | None = None,
    ) -> str:
        """Build the Dockerfile in the folder `context`, with the build arguments `args`. Returns the image's digest.

        A build is a trusted act of the host: its commands run as you, with your network, and outside any sandbox.
        Never build what an agent wrote.
        """
        from workstead._home import images

        return images.build(self._layout, name, context, dockerfile, args or {})

    def delete_image(self, name_or_digest: str) -> None:
        """Delete an image, or only the name if it has others. One that a workspace or template uses is refused."""
        from workstead._home import images

        images.delete(self._layout, name_or_digest)

    def artifacts(self, project: str | None = None, *, deleted: bool = False) -> builtins.list[str]:
        """The names of the artifacts, as `project/name`, sorted. With `deleted`, of those that can be restored."""
        from workstead._git.artifacts.project import Project, projects

        chosen = (name for name in projects(self.path) if project in (None, name))
        return [f"{each}/{name}" for each in chosen for name in Project(self.path, each).names(deleted=deleted)]

    def delete_artifact(self, name: str, *, for_good: bool = False) -> None:
        """Delete the artifact `project/name`. A workspace can restore it until `gc` takes it, unless it is `for_good`.

        That also removes the deleted ones of the same name.
        """
        from workstead._git.artifacts.project import Project

        parsed = Name.parse(name)
        project = Project(self.path, parsed.project)
        if not (for_good and parsed.name in project.names(deleted=True)):
            project.require_present(parsed.name)
        with project.locked():
            (project.purge if for_good else project.delete)(parsed.name)

    def archive(
        self, name: str, destination: str | os.PathLike[str], *, options: Mapping[str, Any] | None = None
    ) -> None:
        """Write a workspace, with its history and settings, as one compressed file: to a path, or an fsspec URL."""
        from workstead._home.archives import archive

        archive(self._layout, Name.parse(name), os.fspath(destination), options or {})

    def unarchive(self, name: str, source: str | os.PathLike[str], *, options: Mapping[str, Any] | None = None) -> None:
        """Make a new workspace from an archive, once that has passed `fsck`."""
        from workstead._home.archives import unarchive

        unarchive(self._layout, Name.parse(name), os.fspath(source), options or {})

    def fsck(self, name: str) -> builtins.list[str]:
        """Check each rule of the format and every chunk's hash. Returns what is wrong, and changes nothing."""
        from workstead._home.bucket.returning import borrowed
        from workstead._store.fsck import problems

        with borrowed(self._layout, Name.parse(name)) as store:
            return [*dict.fromkeys(problems(store, DURABLE_TREES))]

    def gc(
        self,
        *,
        keep_steps: int = KEEP_STEPS,
        keep_seconds: float = KEEP_SECONDS,
        directory_bytes: int = DIRECTORY_BYTES,
    ) -> "GcReport":
        """Give space back. A step is kept if it is among the last `keep_steps`, or newer than `keep_seconds`.

        It also deletes workspaces whose `ttl` has passed, and the least recently used idle container directories
        past `directory_bytes` in all. A workspace that is open keeps at least the default history. Deleted artifacts,
        and what forced pushes replaced, go once they are older than `keep_seconds`. So do images with no name
        and no user, at any age.
        """
        from workstead._home.gc import Collector

        return Collector(self._layout, keep_steps, keep_seconds, directory_bytes).run()

    def _templates(self) -> "Templates":
        from workstead._home.templates import Templates

        return Templates(self._layout)
