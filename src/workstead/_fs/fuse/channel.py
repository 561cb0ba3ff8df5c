"""What the mirror uses in place of its directory when the container's files come through FUSE."""

import os
import stat
import subprocess
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import RLock

from workstead._fs.authority import Warden
from workstead._fs.fuse.live_step import LiveStep
from workstead._fs.fuse.operations import Operations
from workstead._fs.fuse.server import Server
from workstead._fs.ledger import Ledger
from workstead._fs.paths import DURABLE_TREES
from workstead._fs.policed import PolicedView
from workstead._fs.volume import Spot
from workstead._policy.refusals import RefusedError, gate_absent
from workstead._store import Delta, StepRecord, paths_of

_FLUSHED_AT_ONCE = 200


class _RunView(PolicedView):
    """Leaves suffixes to the commit, since programs such as `sed -i` write under a temporary name."""

    def _before_writing(self, spot: Spot, mode: int = stat.S_IFREG) -> None:
        if not stat.S_ISREG(mode):
            super()._before_writing(spot, mode)


class FuseChannel:
    """Good for one `open` and `close`. `warden` gives the one that answers for the processes' calls just now.

    Its mount point is a temporary folder, so nothing that walks or deletes the home ever meets a mount, live or dead.
    """

    def __init__(self, ledger: Ledger, walking: RLock, warden: Callable[[], Warden]) -> None:
        self.doubtful = False
        self.walking = walking
        self.root = Path()
        self._ledger = ledger
        self._server = Server()
        self._step = LiveStep(ledger, warden, _RunView)
        self._operations = Operations(self._step, self._server, b"")
        self._operations.handles.needs_gate = True
        self._scratch: os.stat_result | None = None

    @property
    def over_quota(self) -> RefusedError | None:
        """Set once a write has been refused, after which the step cannot be saved."""
        return self._step.over_quota

    def open(self) -> None:
        self._ledger.scratch.prepare()
        scratch = self._ledger.scratch.directory.stat()
        self.root = Path(tempfile.mkdtemp(prefix="workstead-fuse-")).resolve()
        self._server.start(self.root, self._operations.table(), is_temporary=True)
        self._scratch = scratch

    def close(self) -> None:
        if self._scratch is not None:
            self._scratch = None
            self._server.stop()
            self._step.close()

    def intact(self) -> bool:
        with suppress(FileNotFoundError):
            if self._server.is_mounted and self._scratch is not None:
                return os.path.samestat(self._scratch, self._ledger.scratch.directory.stat())
        return False

    def catch_up(self, *, live: bool) -> None:
        with self._ledger.store.exclusive(durable=False):  # waits for a commit that began before the tenancy was busy
            self._ledger.authority.refresh()
        with self._step.lock:
            self._step.catch_up()
        self._flush_outdated()

    def discard_differences(self) -> None:
        with self._step.lock:
            self._step.discard()
        self.doubtful = False

    def collect(
        self, step: StepRecord, warden: Warden, mapped: set[int], *, even_if_empty: bool, held: Collection[int] = ()
    ) -> tuple[list[Delta], list[str]]:
        """Commit what has changed, and return that with any notices. `mapped` inodes may have unwritten pages."""
        self.doubtful = True
        self._flush(mapped)
        self._unlock_scratch()
        with self._step.lock:
            if self._step.stage.changed and self._ledger.authority.lacks_gate:
                raise warden.deny("write", gate_absent(DURABLE_TREES[0]))
            saved = self._step.save(step, warden, even_if_empty=even_if_empty)
        self.doubtful = False
        self._flush_outdated()  # the commit has caught up too
        return saved

    def read_only_tops(self) -> Iterator[bytes]:
        """None: each call is refused by itself."""
        return iter(())

    def _flush_outdated(self) -> None:
        with self._step.lock:
            outdated, self._step.outdated = self._step.outdated, set()
        self._flush(file.ino for file in outdated)

    def _flush(self, inodes: Iterable[int]) -> None:
        """Have the kernel write out, and then forget, what it holds of these open files. Opening one does both.

        Another process does it. A thread of ours that was waiting on the mount when we were killed would keep the
        device open, and so wait for ever.
        """
        step, top = self._step, os.fsencode(self.root)
        with step.lock:
            paths = [top + path for ino in inodes if ino in step.files for path in paths_of(step.stage, ino)]
        for start in range(0, len(paths), _FLUSHED_AT_ONCE):
            with subprocess.Popen(
                ["/bin/sh", "-c", 'read -r _; exec sync -- "$@"', "sh", *paths[start : start + _FLUSHED_AT_ONCE]],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": os.defpath},
            ) as flusher:
                self._operations.flusher = flusher.pid  # it starts when its input is closed, on leaving the block
            self._operations.flusher = None

    def _unlock_scratch(self) -> None:
        scratch = self._ledger.scratch.directory
        with self.walking, suppress(FileNotFoundError):
            if (mode := scratch.stat().st_mode) & 0o700 != 0o700:
                scratch.chmod(mode | 0o700)
