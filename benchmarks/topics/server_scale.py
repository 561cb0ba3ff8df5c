"""100,000 workspaces from one template on one server: what it holds, and what waking one costs."""

import os
import random
import shutil
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare
from benchmarks.serving import Connection, Server, serving

FEW, MANY = 1000, int(os.environ.get("WORKSPACES", 100_000))
BYTES_EACH = 120_000  # with room to spare
CLIENTS = 4
TEXT = b"A line of the template.\n" * 40


def rows(scratch: Path) -> Iterator[Row]:
    if (free := shutil.disk_usage(scratch).free) < MANY * BYTES_EACH:
        raise SystemExit(f"This needs {MANY * BYTES_EACH / 1e9:.0f} GB of disk, and {free / 1e9:.0f} GB are free.")
    with workstead.open("scale/origin", home=scratch / "home") as origin:
        for number in range(100):
            origin.fs.write_bytes(f"src/{number}.txt", TEXT)
        origin.save_template("base")
    with serving(scratch / "home") as server:
        memory, descriptors = _grow(server, 0, FEW)
        more_memory, more_descriptors = _grow(server, FEW, MANY)
        yield Row(f"Server's memory, {MANY:,} workspaces", more_memory, "MiB", 1.2, memory, f"At {FEW:,}")
        yield Row(
            f"Server's descriptors, {MANY:,} workspaces", more_descriptors, "open", 1.2, descriptors, f"At {FEW:,}"
        )
        with closing(Connection(server)) as connection:
            asleep = iter(random.Random(0).sample(range(MANY - FEW), 301))
            yield compare(
                "Wake a workspace and read a file",
                lambda: _read(connection, next(asleep)),
                "A warm read",
                lambda: _read(connection, MANY - 1),
                at_most=5,
                rounds=300,
                prepare=lambda: time.sleep(0.02),  # in which the server closes the one that has lost its place
            )


def _grow(server: Server, start: int, end: int) -> tuple[float, int]:
    def make(numbers: range) -> None:
        with closing(Connection(server)) as connection:
            for number in numbers:
                connection.send("PUT", f"scale/w{number}", {"template": "base"})
                _read(connection, number)
                if number % 10_000 == 0:
                    print(f"  {number:,} workspaces, {server.mebibytes():.0f} MiB", file=sys.stderr)

    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(make, (range(start + first, end, CLIENTS) for first in range(CLIENTS))))
    time.sleep(2)  # the last are drained and closed
    return server.mebibytes(), server.descriptors()


def _read(connection: Connection, number: int) -> None:
    check(connection.send("GET", f"scale/w{number}/files/src/7.txt"), TEXT)
