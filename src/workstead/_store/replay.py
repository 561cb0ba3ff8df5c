"""Apply changes, by path, to a tree other than the one they were made on."""

import stat
from collections import Counter
from collections.abc import Sequence

from workstead._store.diff import Delta
from workstead._store.node import Node, alike
from workstead._store.stage import Stage


def replay(stage: Stage, deltas: Sequence[Delta]) -> list[bytes]:
    """Make each path what its delta says, whatever is there now. `deltas` has parents before their children.

    Returns the conflicts: paths where that overrode something which the deltas did not expect. A directory
    that holds names the deltas do not know is kept rather than removed, and those names count as conflicts.
    """
    return _Replay(stage).run(deltas) if deltas else []


class _Replay:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._conflicts: set[bytes] = set()
        self._directories: dict[bytes, Node | None] = {b"": stage.root}
        self._inodes: dict[int, int] = {}  # the deltas' inode numbers, to the stage's
        self._rewritten: set[int] = set()

    def run(self, deltas: Sequence[Delta]) -> list[bytes]:
        new_files, deltas = self._set_new_files_aside(deltas)
        wanted = [merged for delta in deltas if (merged := self._merge(delta))]
        self._rewritten = {after.ino for _, before, after in wanted if before and after and before.ino == after.ino}
        # A directory with no delta of its own kept its time, as one does under `tar` or `cp -a`.
        unmoved = {delta.path.rpartition(b"/")[0] for delta in wanted}.union(new_files)
        unmoved -= {delta.path for delta in deltas}
        times = [(path, self._directory(path)) for path in unmoved] + [(delta.path, delta.after) for delta in deltas]
        kept: set[bytes] = set()
        # Removals go first, so that a file which was renamed is free to keep its inode.
        for delta in reversed(wanted):
            self._clear(delta, kept)
        for path, _, after in wanted:
            if after is not None:
                self._place(path, after)
        for folder, files in new_files.items():
            self._stage.add_new(self._made(folder), files)
        # Last, since changing a directory's names moves its time.
        for path, dated in times:
            if dated and dated.is_dir and (directory := self._directory(path)):
                self._stage.set_time(directory, dated.mtime_ns)
        return sorted(self._conflicts)

    def _set_new_files_aside(self, deltas: Sequence[Delta]) -> tuple[dict[bytes, dict[bytes, Node]], list[Delta]]:
        """Most of an install is new inodes under free names, which meet nothing. Those by folder, and the rest."""
        stage, rest = self._stage, []
        new_files: dict[bytes, dict[bytes, Node]] = {}
        uses = Counter(after.ino for _, _, after in deltas if after)
        for delta in deltas:
            path, before, after = delta
            if not before and after and after.links == 1 and after.ino in stage.created and not after.is_dir:
                folder, _, name = path.rpartition(b"/")
                parent = self._directory(folder)
                if (
                    uses[after.ino] == 1
                    and after.ino not in stage.nodes
                    and not (parent and stage.lookup(parent, name))
                ):
                    new_files.setdefault(folder, {})[name] = after
                    continue
            rest.append(delta)
        return new_files, rest

    def _merge(self, delta: Delta) -> Delta | None:
        """What is left to apply of a delta, if anything. Notes a conflict if there is one."""
        path, before, after = delta
        current = self._find(path)
        if alike(before, after) and (not alike(current, before) or (after and after.is_dir)):
            return None  # only a time or a link count moved, which is no reason to override anyone
        if alike(current, before) or alike(current, after):
            return delta
        if before and after and current and before.is_file and after.is_file and current.is_file:
            # One side changed only the mode, and the other only the content.
            if before.content == after.content and before.mode == current.mode:
                return Delta(path, current, current._replace(mode=after.mode))
            if before.mode == after.mode and before.content == current.content:
                return Delta(path, before, after._replace(mode=current.mode))
        self._conflicts.add(path)
        return delta

    def _clear(self, delta: Delta, kept: set[bytes]) -> None:
        path, before, after = delta
        current = self._find(path)
        if current is None or (after is not None and _updates_in_place(current, before, after)):
            return
        if current.is_dir and (strangers := self._stage.children(current)):
            self._conflicts.update({path + b"/" + name for name in strangers} - kept)
            if after is None:
                kept.add(path)
                return
        folder, _, name = path.rpartition(b"/")
        self._stage.unlink(self._made(folder), name, current)
        if current.is_dir:
            self._directories[path] = None
            if strangers:
                self._directories = {b"": self._stage.root}

    def _place(self, path: bytes, after: Node) -> None:
        stage = self._stage
        folder, _, name = path.rpartition(b"/")
        parent = self._made(folder)
        current = stage.lookup(parent, name)
        if current is None:
            ino = self._inodes.get(after.ino, after.ino)
            living = stage.node(ino)
            if living and (after.links == 1 or not (alike(living, after) or after.ino in self._rewritten)):
                ino = stage.new_ino()  # it lives on under another name, which is not this delta's to change
            stage.link(parent, name, after._replace(ino=ino))
            current = stage.lookup(parent, name)
            assert current is not None
        self._inodes[after.ino] = current.ino
        stage.put(after._replace(ino=current.ino, links=current.links))
        if after.is_dir:
            self._directories[path] = current

    def _find(self, path: bytes) -> Node | None:
        folder, _, name = path.rpartition(b"/")
        parent = self._directory(folder)
        return parent and self._stage.lookup(parent, name)

    def _directory(self, path: bytes) -> Node | None:
        unknown = []
        while path not in self._directories:
            unknown.append(path)
            path = path.rpartition(b"/")[0]
        node = self._directories[path]
        for path in reversed(unknown):
            node = node and self._stage.lookup(node, path.rpartition(b"/")[2])
            node = self._directories[path] = node if node and node.is_dir else None
        return node

    def _made(self, path: bytes) -> Node:
        """The directory at `path`, made again if another step has removed or replaced it."""
        missing = []
        while (directory := self._directory(path)) is None:
            missing.append(path)
            path = path.rpartition(b"/")[0]
        for path in reversed(missing):
            name = path.rpartition(b"/")[2]
            self._conflicts.add(path)
            if obstacle := self._stage.lookup(directory, name):
                self._stage.unlink(directory, name, obstacle)
            directory = self._directories[path] = self._stage.create(directory, name, stat.S_IFDIR | 0o755)
        return directory


def _updates_in_place(current: Node, before: Node | None, after: Node) -> bool:
    if stat.S_IFMT(current.mode) != stat.S_IFMT(after.mode):
        return False
    if current.is_dir or current.ino == after.ino:
        return True
    # The delta wrote through this name, and another step has since put a different file there.
    return before is not None and before.ino == after.ino and current.links == after.links == 1
