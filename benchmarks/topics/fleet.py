"""What a write costs in a fleet, and how long a failover takes."""

import io
import math
import os
import random
import signal
import tarfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import Row, check, compare
from benchmarks.nodes import Fleet, running_fleet
from benchmarks.serving import Connection, serving

FILES, LEASE, WRITES = 40_000, 4, 10


def rows(scratch: Path) -> Iterator[Row]:
    with running_fleet(scratch) as fleet, serving(scratch / "alone") as alone:
        owner = Connection(fleet.start())
        owner.send("PUT", "bench/large")
        owner.send("POST", "bench/large/import", tree(FILES))
        owner.send("PUT", "bench/large/files/log", os.urandom(1_000_000))
        yield from _costs(fleet, owner)

        other, single = Connection(fleet.start()), Connection(alone)
        single.send("PUT", "bench/large")
        for verb, method, body in (("Write", "PUT", b"x" * 1024), ("Read", "GET", None)):

            def by(connection: Connection, method: str = method, body: bytes | None = body) -> Callable[[], bytes]:
                return lambda: connection.send(method, "bench/large/files/f", body)

            for name, ours, against, baseline in (
                (f"{verb} 1 KiB at its owner", owner, "No bucket", single),
                ("The same through another node", other, "At its owner", owner),
            ):
                yield compare(name, by(ours), against, by(baseline), at_most=math.inf, rounds=200)
    for fault, number in (("a kill", signal.SIGKILL), ("a stall", signal.SIGSTOP)):
        yield _failover(scratch, fault, number)


def tree(files: int) -> bytes:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for number in range(files):
            (entry := tarfile.TarInfo(f"d{number // 100}/f{number}")).size = len(data := os.urandom(100).hex().encode())
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def _costs(fleet: Fleet, owner: Connection) -> Iterator[Row]:
    """Of the dearest write, with the later commit that moves its audit record to the log."""
    most_requests = 0
    for name, size, path in (
        ("10 bytes", 10, "s{}"),
        ("1 KiB", 1024, "m{}"),
        ("64 KiB", 64 << 10, "l{}"),
        ("100 bytes at the end of 1 MB", 100, "log?mode=a"),
    ):
        most_bytes = 0
        for number in range(WRITES):
            mark = fleet.quiet()
            owner.send("PUT", f"bench/large/files/{path.format(number)}", os.urandom(size))
            fleet.quiet()
            sent = fleet.since(mark)
            if not any(each.method != "PUT" for each in sent):  # compaction's share is in the next rows
                most_requests = max(most_requests, len(sent))
                most_bytes = max(most_bytes, sum(each.size for each in sent))
        yield Row(f"Uploaded to write {name}, {FILES:,} files", most_bytes, "bytes", 4 * size + 4096)
    yield Row("Round trips to the bucket for any of those", most_requests, "trips", 3)
    mark, count = fleet.quiet(), 2000
    for number in range(count):
        owner.send("PUT", f"bench/large/files/n{number}", os.urandom(1024))
    fleet.quiet()
    sent = fleet.since(mark)
    yield Row("Uploaded for each of 2,000 of 1 KiB, with compaction", sum(e.size for e in sent) / count, "bytes", 8192)
    yield Row("Round trips for each, with compaction", len(sent) / count, "trips", 3)


def _failover(scratch: Path, fault: str, number: int) -> Row:
    """The slowest of five, from the fault until a write is acknowledged, with the download."""
    with running_fleet(scratch) as fleet:
        heir, slowest = Connection(fleet.start("--lease", str(LEASE))), 0.0
        for round in range(5):
            owner = Connection(node := fleet.start("--lease", str(LEASE)))
            owner.send("PUT", name := f"bench/w{round}")
            owner.send("POST", f"{name}/import", tree(1000))
            check(len(heir.send("GET", f"{name}/files/d0/f0")), 200)
            time.sleep(random.Random(round).uniform(0, LEASE))
            began = time.perf_counter()
            node.process.send_signal(number)
            time.sleep(0.05)
            heir.send("PUT", f"{name}/files/after", b"")
            slowest = max(slowest, time.perf_counter() - began)
            node.process.kill()
            check(len(heir.send("GET", f"{name}/files/d9/f999")), 200)
    return Row(f"Failover after {fault}, 1,000 files", slowest * 1000, "ms", 2, LEASE * 1000, "A lease")
