"""Reads after many steps, against the same files in a fresh workspace."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare

STEPS = 10_000
NOTES = "A line of a small file.\n" * 40
NAMES = sorted(f"file{number}" for number in range(50))


def _rewrite(ws: workstead.Workspace, step: int) -> None:
    ws.fs.write_text("d/file0", f"{step}\n{NOTES}")


def _churn(ws: workstead.Workspace, step: int) -> None:
    if step % 2:
        ws.fs.remove(f"d/passing{step - 1}")
    else:
        ws.fs.write_text(f"d/passing{step}", str(step))


def _cat(ws: workstead.Workspace) -> None:
    result = ws.run("cat d/file0")
    check((result.backend, result.stdout), ("shell", NOTES))


READS: dict[str, Callable[[workstead.Workspace], None]] = {
    "`read_text`": lambda ws: check(ws.fs.read_text("d/file0"), NOTES),
    "`listdir`": lambda ws: check(ws.fs.listdir("d"), NAMES),
    "`stat`": lambda ws: check(ws.fs.stat("d/file0").size, len(NOTES)),
    "`cat`": _cat,
}


def rows(scratch: Path) -> Iterator[Row]:
    for wear, take_step in {"rewrites": _rewrite, "churn": _churn}.items():
        with workstead.open(wear, home=scratch) as worn, workstead.open(f"no-{wear}", home=scratch) as fresh:
            for name in NAMES:
                worn.fs.write_text(f"d/{name}", NOTES)
                fresh.fs.write_text(f"d/{name}", NOTES)
            for step in range(STEPS):
                take_step(worn, step)
            worn.fs.write_text("d/file0", NOTES)
            for name, read in READS.items():
                ours, baseline = partial(read, worn), partial(read, fresh)
                yield compare(f"{name} after {wear}", ours, "Fresh", baseline, at_most=1.5, rounds=300)
