"""Importing a large source tree, against copying it durably."""

import os
import subprocess
import uuid
from collections.abc import Iterator
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare
from examples.sdists import fetch_source

DJANGO = ("Django", "3.2", "21f0f9643722675976004eb683c55d33c05486f94506672df3d6a141546f389d")


def rows(scratch: Path) -> Iterator[Row]:
    source, home = fetch_source(*DJANGO), scratch / "home"
    names = []

    def import_it() -> None:
        names.append(uuid.uuid4().hex)
        with workstead.open(names[-1], home=home) as ws:
            ws.fs.import_from(source, "repo")

    def copy_it() -> None:
        subprocess.run(["cp", "-r", source, scratch / uuid.uuid4().hex], check=True)
        os.sync()

    row = compare("Import Django 3.2", import_it, "`cp -r`, `sync`", copy_it, at_most=3, rounds=7, prepare=os.sync)
    with workstead.open(names[-1], home=home, create=False) as ws:
        ws.fs.export_to(scratch / "exported", "repo")
    check(subprocess.run(["diff", "-rq", source, scratch / "exported"], capture_output=True).returncode, 0)
    yield row
