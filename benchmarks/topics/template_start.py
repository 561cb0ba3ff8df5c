"""From a template of 10,000 files to the answer of the first container command, against copying the tree."""

import itertools
import random
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare

FOLDERS, FILES_EACH, FILE_BYTES = 500, 20, 2000
NO_TARGET = float("inf")


def rows(scratch: Path) -> Iterator[Row]:
    tree, home, numbers, opened = scratch / "tree", workstead.Home(scratch / "home"), itertools.count(), ExitStack()
    _fill(tree)

    def from_template() -> workstead.Workspace:
        return workstead.open(f"w{next(numbers)}", home=home.path, template="base")

    def copy() -> None:
        subprocess.run(["cp", "-r", tree, scratch / f"copy{next(numbers)}"], check=True)

    def drop_spare() -> None:
        opened.close()
        shutil.rmtree(home.path / "spares")
        (home.path / "spares").mkdir()

    def row(
        name: str, start: Callable[[], workstead.Workspace], command: str, target: float, prepare: Callable[[], None]
    ) -> Row:
        def answer() -> None:
            check(opened.enter_context(start()).run(command, backend="container").stdout, f"{FILE_BYTES}\n")

        return compare(name, answer, "`cp -r`", copy, at_most=target, rounds=5, prepare=prepare)

    def use_and_close() -> None:
        with from_template() as ws:
            check(ws.run(read, backend="container").exit_code, 0)

    read, write = "wc -c < repo/7/7", "mkdir repo/out; cp repo/7/7 repo/out; wc -c < repo/out/7"
    with workstead.open("origin", home=home.path) as origin, opened:
        origin.fs.import_from(tree, "repo")
        origin.save_template("base")
        origin.fs.write_text("repo/1/1", "edited")
        # Closing a workspace, between rounds, waits until it has written the next spare.
        yield row("Template to first answer, 10,000 files", from_template, read, 0.5, opened.close)
        yield row("The same, if it makes a folder", from_template, write, 0.5, opened.close)
        yield row("The same from a fork", lambda: origin.fork(f"f{next(numbers)}"), read, 0.5, opened.close)
        opened.close()
        name = "The same until it is closed, with the next spare written"
        yield compare(name, use_and_close, "`cp -r`", copy, at_most=NO_TARGET, rounds=3)
        yield row("The same with no spare ready", from_template, read, NO_TARGET, drop_spare)


def _fill(tree: Path) -> None:
    chance = random.Random(0)
    for folder in range(FOLDERS):
        (tree / str(folder)).mkdir(parents=True)
        for file in range(FILES_EACH):
            (tree / str(folder) / str(file)).write_bytes(chance.randbytes(FILE_BYTES))
