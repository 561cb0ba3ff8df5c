"""How to take back a run's changes to `/tmp`, which land at once and are not staged."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress

from workstead._fs.scratch import Scratch
from workstead._fs.volume import Spot

_PIECE = 1 << 20


class ScratchJournal:
    """Old content waits in a nameless file outside the workspace, where the run cannot reach it."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._reversals: list[Callable[[], object]] = []
        self._saved = tempfile.SpooledTemporaryFile(_PIECE)  # noqa: SIM115
        self._covered: set[bytes] = set()  # files whose content a reversal already puts back or removes
        self._grown: set[bytes] = set()

    def created(self, spot: Spot) -> None:
        if spot.volume is self._scratch:
            self._covered.add(spot.path)
            self._reversals.append(lambda: self._scratch.unlink(spot.parent, spot.name, spot.node))

    def before_writing(self, spot: Spot, *, append: bool) -> None:
        if spot.volume is not self._scratch or spot.path in self._covered or (append and spot.path in self._grown):
            return
        old = None if append else self._save(spot)
        (self._grown if append else self._covered).add(spot.path)

        def put_back() -> None:
            if old is None:
                with self._scratch.open(spot.node, os.O_RDWR) as file:
                    file.truncate(spot.node.size)
            else:
                self._scratch.write(spot.node, old)
            self._scratch.set_time(spot.node, spot.node.mtime_ns)

        self._reversals.append(put_back)

    def before_removing(self, spot: Spot) -> None:
        """Of a file, a link or an empty directory. If it then stays, the reversal fails and changes nothing."""
        if spot.volume is self._scratch and (node := spot.found) is not None:
            old = [self._scratch.readlink(node)] if node.is_link else self._save(spot) if node.is_file else ()
            self._reversals.append(lambda: self._scratch.create(spot.parent, spot.name, node.mode, old, node.mtime_ns))

    def moved(self, source: Spot, target: Spot) -> None:
        """`target` is where it lies now."""
        if source.volume is self._scratch:
            self._covered.clear()
            self._grown.clear()
            self._reversals.append(
                lambda: self._scratch.move(target.parent, target.name, target.node, source.parent, source.name)
            )

    def reverse(self) -> None:
        while self._reversals:
            with suppress(OSError):  # such as where another run has changed the same name since
                self._reversals.pop()()

    def close(self) -> None:
        self._saved.close()

    def _save(self, spot: Spot) -> Iterator[bytes]:
        start = self._saved.seek(0, os.SEEK_END)
        for piece in self._scratch.read(spot.node):
            self._saved.write(piece)
        return self._saved_between(start, self._saved.tell())

    def _saved_between(self, start: int, end: int) -> Iterator[bytes]:
        for position in range(self._saved.seek(start), end, _PIECE):
            yield self._saved.read(min(_PIECE, end - position))
