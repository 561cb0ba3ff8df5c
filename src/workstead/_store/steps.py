"""The record of steps: one row for each revision."""

import json
import os
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from workstead._store.database import Database
from workstead._store.schema import LIVE

_BYTES_AT = (
    "coalesce((SELECT bytes FROM steps WHERE revision = ?), "
    "(SELECT CAST(value AS INTEGER) FROM meta WHERE key = 'bytes'), 0)"
)


class StepRecord(NamedTuple):
    id: str  # a run that was checkpointed has several records with one id
    op: str
    target: bytes  # a path, or the start of a run's source
    actor: str | None = None
    detail: Mapping[str, Any] = {}
    stdout: bytes = b""
    stderr: bytes = b""
    # The store fills these in.
    revision: int = 0
    at: float = 0.0
    changed: bool = False

    @property
    def is_checkpoint(self) -> bool:
        return self.detail.get("status") == "running"

    def noting(self, notices: list[str], **detail: Any) -> "StepRecord":
        """The same record, with more notices and whichever of `detail` is not empty."""
        if not notices and not detail:
            return self
        detail["notices"] = [*self.detail.get("notices", ()), *notices]
        return self._replace(detail={**self.detail, **{key: value for key, value in detail.items() if value}})

    @staticmethod
    def new_id() -> str:
        """Ids sort by time, so each new one lands on the last page of their index."""
        return f"{time.time_ns() // 1_000_000:011x}{os.urandom(4).hex()}"


class Head(NamedTuple):
    """The newest record. Its number alone does not tell it, since a transaction that is rolled back frees that."""

    revision: int
    id: str = ""
    at: float = 0.0


class Steps:
    def __init__(self, database: Database) -> None:
        self._database = database

    def head(self) -> int:
        return self.newest().revision

    def newest(self) -> Head:
        rows = self._database.query("SELECT revision, id, at FROM steps ORDER BY revision DESC LIMIT 1")
        return Head(*rows[0]) if rows else Head(0)

    def bytes_at(self, revision: int) -> int:
        """The sizes of the tree's files, added up. Revision 0 has no row, so a setting holds its figure."""
        found: int = self._database.query(f"SELECT {_BYTES_AT}", (revision,))[0][0]
        return found

    def add(self, step: StepRecord, revision: int, *, changed: bool, growth: int = 0) -> Head:
        head = Head(revision, step.id, time.time())
        described = (step.actor, step.op, step.target, changed, json.dumps(step.detail), step.stdout, step.stderr)
        self._database.query(
            f"INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {_BYTES_AT} + ?)",
            (*head, *described, revision - 1, growth),
        )
        return head

    def before(self, revision: int | None, count: int, *, changed_only: bool = False) -> list[StepRecord]:
        """Up to `count` records, newest first, without their output."""
        clause = "WHERE revision < ? AND changed >= ? ORDER BY revision DESC LIMIT ?"
        return self._select(clause, LIVE if revision is None else revision, changed_only, count, output="x'', x''")

    def between(self, after: int, before: int, count: int) -> list[StepRecord]:
        """As `before`, but only those past the revision `after`, and no checkpoints."""
        found, clause = list[StepRecord](), "WHERE revision > ? AND revision < ? ORDER BY revision DESC LIMIT ?"
        while len(found) < count and (page := self._select(clause, after, before, count, output="x'', x''")):
            found += (record for record in page if not record.is_checkpoint)
            before = page[-1].revision
        return found[:count]

    def has_changed(self, id: str) -> bool:
        """In any of the step's records."""
        return bool(self._database.query("SELECT 1 FROM steps WHERE id = ? AND changed LIMIT 1", (id,)))

    def with_id(self, id: str) -> list[StepRecord]:
        """The records of one step, oldest first."""
        return self._select("WHERE id = ? ORDER BY revision", id)

    def id_at(self, revision: int) -> str | None:
        rows = self._database.query("SELECT id FROM steps WHERE revision = ?", (revision,))
        return rows[0][0] if rows else None

    def _select(self, clause: str, *parameters: object, output: str = "stdout, stderr") -> list[StepRecord]:
        return [
            StepRecord(id, op, target, actor, json.loads(detail), stdout, stderr, revision, at, bool(changed))
            for id, op, target, actor, detail, stdout, stderr, revision, at, changed in self._database.query(
                f"SELECT id, op, target, actor, detail, {output}, revision, at, changed FROM steps {clause}", parameters
            )
        ]
