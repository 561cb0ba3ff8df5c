"""Each main operation at ten times its usual size, against the usual size."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.topics.growth import contents, memory, records, served, trees


def rows(scratch: Path) -> Iterator[Row]:
    for module in (trees, contents, records, served, memory):
        (folder := scratch / module.__name__.rpartition(".")[2]).mkdir()
        yield from module.rows(folder)
