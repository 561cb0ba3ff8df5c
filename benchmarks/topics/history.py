"""Snapshot, fork and undo in a large workspace, against the same in a small one."""

import io
import itertools
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import workstead
from benchmarks.harness import Action, Row, check, compare

SMALL, LARGE = 1_000, 100_000
LATER_STEPS = 2_000
ROUNDS = 50


class Subject:
    """A workspace whose files are spread evenly over some directories, and a template of it."""

    def __init__(self, home: Path, files: int, directories: int) -> None:
        self.home = home
        self.ws = workstead.open("origin", home=home)
        self._numbers = itertools.count()
        self._to_undo: list[str] = []
        with tarfile.open(home / "files.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
            for number in range(files):
                entry = tarfile.TarInfo(f"d{number % directories}/f{number}")
                entry.size = len(content := b"File %d\n" % number)
                tar.addfile(entry, io.BytesIO(content))
        self.ws.fs.import_from(home / "files.tar")
        self.ws.save_template("base")

    def fork(self) -> None:
        with workstead.open(f"fork-{next(self._numbers)}", home=self.home, template="base") as fork:
            check(fork.fs.read_text("d0/f0"), "File 0\n")

    def take_steps(self, later: int) -> None:
        """One for each round to undo, and then `later` more."""
        for number in range(ROUNDS + 1):
            self.ws.fs.write_text(f"d0/new{number}", "To be undone.\n")
            self._to_undo.append(self.ws.history.steps(1)[0].id)
        for number in range(later):
            self.ws.fs.write_text("d0/f0", f"Version {number}\n")

    def undo(self) -> None:
        check([change.kind for change in self.ws.history.undo(self._to_undo.pop()).changes], ["removed"])

    def largest_fork(self) -> float:
        """In KiB of disk, folder included."""
        forks = self.home.glob("workspaces/default/fork-*")
        return max(sum(path.stat().st_blocks for path in (fork, *fork.rglob("*"))) for fork in forks) / 2


def rows(scratch: Path) -> Iterator[Row]:
    fork_sizes = []
    for shape, directories in {"100 a directory": lambda files: files // 100, "one directory": lambda _: 1}.items():
        with ExitStack() as stack:
            small, large = (Subject(scratch / f"{shape}, {n}", n, directories(n)) for n in (SMALL, LARGE))
            stack.enter_context(small.ws)
            stack.enter_context(large.ws)
            yield _row(f"Snapshot, {shape}", large.ws.history.snapshot, small.ws.history.snapshot)
            yield _row(f"Fork, {shape}", large.fork, small.fork)
            fork_sizes.append(large.largest_fork())
            for name, later in {"Undo": 0, f"Undo after {LATER_STEPS:,} steps": LATER_STEPS}.items():
                small.take_steps(0)
                large.take_steps(later)
                yield _row(f"{name}, {shape}", large.undo, small.undo)
    yield Row("Disk that a fork takes", max(fork_sizes), "KiB", 128)


def _row(name: str, large: Action, small: Action) -> Row:
    return compare(name, large, f"{SMALL:,} files", small, at_most=2, rounds=ROUNDS)
