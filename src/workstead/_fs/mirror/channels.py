"""The two ways in which tenants reach the files, of which a workspace uses one at a time."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from workstead._errors import BusyError
from workstead._fs.authority import Warden
from workstead._fs.ledger import Ledger
from workstead._fs.mirror.directory import Directory
from workstead._fs.mirror.tenancy import Tenancy

if TYPE_CHECKING:
    from workstead._fs.fuse.channel import FuseChannel

Channel: TypeAlias = "Directory | FuseChannel"


class Channels:
    def __init__(self, ledger: Ledger, tenancy: Tenancy, closing: Callable[[], bool]) -> None:
        self.plain = Directory(ledger)
        self._ledger = ledger
        self._tenancy = tenancy
        self._closing = closing
        self.background = Warden(ledger.authority, give_up=closing)  # answers for processes that outlived their runs

    def named(self, name: str) -> Channel:
        """For a new owner to open."""
        if name != "fuse":
            self._tenancy.supply_directory()
            return self.plain
        from workstead._fs.fuse.channel import FuseChannel

        return FuseChannel(self._ledger, self.plain.walking, self._warden)

    def end_background(self) -> Warden:
        """The warden of the background step that is ending."""
        ended, self.background = self.background, Warden(self._ledger.authority, give_up=self._closing)
        return ended

    def require_idle(self, present: str, wanted: str) -> None:
        if self._tenancy.busy:
            raise BusyError(
                f"A container with channel={present!r} has processes, so one with channel={wanted!r} cannot start. "
                "End them or wait for them, or give both backends the same channel."
            )

    def _warden(self) -> Warden:
        """Calls are put down to the newest run."""
        visits = list(self._tenancy.visits.values())
        return visits[-1].warden if visits else self.background
