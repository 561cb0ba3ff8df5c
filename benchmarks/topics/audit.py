"""A small command with its audit, against the same code with a recorder that does nothing."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare
from benchmarks.topics.isolate import COMMANDS, NOTES

# The drain comes later, so a median of single commands would miss it. This many take less than its usual interval.
BATCH = 500
ROUNDS = 31


def rows(scratch: Path) -> Iterator[Row]:
    def batch(ws: workstead.Workspace, command: str) -> None:
        for _ in range(BATCH):
            result = ws.run(command)
            check((result.backend, result.stdout), ("shell", COMMANDS[command]))
        ws._ledger.recorder.drain()

    home = scratch / "home"
    with workstead.open("audited", home=home) as audited, workstead.open("silent", home=home) as silent:
        for method in ("note", "record", "enclose", "count", "time", "drain"):
            setattr(silent._ledger.recorder, method, lambda *arguments, **options: None)
        for ws in (audited, silent):
            ws.fs.write_text("notes.txt", NOTES)
        for command in COMMANDS:
            ours, baseline = partial(batch, audited, command), partial(batch, silent, command)
            row = compare(f"`{command}`, audited", ours, "Not audited", baseline, at_most=1.15, rounds=ROUNDS)
            yield row._replace(measured=row.measured / BATCH, baseline=row.baseline / BATCH)
        commands = BATCH * (ROUNDS + 1)
        check([len(audited.audit.records(op=op)) for op in ("run", "read")], [2 * commands, commands])
        check((bool(audited.audit.verify()), silent.audit.records()), (True, []))
