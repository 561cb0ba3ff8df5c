"""Show `/workspace` in a folder of the host, to a person: each change is a step of its own."""

import errno
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from workstead._errors import Error, InvalidArgumentError
from workstead._fs.authority import Warden
from workstead._fs.fuse.live_step import LiveStep
from workstead._fs.fuse.operations import Operations
from workstead._fs.fuse.server import Server
from workstead._fs.guard import HomeGuard
from workstead._fs.ledger import Ledger
from workstead._fs.paths import WORKSPACE, to_text

_ACCESS_SECONDS = 0.05  # between asking the container for what its background processes have written


@contextmanager
def mounted(
    ledger: Ledger, folder: str, *, read_only: bool, tell: Callable[[str], None], on_unmount: Callable[[], None]
) -> Iterator[None]:
    """`tell` is given the reasons that programs get only as numbers. `on_unmount` is called if someone else does."""
    server = Server(on_unmount)
    point = _mount_point(ledger, folder)
    saver = _Saver(ledger, tell)
    operations = Operations(saver.step, server, WORKSPACE)
    operations.before_call, operations.at_save_point = saver.catch_up, saver.save
    operations.on_refusal = saver.renew_warden
    server.start(point, operations.table(), read_only=read_only)
    try:
        yield
    finally:
        server.stop()
        try:
            saver.save()
        finally:
            saver.step.close()


class _Saver:
    def __init__(self, ledger: Ledger, tell: Callable[[str], None]) -> None:
        self.step = LiveStep(ledger, lambda: self._warden)
        self._ledger = ledger
        self._tell = tell
        self._warden = Warden(ledger.authority)
        self._accessed_at = 0.0

    def catch_up(self) -> None:
        if time.monotonic() - self._accessed_at > _ACCESS_SECONDS:
            self.renew_warden()
            self._ledger.before_access()
            self._accessed_at = time.monotonic()
        self.step.catch_up()

    def save(self) -> None:
        step = self.step
        step.over_quota = None  # the write has failed, and what came before it stays, as on a full disk
        try:
            deltas, notices = step.save(self._ledger.new_step("mount", WORKSPACE), self._warden, even_if_empty=False)
            self._warden.notices += notices
        except (OSError, Error):
            step.discard()
            raise
        finally:
            self.renew_warden()
        if deltas:
            self._ledger.after_change()

    def renew_warden(self) -> None:
        """A warden records each read and denial once, so none lasts long."""
        for notice in self._warden.notices:
            self._tell(notice)
        self._warden = Warden(self._ledger.authority)


def _mount_point(ledger: Ledger, folder: str) -> Path:
    point, guard = Path(os.path.realpath(folder)), HomeGuard(ledger.folder)
    guard.require_outside(folder)
    try:
        names = os.listdir(point)
    except OSError as error:
        if error.errno == errno.ENOTCONN:
            raise InvalidArgumentError(f"{folder} is a dead mount. Run `fusermount3 -u {folder}` first.") from None
        raise InvalidArgumentError(f"{folder}: {error.strerror}. Name an empty folder to mount at.") from None
    if names or os.path.ismount(point):
        raise InvalidArgumentError(f"{folder} is in use. Name an empty folder to mount {to_text(WORKSPACE)} at.")
    return point
