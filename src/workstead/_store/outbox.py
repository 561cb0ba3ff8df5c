"""Audit records on their way to the home's log, and the counters that meter a workspace."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from workstead._errors import FormatError
from workstead._store.database import Database

_PAGE_ROWS = 20_000
_PAGE_BYTES = 8 << 20
_PAGE_END = f"""
SELECT max(id) FROM (
    SELECT id, sum(length(body)) OVER (ORDER BY id) - length(body) AS earlier
    FROM outbox WHERE id > ? AND id <= ? LIMIT {_PAGE_ROWS}
) WHERE earlier < {_PAGE_BYTES}
"""


class Outbox:
    """Call what writes inside a transaction. Ids are used again, so only one caller at a time may `settle`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, batch: str, body: str) -> None:
        self._database.query("INSERT INTO outbox (batch, body) VALUES (?, ?)", (batch, body))

    def last(self) -> int:
        """The newest row's id, or 0."""
        found: int = self._database.query("SELECT coalesce(max(id), 0) FROM outbox")[0][0]
        return found

    def pages(self, last: int) -> Iterator[list[tuple[str, str]]]:
        """The batch and body of each row up to `last`, a few megabytes at a time."""
        after, [(size,)] = 0, self._database.query("SELECT total(length(body)) FROM outbox")
        while after < last:
            end = last if size < _PAGE_BYTES else self._database.query(_PAGE_END, (after, last))[0][0] or last
            yield self._database.query("SELECT batch, body FROM outbox WHERE id > ? AND id <= ?", (after, end))
            after = end

    def state(self) -> dict[str, Any]:
        """What the last `settle` left."""
        found = self._database.query("SELECT value FROM meta WHERE key = 'audit'")
        try:
            return dict(json.loads(found[0][0])) if found else {}
        except (ValueError, TypeError):
            raise FormatError(f"The database of {self._database.name} is damaged. Restore a backup.") from None

    def settle(self, last: int, state: Mapping[str, Any]) -> None:
        """Forget the rows up to `last`."""
        self._database.query("DELETE FROM outbox WHERE id <= ?", (last,))
        self._database.query("INSERT OR REPLACE INTO meta VALUES ('audit', ?)", (json.dumps(state),))


class Counters:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, amounts: Mapping[str, float]) -> None:
        sql = "INSERT INTO counters VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = value + excluded.value"
        self._database.execute_many(sql, amounts.items())

    def keep_least(self, key: str, value: float) -> None:
        sql = "INSERT INTO counters VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = min(value, excluded.value)"
        self._database.query(sql, (key, value))

    def all(self) -> dict[str, float]:
        return dict(self._database.query("SELECT key, value FROM counters"))


def forget_audit(database: Database) -> None:
    """For a copy, which will have a log and meters of its own."""
    database.query("DELETE FROM outbox")
    database.query("DELETE FROM counters")
    database.query("DELETE FROM meta WHERE key = 'audit'")
