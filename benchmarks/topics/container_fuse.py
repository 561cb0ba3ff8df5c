"""The work of `container_files` on the FUSE channel, which has no targets."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.topics.container_files import channel_rows


def rows(scratch: Path) -> Iterator[Row]:
    yield from channel_rows(scratch, "fuse")
