"""What a manifest may ask for, and which host paths a stored one may name."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

from agents.sandbox.entries import LocalDir, LocalFile, Mount
from agents.sandbox.manifest import Manifest
from agents.sandbox.session import SandboxSessionState
from agents.sandbox.snapshot import LocalSnapshot, SnapshotBase
from agents.sandbox.snapshot_defaults import default_local_snapshot_base_dir

from workstead import InvalidArgumentError

_ONE_USER = "Workstead runs everything as one user. Remove {}, and protect files with ws.policy."
_USE_MOUNTS = "Workstead does not support {}. Give the client mounts={{path: folder or URL}} instead."


def require_supported(manifest: Manifest) -> None:
    if not f"{posixpath.normpath(manifest.root)}/".startswith(("/workspace/", "/home/agent/")):
        raise InvalidArgumentError(
            f"The manifest's root, {manifest.root!r:.200}, is not in the workspace. Use /workspace or a folder in it."
        )
    if manifest.users or manifest.groups:
        raise InvalidArgumentError(_ONE_USER.format("the manifest's users and groups and the agent's run_as"))
    for grant in manifest.extra_path_grants:
        if grant.host_path is not None:
            raise InvalidArgumentError(_USE_MOUNTS.format(f"the host_path of the grant {grant.path!r}"))
    for path, entry in manifest.iter_entries():
        if isinstance(entry, Mount):
            raise InvalidArgumentError(_USE_MOUNTS.format(f"the {entry.type} at {str(path)!r}"))
        if entry.group is not None:
            raise InvalidArgumentError(_ONE_USER.format(f"the group of {str(path)!r}"))


def require_no_user(user: object) -> None:
    if user is not None:
        raise InvalidArgumentError(_ONE_USER.format("user= or the agent's run_as"))


class HostPaths:
    """The host paths that the application has named. Whoever can edit a stored state must not reach any other."""

    def __init__(self, given: Iterable[str | os.PathLike[str]]) -> None:
        if isinstance(given, str | os.PathLike):
            raise InvalidArgumentError(f"host_paths is a list. Write host_paths=[{os.fspath(given)!r}].")
        self._trusted = {_real(path) for path in given}
        self._snapshot_folders = {_real(default_local_snapshot_base_dir())}

    def trust(self, created: SandboxSessionState) -> None:
        self._trusted.update(map(_real, _sources(created.manifest, only_ephemeral=False)))
        if isinstance(created.snapshot, LocalSnapshot):
            self._snapshot_folders.add(_real(created.snapshot.base_path))

    def check_snapshot(self, snapshot: SnapshotBase) -> None:
        if isinstance(snapshot, LocalSnapshot) and _real(snapshot.base_path) not in self._snapshot_folders:
            self._check(snapshot.base_path, "keeps its snapshot in")

    def check_sources(self, manifest: Manifest, *, only_ephemeral: bool) -> None:
        for source in _sources(manifest, only_ephemeral=only_ephemeral):
            self._check(source, "copies files from")

    def _check(self, path: Path, use: str) -> None:
        real = _real(path)
        if self._trusted.isdisjoint((real, *real.parents)):
            raise InvalidArgumentError(
                f"The resumed state {use} {str(path)!r:.300} on the host, which this client was not given. "
                "If it is yours, add it to the client's host_paths."
            )


def _sources(manifest: Manifest, *, only_ephemeral: bool) -> Iterator[Path]:
    entries = list(manifest.iter_entries())
    ephemeral = {path for path, entry in entries if entry.ephemeral}
    for path, entry in entries:
        is_copied = not only_ephemeral or not ephemeral.isdisjoint((path, *path.parents))
        if is_copied and isinstance(entry, LocalFile | LocalDir) and entry.src is not None:
            yield entry.src


def _real(path: str | os.PathLike[str]) -> Path:
    # The SDK removes `..` before it follows links.
    return Path(os.path.abspath(path)).resolve()
