"""A longer past: steps in the history, and their records in the audit."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.topics.growth.pair import FLAT, LINEAR, Subject, always, pair, size

STEPS, FILES = 500, 50


def rows(scratch: Path) -> Iterator[Row]:
    def take_steps(s: Subject) -> None:
        for number in range(s.size):
            s.ws.fs.write_text(f"f{number % FILES}", f"{s.fresh()}\n")

    def change(s: Subject) -> int:
        return len(s.run(f"echo {s.fresh()} > f0").changes)

    def reopened(s: Subject) -> int:
        s.reopen()
        return len(s.ws.fs.listdir())

    def close_after_steps(s: Subject) -> None:
        s.reopen()
        s.home.gc(keep_steps=0, keep_seconds=0)
        take_steps(s)
        s.ws.close()

    def collected(s: Subject) -> bool:
        return s.home.gc(keep_steps=1, keep_seconds=0).steps_forgotten >= s.size - 1

    with pair(scratch, STEPS, "steps") as both:
        both.each(lambda s: s.ws.history.snapshot("start"))
        both.each(take_steps)
        yield both.row("`history.steps()`", LINEAR, lambda s: len(s.ws.history.steps()), size)
        yield both.row("`history.steps(10)`", FLAT, lambda s: len(s.ws.history.steps(10)), always(10))
        yield both.row("Diff of them all", LINEAR, lambda s: s.ws.history.diff("start").count("\n+new"), always(FILES))
        yield both.row("`audit.records()`", LINEAR, lambda s: len(s.ws.audit.records(op="write")), size)
        yield both.row("`audit.verify()`", LINEAR, lambda s: bool(s.ws.audit.verify()), always(True))
        yield both.row("`usage()`", FLAT, lambda s: s.ws.usage().stored_bytes > 0, always(True))
        yield both.row("`fsck`", LINEAR, lambda s: s.home.fsck("subject"), always([]))
        yield both.row("Close and open", FLAT, reopened, always(FILES))
        yield both.row("One more step", FLAT, change, always(1))
        yield both.row("Undo it", FLAT, lambda s: len(s.ws.history.undo().changes), always(1), change)
        yield both.row("`gc`", LINEAR, collected, always(True), close_after_steps)
