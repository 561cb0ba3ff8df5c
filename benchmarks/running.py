"""Measure topics one by one, so that none can slow or lose another."""

import importlib
import multiprocessing
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.harness import Row, table
from examples.sdists import CACHE


def measure(topic: str) -> list[Row]:
    """In a new process, which has none of an earlier topic's workers, caches or garbage."""
    CACHE.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=CACHE) as scratch,  # /tmp is often held in memory, where a sync costs nothing
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child,
    ):
        return child.submit(_rows, topic, Path(scratch)).result()


def run(
    topics: Sequence[str], keep: Callable[[str, list[Row]], None], measure: Callable[[str], list[Row]] = measure
) -> list[str]:
    """Prints and keeps each topic's rows as it ends. Gives a line for each failure and each missed target."""
    faults = []
    for topic in topics:
        print(f"Measuring {topic}", file=sys.stderr)
        began = time.monotonic()
        try:
            rows = measure(topic)
        except (Exception, SystemExit):
            traceback.print_exc()
            faults.append(f"{topic} failed, and has no new figures. Its error is above.")
            continue
        print(f"{table(rows)}\n{topic} took {time.monotonic() - began:.0f} s\n", flush=True)
        keep(topic, rows)
        faults += [f"{topic} missed a target: {row.name}" for row in rows if not row.met]
    return faults


def _rows(topic: str, scratch: Path) -> list[Row]:
    rows: list[Row] = []
    try:
        for row in importlib.import_module(f"benchmarks.topics.{topic}").rows(scratch):
            rows.append(row)
    except BaseException:
        print(f"{table(rows)}\n{topic} came this far", flush=True)
        raise
    return rows
