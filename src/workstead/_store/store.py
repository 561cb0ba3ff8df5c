"""One workspace's database: its trees, its settings, and the one way a step is committed."""

import json
import stat
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

from workstead._errors import ConflictError
from workstead._host.directory import sync
from workstead._host.locks import FileLock
from workstead._store import rows, schema
from workstead._store.chunks import Chunks, pin
from workstead._store.database import Database, Follower
from workstead._store.diff import Delta, combined, diff
from workstead._store.familiar import Familiar
from workstead._store.layers import open_layers
from workstead._store.node import Node
from workstead._store.replay import replay
from workstead._store.running import Running
from workstead._store.snapshots import Snapshots
from workstead._store.stage import Stage
from workstead._store.states import States
from workstead._store.steps import Head, StepRecord, Steps
from workstead._store.touched import touched_between
from workstead._store.tree import ROOT, Tree

# Workspaces that are made alike start as copies of one file. Their first folders' times may be this much too early.
_ALIKE_SECONDS = 60
_last_made: tuple[object, float, bytes] = (None, 0.0, b"")


class StaleError(Exception):
    """Another step has changed something that a stage read."""


class Store:
    def __init__(self, path: Path, name: str, layer_folder: Path, follower: Follower | None = None) -> None:
        self.database = Database(path, name, follower=follower)
        self.layers = [self.database]
        self.steps = Steps(self.database)
        self.running = Running(self.database)
        self.snapshots = Snapshots(self.database)
        self.states = States(self.database)
        self._familiar = Familiar.nothing(Head(0))
        self.on_close: list[Callable[[], None]] = []  # to let go of caches of what it holds
        try:
            schema.check(self.database)
            self.layers += open_layers(layer_folder, self.layer_digests, name)
        except BaseException:
            self.close()
            raise

    @staticmethod
    def create(path: Path, name: str, directories: Sequence[bytes], settings: Mapping[str, Any]) -> None:
        """Write a new database at a path that nobody else knows yet.

        Its revision 0 is the layers that `settings` name or, if they name none, `directories`.
        """
        global _last_made
        texts = [(key, json.dumps(value)) for key, value in settings.items()]
        made_from, made_at, content = _last_made
        if made_from == (directories, texts) and 0 <= time.time() - made_at < _ALIKE_SECONDS:
            schema.write_new(path, content)
            sync(path)
            return
        with schema.drafted(path, name) as database:
            with database.transaction():
                if not settings.get("layers"):
                    rows.write(_first_tree(database, directories), 0)
                database.execute_many("INSERT INTO meta VALUES (?, ?)", texts)
            database.query("PRAGMA journal_mode = WAL")
        schema.finish(path, name)
        _last_made = (directories, texts), time.time(), path.read_bytes()

    @property
    def layer_digests(self) -> list[str]:
        return self.setting("layers") or []

    @property
    def horizon(self) -> int:
        """The oldest revision that is whole. Of those before it, only snapshots are."""
        return self.setting("horizon") or 0

    def pin(self) -> FileLock:
        """Keep pruning away, for work on a revision or a chunk that might otherwise go."""
        return pin(self.database)

    def tree(self, revision: int | None = None) -> Tree:
        if revision is not None:
            return Tree(self.layers, revision)
        familiar = self._familiar_now()
        return Tree(self.layers, familiar.head.revision, familiar)

    def _familiar_now(self) -> Familiar:
        with self.database.lock:
            if (head := self.steps.newest()) != self._familiar.head:
                self._familiar = Familiar.nothing(head)
            return self._familiar

    def stage(self, chunks: Chunks | None = None) -> Stage:
        return Stage(self.tree(), chunks)

    def chunks(self) -> Chunks:
        return Chunks(self.layers)

    def deltas(self, old: int, new: int) -> list[Delta]:
        """What turns the tree at revision `old` into the one at `new`, which may be the earlier."""
        if old == new:
            return []
        return diff(self.tree(old), self.tree(new), touched_between(self.database, min(old, new), max(old, new)))

    def deltas_of(self, records: Iterable[StepRecord]) -> list[Delta]:
        """The net changes of one step's records."""
        return combined(self.deltas(record.revision - 1, record.revision) for record in records if record.changed)

    def exclusive(self, *, durable: bool = True) -> AbstractContextManager[None]:
        """Keep other writers out, so that a stage begun inside cannot go stale. It all commits at the end."""
        return self.database.transaction(durable=durable)

    def commit(
        self,
        stage: Stage,
        describe: Callable[[list[bytes]], StepRecord],
        *,
        strict: bool = False,
        admit: Callable[[Stage], None] = lambda stage: None,
    ) -> int:
        """Make `stage` the next revision, and return its number.

        If other steps came first, the stage is replayed over them and wins; `describe` is told at which paths
        it overrode them. With `strict`, `StaleError` is raised instead if they changed anything that it read.
        `admit` sees the changes as they will be written, and may raise.
        """
        with self.database.transaction(durable=stage.changed):
            familiar, conflicts = self._familiar_now(), []
            head = familiar.head.revision
            if head != stage.base.revision and stage.base.revision < self.horizon:
                raise ConflictError("gc dropped the history that this step began on, so it was not saved. Try again.")
            if stage.changed and head != stage.base.revision:
                touched = touched_between(self.database, stage.base.revision, head)
                if strict and stage.base.has_read(touched, self.tree(head)):
                    raise StaleError
                if touched.entries or touched.inodes:
                    deltas, stage = stage.deltas(), Stage(self.tree(head), stage.chunks)
                    conflicts = replay(stage, deltas)
            if stage.changed:
                admit(stage)
                rows.write(stage, head + 1)
            step = describe(conflicts)
            added = self.steps.add(step, head + 1, changed=stage.changed, growth=stage.growth)
            self._familiar = familiar.after(added, stage.nodes, stage.entries)
            if step.op == "run" and not step.is_checkpoint:
                self.running.remove(step.id)
        stage.chunks.settle()
        return head + 1

    def setting(self, key: str) -> Any:
        found = self.database.query("SELECT value FROM meta WHERE key = ?", (key,))
        return json.loads(found[0][0]) if found else None

    def settings_text(self, keys: tuple[str, ...]) -> tuple[str | None, ...]:
        """Several settings in one query, still as JSON, for a caller that only wants to know if they have changed."""
        each = ["(SELECT value FROM meta WHERE key = ?)"] * len(keys)  # `IN` would build a table of them
        found: tuple[str | None, ...] = self.database.query(f"SELECT {', '.join(each)}", keys)[0]
        return found

    def set_setting(self, key: str, value: Any) -> None:
        with self.database.transaction():
            self.database.query("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, json.dumps(value)))

    def copy_to(self, path: Path) -> None:
        """Write the database as it is at one moment, while others go on writing. Its layers are not in it."""
        self.database.query("VACUUM INTO ?", (str(path),))
        path.chmod(0o600)
        with closing(Database(path, self.database.name)) as copy:
            copy.script("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL")

    def close(self) -> None:
        while self.on_close:
            self.on_close.pop()()
        self.running.close()
        for layer in self.layers:
            layer.close()


def _first_tree(database: Database, directories: Iterable[bytes]) -> Stage:
    stage = Stage(Tree([database], 0))
    stage.created.add(ROOT)
    stage.put(Node(ROOT, stat.S_IFDIR | 0o755, 0, time.time_ns(), 1, b""))
    for directory in directories:
        parent = stage.root
        for part in directory.strip(b"/").split(b"/"):
            parent = stage.lookup(parent, part) or stage.create(parent, part, stat.S_IFDIR | 0o755)
    return stage
