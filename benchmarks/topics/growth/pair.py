"""Two workspaces that differ only in size, and the timing of one operation in both."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import workstead
from benchmarks.harness import Row, check, compare
from workstead.backends import Container, JavaScript, Python, Shell

LINEAR, FLAT = 12, 2  # the most that ten times the size may cost
SORTING = 15  # n log n
_ROUNDS = {LINEAR: 3, SORTING: 3, FLAT: 15}


class Subject:
    """A workspace in a home of its own, so that `gc` and the audit's log see nothing else."""

    def __init__(self, folder: Path, size: int) -> None:
        self.folder, self.size, self.home = folder, size, workstead.Home(folder / "home")
        self._numbers = itertools.count()
        self.ws = self.open()

    def open(self, name: str = "subject", **options: Any) -> workstead.Workspace:
        backends = [Shell(), JavaScript(), Python(), Container(sleep_after=600)]
        return workstead.open(name, home=self.home.path, backends=backends, **options)

    def reopen(self) -> None:
        self.ws.close()
        self.ws = self.open()

    def fresh(self) -> str:
        """A name that has not been used."""
        return f"new{next(self._numbers)}"

    def run(self, source: str, backend: str = "auto", **options: Any) -> workstead.Result:
        """Under `auto` the isolate must answer, or the two sizes might time different backends."""
        result = self.ws.run(source, backend=backend, **options)
        check((result.backend, result.exit_code, result.stderr), (backend.replace("auto", "shell"), 0, ""))
        return result

    def count(self, source: str, backend: str = "auto", **options: Any) -> int:
        return int(self.run(source, backend, **options).stdout)

    def tool(self, name: str, **arguments: object) -> str:
        result = self.ws.tools.call(name, arguments)
        check(result.is_error and result.text, False)
        return result.text


Work = Callable[[Subject], object]


class Pair:
    def __init__(self, usual: Subject, large: Subject, unit: str) -> None:
        self._usual, self._large, self._unit = usual, large, unit

    def each(self, work: Work) -> None:
        work(self._usual)
        work(self._large)

    def row(self, name: str, at_most: int, work: Work, answer: Work, prepare: Work = lambda _: None) -> Row:
        """`work` must give what `answer` does. `prepare` runs before it, untimed."""
        usual, large = self._usual, self._large
        return compare(
            f"{name}, {large.size:,} {self._unit}",
            lambda: check(work(large), answer(large)),
            f"{usual.size:,}",
            lambda: check(work(usual), answer(usual)),
            at_most=at_most,
            rounds=_ROUNDS[at_most],
            prepare=(lambda: prepare(large), lambda: prepare(usual)),
        )


@contextmanager
def pair(folder: Path, size: int, unit: str) -> Iterator[Pair]:
    with ExitStack() as stack:
        subjects = [Subject(folder / unit.replace(" ", "-") / str(each), each) for each in (size, size * 10)]
        for subject in subjects:
            stack.callback(lambda subject=subject: subject.ws.close())
        yield Pair(*subjects, unit)


def size(subject: Subject) -> int:
    return subject.size


def always(answer: object) -> Work:
    return lambda _: answer
