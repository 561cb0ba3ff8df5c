"""What a backend carries from one run to the next. Only the newest is kept, so it is no part of history."""

from workstead._store.database import Database


class States:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, backend: str) -> tuple[str | None, bytes | None]:
        """The step that stored a backend's state, and the state."""
        rows = self._database.query("SELECT step, CAST(data AS BLOB) FROM states WHERE backend = ?", (backend,))
        return rows[0] if rows else (None, None)

    def replace(self, backend: str, expected: str | None, step: str, data: bytes) -> bool:
        """Store it, unless a step other than `expected` has stored one. Call this in the transaction of `step`."""
        rows = self._database.query("SELECT step FROM states WHERE backend = ?", (backend,))
        if (rows[0][0] if rows else None) != expected:
            return False
        self._database.query("INSERT OR REPLACE INTO states VALUES (?, ?, ?)", (backend, step, data))
        return True
