"""Names for revisions."""

from typing import NamedTuple

from workstead._store.database import Database


class SnapshotRecord(NamedTuple):
    id: str
    label: str | None
    revision: int
    at: float


class Snapshots:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, snapshot: SnapshotRecord) -> None:
        self._database.query("INSERT INTO snapshots VALUES (?, ?, ?, ?)", snapshot)

    def find(self, id_or_label: str) -> SnapshotRecord | None:
        rows = self._database.query("SELECT * FROM snapshots WHERE id = ? OR label = ?", (id_or_label, id_or_label))
        return SnapshotRecord(*rows[0]) if rows else None

    def all(self) -> list[SnapshotRecord]:
        return [SnapshotRecord(*row) for row in self._database.query("SELECT * FROM snapshots ORDER BY revision, at")]

    def between(self, first: int, last: int) -> list[SnapshotRecord]:
        sql = "SELECT * FROM snapshots WHERE revision BETWEEN ? AND ? ORDER BY revision, at"
        return [SnapshotRecord(*row) for row in self._database.query(sql, (first, last))]

    def mark(self) -> str:
        """Text that changes whenever one is added or removed."""
        [(count, newest)] = self._database.query("SELECT count(*), coalesce(max(at), 0) FROM snapshots")
        return f"{count}-{newest}"

    def remove(self, id: str) -> None:
        self._database.query("DELETE FROM snapshots WHERE id = ?", (id,))
