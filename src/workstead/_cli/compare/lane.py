"""One way of running commands, in a throwaway fork."""

from workstead._cli.compare import entries
from workstead._fs.mirror.tenancy import Tenancy
from workstead._fs.paths import SCRATCH
from workstead._fs.view import View
from workstead._store import Node
from workstead._workspace.workspace import Workspace


class Lane:
    def __init__(self, ws: Workspace, backend: str) -> None:
        self.ws = ws
        self.backend = backend
        self._revision = ws._ledger.store.steps.head()
        self._scratch: dict[bytes, Node] = {}

    @property
    def has_processes(self) -> bool:
        return Tenancy(self.ws._ledger.folder).busy

    def view(self) -> View:
        return self.ws._ledger.reading()

    def take_changes(self) -> set[bytes]:
        """Since the last call. A result lists neither those in /tmp nor those of background processes."""
        view, store = self.view(), self.ws._ledger.store
        scratch, revision = {spot.path: spot.node for spot in entries.beneath(view, SCRATCH)}, store.steps.head()
        changed = {path for path, _ in scratch.items() ^ self._scratch.items()}
        changed.update(delta.path for delta in store.deltas(self._revision, revision))
        self._scratch, self._revision = scratch, revision
        return changed

    def differences(self, leader: "Lane", paths: set[bytes]) -> list[bytes]:
        own, expected = entries.entries(self.view(), paths), entries.entries(leader.view(), paths)
        return sorted(path for path in paths if own.get(path) != expected.get(path))

    def follow(self, leader: "Lane", paths: set[bytes]) -> None:
        """Make these paths what they are for `leader`, in one step, so that one difference does not cause the next."""
        with self.ws._ledger.writing_at_length("compare", ".") as view:
            entries.copy(leader.view(), view, paths)
