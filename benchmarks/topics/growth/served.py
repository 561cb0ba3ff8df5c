"""A larger file, over HTTP."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.harness import Row, check, compare
from benchmarks.serving import Connection, serving
from benchmarks.topics.growth.pair import LINEAR

MEBIBYTES = 8


def rows(scratch: Path) -> Iterator[Row]:
    noise: dict[int, bytes] = {}

    def make_noise(size: int) -> None:
        noise[size] = os.urandom(size << 20)  # nothing for the store to share

    def upload(size: int) -> None:
        connection.send("PUT", f"bench/w/files/{size}", noise[size])

    def download(size: int) -> None:
        check(connection.send("GET", f"bench/w/files/{size}") == noise[size], True)

    def row(name: str, work: Callable[[int], None], prepare: Callable[[int], None]) -> Row:
        usual, large = MEBIBYTES, MEBIBYTES * 10
        return compare(
            f"{name}, {large} MiB",
            lambda: work(large),
            str(usual),
            lambda: work(usual),
            at_most=LINEAR,
            rounds=3,
            prepare=(lambda: prepare(large), lambda: prepare(usual)),
        )

    with serving(scratch / "home") as server, closing(Connection(server)) as connection:
        connection.send("PUT", "bench/w")
        yield row("HTTP upload", upload, make_noise)
        yield row("HTTP download", download, lambda _: connection.renew())
