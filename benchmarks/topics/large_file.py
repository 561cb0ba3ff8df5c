"""The memory it takes to pass a 1 GB file in and out."""

import hashlib
import multiprocessing
import random
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, peak_megabytes

MEBIBYTES = 1024

Passage = Callable[[workstead.Workspace, Path, Path], None]


def rows(scratch: Path) -> Iterator[Row]:
    original, copy, home = scratch / "in/large.bin", scratch / "out/large.bin", scratch / "home"
    original.parent.mkdir()
    noise = random.Random(0)  # nothing for the store to compress or share
    with original.open("wb") as file:
        for _ in range(MEBIBYTES):
            file.write(noise.randbytes(1 << 20))
    expected = _digest(original)

    for name, passage in (("streams", _by_streams), ("import and export", _by_import_and_export)):
        copy.parent.mkdir()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            peak = child.submit(_peak_megabytes, passage, home, original, copy).result()
        check(_digest(copy), expected)
        shutil.rmtree(copy.parent)
        shutil.rmtree(home)
        yield Row(f"Peak memory, 1 GB by {name}", peak, "MB", target=100)


def _by_streams(ws: workstead.Workspace, original: Path, copy: Path) -> None:
    with original.open("rb") as source, ws.fs.open("large.bin", "wb") as stored:
        shutil.copyfileobj(source, stored)
    with ws.fs.open("large.bin", "rb") as stored, copy.open("wb") as destination:
        shutil.copyfileobj(stored, destination)


def _by_import_and_export(ws: workstead.Workspace, original: Path, copy: Path) -> None:
    ws.fs.import_from(original.parent, "data")
    ws.fs.export_to(copy.parent, "data")


def _peak_megabytes(passage: Passage, home: Path, original: Path, copy: Path) -> float:
    with workstead.open("demo", home=home) as ws:
        passage(ws, original, copy)
    return peak_megabytes()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
