"""The part of the door that applies policy and keeps the audit, call by call.

The commit holds the changes to the same rules again. Refusing here too lets a script see the error where it arises.
"""

import io
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from workstead._fs.allowance import Allowance
from workstead._fs.authority import Warden
from workstead._fs.mounts import Mounts
from workstead._fs.paths import USER_HOME, is_within
from workstead._fs.scratch import Scratch
from workstead._fs.secret_files import SECRETS, SecretFiles
from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._policy.refusals import forbidden
from workstead._store import Node, Stage


class PolicedView(View):
    """What is hidden looks absent. Path rules do not reach `/tmp` or `/secrets`."""

    def __init__(
        self,
        stage: Stage,
        scratch: Scratch,
        mounts: Mounts | None,
        warden: Warden,
        *,
        as_agent: bool = False,
        read_only: bool = False,
        secret_files: SecretFiles | None = None,
    ) -> None:
        super().__init__(stage, scratch, mounts, as_agent=as_agent, read_only=read_only)
        self.warden = warden
        self.allowance = Allowance(warden, stage, scratch)
        self._authority = warden.authority
        self._secret_files = secret_files
        self._holding: bytes | None = None

    @contextmanager
    def provisionally(self, holding: bytes) -> Iterator[None]:
        """Leave what is put in a new directory of our own to be judged at the commit, under the names it ends with."""
        self._holding, self.allowance.is_provisional = holding, True
        try:
            yield
        finally:
            self._holding, self.allowance.is_provisional = None, False

    def child(self, directory: Spot, name: bytes) -> Spot:
        return self._concealed(super().child(directory, name))

    def children(self, directory: Spot) -> list[Spot]:
        spots = super().children(directory)
        return [spot for spot in spots if not self._is_hidden(spot)] if self._authority.rules.hidden else spots

    def listings(self, directories: list[Spot]) -> list[dict[bytes, Node]]:
        listings = super().listings(directories)
        if not self._authority.rules.hidden:
            return listings
        return [
            {name: node for name, node in listing.items() if not self._is_hidden(directory.below(name, node))}
            for directory, listing in zip(directories, listings, strict=True)
        ]

    def read(self, spot: Spot) -> Iterator[bytes]:
        self._before_reading(spot)
        return super().read(spot)

    def open(self, spot: Spot) -> io.RawIOBase:
        self._before_reading(spot)
        return super().open(spot)

    def read_ahead(self, spot: Spot) -> Iterator[bytes]:
        """A read that may never be used. The caller notes it with the warden if it is, and skips this under a gate."""
        self._authority.refresh_if_old()
        return super().read(self._concealed(spot))

    def create(self, spot: Spot, mode: int, data: Iterable[bytes] = (), mtime_ns: int | None = None) -> Spot:
        self._require_free(spot)
        self._before_writing(spot, mode)
        return super().create(spot, mode, self.allowance.metered(spot, data, 0), mtime_ns)

    def write(self, spot: Spot, data: Iterable[bytes], *, append: bool = False) -> None:
        if spot.found is not None:
            node = self.require_writable_file(spot)
            data = self.allowance.metered(spot, data, node.size if append else 0)
        super().write(spot, data, append=append)

    def set_content(self, spot: Spot, size: int, content: bytes) -> None:
        self.allowance.require(spot, size, 0)
        super().set_content(spot, size, content)

    def require_writable_file(self, spot: Spot) -> Node:
        node = super().require_writable_file(spot)
        self._before_writing(spot)
        return node

    def link(self, existing: Spot, spot: Spot) -> None:
        self._require_free(spot)
        self._require_unprotected(existing, "write")
        self._before_writing(spot)
        self._before_renaming(existing)
        super().link(existing, spot)

    def unlink(self, spot: Spot) -> None:
        self._require_removable_tree(spot)
        if spot.volume is self.scratch:
            paths = [spot.path, *(inner.path for inner in (self.descendants(spot) if spot.node.is_dir else ()))]
            for path in paths:
                self.warden.ask("delete", path, 0)
            for path in paths:
                self.warden.note("delete", path)
        super().unlink(spot)

    def move(self, source: Spot, target: Spot) -> None:
        self._require_removable_tree(source)
        self._require_free(target)
        self._before_writing(target, source.node.mode)
        self._before_renaming(source)
        super().move(source, target)
        if source.volume is self.scratch:
            self.warden.note("delete", source.path)

    def require_removable(self, spot: Spot) -> None:
        if spot.found is not None:
            self._require_unprotected(spot, "delete")
        super().require_removable(spot)

    def _step(self, here: Spot, name: bytes) -> Spot:
        if self._secret_files is not None and here.path + b"/" + name == SECRETS:
            return Spot(SECRETS, here.given, self._secret_files, here.node, name, self._secret_files.root)
        if here.path + b"/" + name == USER_HOME and self._authority.has_user_home:
            here, name = here._replace(path=b"", found=self.stage.root), b"workspace"
        return self._concealed(super()._step(here, name))

    def _require_changeable(self, spot: Spot, *, in_parent: bool = False) -> None:
        if spot.volume is not self.scratch and (self._read_only or spot.volume is not self.stage):
            self.warden.record_denial("write", spot.path, "The backend or the mount is read-only.")
        super()._require_changeable(spot, in_parent=in_parent)
        self._require_unprotected(spot, "write")

    def _concealed(self, spot: Spot) -> Spot:
        if self._authority.rules.hidden and spot.found is not None and self._is_hidden(spot):
            self.warden.record_denial("read", spot.path, "It is hidden by policy.")
            return spot._replace(found=None)
        return spot

    def _is_hidden(self, spot: Spot) -> bool:
        tree = self.stage if spot.volume is self.stage else None
        return self._authority.rules.hides(spot.path, spot.found, tree) and not self._is_provisional(spot)

    def _is_provisional(self, spot: Spot) -> bool:
        return self._holding is not None and is_within(spot.path, self._holding)

    def _before_reading(self, spot: Spot) -> None:
        self._authority.refresh_if_old()
        node = self._require_file(self._concealed(spot), 0o400)
        self.warden.ask("read", spot.path, node.size)
        self.warden.note("read", spot.path)

    def _before_writing(self, spot: Spot, mode: int = stat.S_IFREG) -> None:
        if spot.volume is self.scratch:  # it is not staged, so no commit will ask or record
            self.warden.ask("write", spot.path, 0)
            self.warden.note("write", spot.path)
        elif not stat.S_ISDIR(mode) and not self._is_provisional(spot):
            rules = self._authority.rules
            if why := rules.refuses_suffix(spot.path) or (stat.S_ISLNK(mode) and rules.refuses_link(spot.path)):
                raise self.warden.deny("write", forbidden(spot.path, why))

    def _before_renaming(self, spot: Spot) -> None:
        """Under a new name, a file could be read before the gate has been asked about the change."""
        if self._authority.gate.present:
            for inner in self.descendants(spot) if spot.node.is_dir else [spot]:
                if inner.node.is_file:
                    self.warden.ask("read", inner.path, inner.node.size)

    def _require_unprotected(self, spot: Spot, op: str) -> None:
        rules = self._authority.rules
        if rules.has_paths and spot.volume is self.stage and not self._is_provisional(spot):
            node = spot.found or self.stage.lookup(spot.parent, spot.name)  # it may only look free
            if why := rules.protects(spot.path, node, self.stage):
                raise self.warden.deny(op, forbidden(spot.path, why))

    def _require_removable_tree(self, spot: Spot) -> None:
        self.require_removable(spot)
        rules = self._authority.rules
        if rules.has_paths and spot.node.is_dir and spot.volume is self.stage and not self._is_provisional(spot):
            for path, node in self.stage.descendants(spot.path, spot.node):
                if rules.hides(path, node, self.stage):
                    raise self.warden.deny("delete", forbidden(spot.path, "holds a hidden path"))
                if why := rules.protects(path, node, self.stage):
                    raise self.warden.deny("delete", forbidden(path, why))
