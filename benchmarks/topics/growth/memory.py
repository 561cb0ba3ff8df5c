"""The peak memory of what should stream, each time in a new process."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, peak_megabytes
from benchmarks.topics.growth.pair import FLAT

MEBIBYTES = 20
LINE_BYTES = 64
LINES_EACH = (1 << 20) // LINE_BYTES


def _write(ws: workstead.Workspace, size: int) -> None:
    with ws.fs.open("log", "w") as file:
        for block in range(size):
            file.write("".join(f"{block} {line}".ljust(LINE_BYTES - 1) + "\n" for line in range(LINES_EACH)))


def _search(ws: workstead.Workspace, size: int) -> None:
    check(len(ws.fs.grep("^0 7 ", "log")), 1)


def _read_last_line(ws: workstead.Workspace, size: int) -> None:
    page = ws.tools.call("read", {"path": "log", "offset": size * LINES_EACH}).text
    check(f"{size - 1} {LINES_EACH - 1}" in page, True)


def _print(ws: workstead.Workspace, size: int) -> None:
    check(ws.run("cat log", backend="container").truncated, True)


WORK = {"write a stream": _write, "`fs.grep`": _search, "the `read` tool": _read_last_line, "a run's output": _print}


def rows(scratch: Path) -> Iterator[Row]:
    for name, work in WORK.items():
        peaks = []
        for size in (MEBIBYTES, MEBIBYTES * 10):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
                peaks.append(child.submit(_peak, work, scratch / str(size), size).result())
        yield Row(f"Peak memory: {name}, {MEBIBYTES * 10} MiB", peaks[1], "MB", FLAT, peaks[0], str(MEBIBYTES))


def _peak(work: Callable[[workstead.Workspace, int], None], home: Path, size: int) -> float:
    with workstead.open("log", home=home) as ws:
        work(ws, size)
    return peak_megabytes()
