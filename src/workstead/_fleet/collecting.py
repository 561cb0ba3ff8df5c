"""gc in a fleet. Each node collects what it holds, and one looks after what nobody does."""

import time
from collections.abc import Collection

from workstead._errors import Error, NotFoundError
from workstead._fleet import heads
from workstead._fleet.cache import Cache
from workstead._home.gc import Collector, GcReport
from workstead._home.names import Name


class NodeCollector(Collector):
    _layout: Cache

    def run_unowned(self, overdue: Collection[Name]) -> GcReport:
        """Fetch those whose `ttl` has passed, to delete them, and the `overdue`. The others keep their history."""
        cache = self._layout
        for name, seen in heads.read_all(cache.bucket, heads.names(cache.bucket, deleted_too=True)):
            try:
                if isinstance(seen, Error):
                    raise seen
                is_due = name in overdue or _may_have_expired(seen.head) or seen.head.summary.get("unswept")
                if is_due and not cache.holdings.get(name) and (holding := cache.attach(name, seen)):
                    self._workspace(name) if seen.head.exists else cache.holdings.touch(holding)
            except NotFoundError:  # it has been deleted meanwhile
                continue
            except (OSError, Error) as error:
                self._report.skipped[str(name)] = str(error)
        super()._artifacts()
        return self._report

    def _workspace(self, name: Name) -> None:
        """Whoever keeps less than the usual history may want something gone, so that does not wait for compaction."""
        before = self._report.steps_forgotten
        super()._workspace(name)
        has_forgotten = self._report.steps_forgotten > before
        if self._keeps_less_than_usual and has_forgotten and (holding := self._layout.holdings.get(name)):
            holding.replica.compactor.purge()

    def _artifacts(self) -> None:
        """They are the whole fleet's, so once is enough."""

    def _images(self) -> None:
        """No node knows which of its images the others' workspaces will need here."""


def _may_have_expired(head: heads.Head) -> bool:
    return (ttl := head.summary.get("ttl")) is not None and head.summary.get("used", 0) + ttl < time.time()
