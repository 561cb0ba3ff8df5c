"""Looking for idle workspaces among 100,000, and what a thin fork costs in a bucket."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import workstead
from benchmarks.harness import Row, check
from workstead._home.bucket.leaving import Departure, unused_since
from workstead._home.layout import DATABASE, OPEN_LOCK, Layout
from workstead._home.names import Name

WORKSPACES = 100_000


def rows(scratch: Path) -> Iterator[Row]:
    yield _thin_fork(scratch)
    layout = Layout(scratch / "many")
    for number in range(WORKSPACES):  # the search opens no file, so empty ones will do
        (folder := layout.folder(Name("acme", f"w{number}"))).mkdir(parents=True)
        for name in (DATABASE, OPEN_LOCK):
            os.close(os.open(folder / name, os.O_CREAT))
    os.utime(folder / OPEN_LOCK, (0, 0))
    began = time.thread_time()
    check(len(unused_since(layout, 1)), 1)
    yield Row("Find the idle among 100,000, CPU", (time.thread_time() - began) * 1000, "ms", 3000)


def _thin_fork(scratch: Path) -> Row:
    (bucket := scratch / "bucket").mkdir()
    with workstead.open("acme/origin", home=scratch / "home") as ws:
        ws.fs.write_bytes("large", os.urandom(100 << 20))
        with ws.fork("acme/fork") as fork:
            fork.fs.write_text("notes.txt", "changed\n")
    with closing(Departure(Layout(scratch / "home"), Name("acme", "fork"), bucket.as_uri(), math.inf)) as departure:
        departure.copy()
        departure.upload()
        departure.finish()
    [stored] = bucket.iterdir()
    return Row("A fork of 100 MiB, in the bucket", stored.stat().st_size / 1024, "KiB", 16)
