"""Take a template's spare directory when the container first needs one, and write the next."""

import threading
from collections.abc import Iterable
from contextlib import suppress

from workstead._errors import Error
from workstead._fs.ledger import Ledger
from workstead._fs.mirror.directory import DIRECTORY
from workstead._home.layout import Layout
from workstead._host.timers import Timer
from workstead._runtime.backend import Backend
from workstead.backends import Container, Kernel

RESTOCK_AFTER_SECONDS = 1.0  # so that a quick first command has the processor to itself


class WarmStart:
    """The workspace that needed a directory pays for the next one, so nothing writes to the home once it is closed."""

    def __init__(self, layout: Layout, project: str, ledger: Ledger) -> None:
        self._layout = layout
        self._project = project
        self._ledger = ledger
        self._owed_for: list[str] = []  # its layers
        self._timer: Timer | None = None
        self._restocking = threading.Lock()

    def supply_directory(self) -> None:
        """Call it while owning the directory. Without a spare, the files are written as for any workspace."""
        ledger = self._ledger
        if (ledger.folder / DIRECTORY).exists() or not (layers := ledger.store.layer_digests):
            return
        from workstead._home.spares import Spares

        with suppress(OSError):
            Spares(self._layout, self._project).give(ledger.store, ledger.folder)
        self._owed_for = layers
        self._timer = self._timer or Timer(RESTOCK_AFTER_SECONDS, self.restock)

    def restock(self) -> None:
        """Returns once nothing is owed."""
        with self._restocking:
            timer, self._timer = self._timer, None
            if timer is None:
                return
            timer.cancel()
            from workstead._home.templates import Templates

            with suppress(OSError, Error):
                Templates(self._layout).stock_spare(self._project, self._owed_for, self._ledger.authority.rules)


def uses_a_directory(backends: Iterable[Backend]) -> bool:
    return any(isinstance(backend, Container | Kernel) and backend.channel == "directory" for backend in backends)
