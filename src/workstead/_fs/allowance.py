"""Stop a write as it passes a quota, before its content has taken the room."""

from collections.abc import Iterable, Iterator

from workstead._fs.authority import Warden
from workstead._fs.scratch import Scratch
from workstead._fs.volume import Spot
from workstead._policy.refusals import RefusedError, file_too_large, run_too_large, workspace_full
from workstead._store import Stage


class Allowance:
    def __init__(self, warden: Warden, stage: Stage, scratch: Scratch) -> None:
        self._warden = warden
        self._stage = stage
        self._scratch = scratch
        self._stored: int | None = None
        self.is_provisional = False  # what is being written may yet replace what is there

    def metered(self, spot: Spot, data: Iterable[bytes], start: int) -> Iterable[bytes]:
        """`data`, which will follow `start` bytes of the file at `spot`."""
        if isinstance(data, list | tuple):  # refused before the file is touched
            self.require(spot, start + sum(map(len, data)), start)
            return data
        return self._counting(spot, data, start)

    def require(self, spot: Spot, size: int, before: int) -> None:
        """Raises unless the file at `spot` may grow from `before` to `size` bytes."""
        if size > before and (refusal := self._refusal(spot, size, before)):
            self._warden.over_quota = refusal
            raise self._warden.deny("write", refusal)

    def _counting(self, spot: Spot, data: Iterable[bytes], size: int) -> Iterator[bytes]:
        for piece in data:
            self.require(spot, size + len(piece), size)
            size += len(piece)
            yield piece

    def _refusal(self, spot: Spot, size: int, before: int) -> RefusedError | None:
        warden, rules = self._warden, self._warden.authority.rules
        if size > rules.max_file:
            return file_too_large(spot.path, rules.max_file)
        was = spot.found.size if spot.found else 0
        if spot.volume is self._scratch:
            growth = max(0, size - max(was, before))
            if growth and self._scratch.size_after(growth) > rules.max_scratch:
                return workspace_full(rules.max_scratch, b"/tmp")
            warden.added += growth
            self._scratch.written += growth
            growth = max(0, self._stage.growth)
        elif (growth := self._stage.growth + size - was) > 0:
            if self._stored is None:
                self._stored = warden.authority.store.steps.bytes_at(self._stage.base.revision)
            if growth + (0 if self.is_provisional else self._stored) > rules.max_total:
                return workspace_full(rules.max_total)
        return run_too_large(rules.max_run) if warden.run and warden.added + growth > rules.max_run else None
