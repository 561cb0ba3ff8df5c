"""Workstead's server against Cloudflare Computer on workerd: the same requests, in turns, over loopback."""

import itertools
import json
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.harness import Row, check, compare
from benchmarks.serving import Connection, Server, serving
from benchmarks.topics.race.cloudflare import serving_tuned, serving_usual

FILES, MORE_FILES, FOLDERS, TODO_EVERY = 1000, 10_000, 20, 50
NEW_WORKSPACES = 60
FUNCTIONS = "".join(f"def g{number}(y):\n    return y * {number}  # item\n" for number in range(28))


class Side:
    """One server, and what its workspace should hold. Each method but `fill` is a row, and checks its answer."""

    def __init__(self, server: Server, connection: Connection, *, is_ours: bool) -> None:
        self.server, self._connection, self._is_ours = server, connection, is_ours
        self._texts: list[str] = []
        self._create("main")

    def write(self, number: int) -> None:
        text = f"{FUNCTIONS}# {'TODO' if number % TODO_EVERY == 0 else number % TODO_EVERY}\n"
        self._connection.send("PUT", f"race/main/files/{_path(number)}", text.encode())
        self._texts.append(text)

    def read(self, number: int) -> None:
        check(self._connection.send("GET", f"race/main/files/{_path(number)}").decode(), self._texts[number])

    def page(self, number: int) -> None:
        found = self._run(f"nl -ba {_path(number)} | sed -n '3,20p'")["stdout"]
        lines = self._texts[number].splitlines(keepends=True)
        check(found, "".join(f"{line:6}\t{lines[line - 1]}" for line in range(3, 21)))

    def replace(self, number: int) -> None:
        self._run(f"sed -i 's/item/row/' {_path(number)}")
        self._texts[number] = self._texts[number].replace("item", "row")  # `cat` sees that it was done

    def cat(self, number: int) -> None:
        check(self._run(f"cat {_path(number)}")["stdout"], self._texts[number])

    def grep(self, _: int) -> None:
        expected = [f"{_path(number)}:57:# TODO" for number in range(0, len(self._texts), TODO_EVERY)]
        check(sorted(self._run("grep -rn TODO src")["stdout"].splitlines()), sorted(expected))

    def find(self, _: int) -> None:
        check(int(self._run("find src -name '*.py' | wc -l")["stdout"]), len(self._texts))

    def module(self, number: int) -> None:
        length = f"(await readFile('/workspace/{_path(number)}', 'utf8')).length"
        source = f"import {{ readFile }} from 'node:fs/promises'; export default async () => {length}"
        check(self._run(source, "javascript")["value"], len(self._texts[number]))

    def start(self, number: int) -> None:
        self._create(name := f"new{number}")
        self._connection.send("PUT", f"race/{name}/files/first.txt", b"1\n")
        check(self._run("cat first.txt", name=name)["stdout"], "1\n")

    def fill(self) -> None:
        for number in range(FILES, MORE_FILES):
            self.write(number)

    def _create(self, name: str) -> None:
        if self._is_ours:  # a Durable Object begins with its first request
            self._connection.send("PUT", f"race/{name}")

    def _run(self, source: str, backend: str = "auto", name: str = "main") -> dict[str, Any]:
        result = json.loads(self._connection.send("POST", f"race/{name}/runs", {"source": source, "backend": backend}))
        check((result["exit_code"], result["stderr"]), (0, ""))
        return result


def rows(scratch: Path) -> Iterator[Row]:
    with serving_usual(scratch / "usual") as peer, serving(scratch / "home") as ours:
        yield from _race(ours, peer, "Cloudflare", goes_on=True)
    with serving_tuned(scratch / "tuned") as peer, serving(scratch / "second-home") as ours:
        yield from (row._replace(target=math.inf) for row in _race(ours, peer, "Tuned", goes_on=False))


def _race(our_server: Server, their_server: Server, against: str, *, goes_on: bool) -> Iterator[Row]:
    """If it `goes_on`, it searches again at ten times the files."""

    def row(name: str, work: Callable[[Side, int], None], calls: int, times_better: float) -> Row:
        def in_turn(side: Side) -> Callable[[], None]:
            numbers = itertools.count()
            return lambda: work(side, next(numbers))

        timed = compare(
            name,
            in_turn(ours),
            against,
            in_turn(peer),
            at_most=1 / times_better,
            rounds=calls - 1,
            prepare=(to_ours.renew, to_theirs.renew),
        )
        return timed._replace(as_times_better=True)

    with closing(Connection(their_server)) as to_theirs, closing(Connection(our_server)) as to_ours:
        sides = ours, peer = Side(our_server, to_ours, is_ours=True), Side(their_server, to_theirs, is_ours=False)
        yield row("Write 1 KB", Side.write, FILES, 1.5)
        yield row("Read 1 KB", Side.read, 300, 1)
        yield row("`nl` into `sed -n`", Side.page, 100, 2)
        yield row("`sed -i`", Side.replace, 100, 2)
        yield row("`cat`", Side.cat, 100, 2)
        yield row(f"`grep -r`, {FILES:,} files", Side.grep, 8, 3)
        yield row(f"`find`, {FILES:,} files", Side.find, 8, 2)
        yield row("JavaScript module", Side.module, 30, 2)

        before = [side.server.mebibytes() for side in sides]
        yield row("New workspace to first answer", Side.start, NEW_WORKSPACES, 8)
        our_growth, their_growth = (
            max(side.server.mebibytes() - was, 1) / NEW_WORKSPACES for side, was in zip(sides, before, strict=True)
        )
        yield Row(
            "Memory for each live workspace", our_growth, "MiB", 1 / 20, their_growth, against, as_times_better=True
        )

        if not goes_on:
            return
        with ThreadPoolExecutor(len(sides)) as threads:
            list(threads.map(Side.fill, sides))
        yield row(f"`grep -r`, {MORE_FILES:,} files", Side.grep, 6, 3)
        yield row(f"`find`, {MORE_FILES:,} files", Side.find, 6, 2)


def _path(number: int) -> str:
    return f"src/d{number % FOLDERS}/f{number}.py"
