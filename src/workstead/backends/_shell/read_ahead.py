"""Hand a worker files that it will probably want, and audit only those that it turns out to use."""

from contextlib import suppress

from workstead._fs.policed import PolicedView
from workstead.backends._shell.file_calls import LARGEST_FILE


class ReadAhead:
    def __init__(self, view: PolicedView) -> None:
        self._view = view
        self._handed: dict[bytes, bytes] = {}  # from a path as the worker knows it, to the real one

    def read(self, folder: bytes, names: list[bytes]) -> list[bytes | None]:
        """None for each file that must be asked for by itself."""
        view, directory = self._view, self._view.locate(folder)
        contents: list[bytes | None] = [None] * len(names)
        # A mount fetches, and a gate is asked about, only what is really read.
        if directory.volume is view.stage and not view.warden.authority.gate.present:
            for index, name in enumerate(names):
                with suppress(OSError):  # the error is for the script to meet, if it does read this one
                    if (spot := view.child(directory, name)).node.size <= LARGEST_FILE:
                        contents[index] = b"".join(view.read_ahead(spot))
                        self._handed[folder + b"/" + name] = spot.path
        return contents

    def settle(self, used: list[bytes] | None) -> None:
        """A worker that ended without saying what it used may have used it all."""
        for path in self._handed.keys() if used is None else self._handed.keys() & used:
            self._view.warden.note("read", self._handed[path])
        self._handed.clear()
