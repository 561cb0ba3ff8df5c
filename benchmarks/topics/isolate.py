"""A small command under `auto`, against starting bash for it."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare

NOTES = "A line of a small file.\n" * 40
COMMANDS = {"echo hi": "hi\n", "cat notes.txt": NOTES}


def rows(scratch: Path) -> Iterator[Row]:
    def in_workspace(command: str) -> None:
        result = ws.run(command)
        check((result.backend, result.stdout), ("shell", COMMANDS[command]))

    def in_bash(command: str) -> None:
        done = subprocess.run([bash, "-c", command], cwd=scratch, env=env, capture_output=True, text=True)
        check(done.stdout, COMMANDS[command])

    # As clean an environment as a run gets: a long PATH or a BASH_ENV would slow bash down.
    bash, env = "/bin/bash", {"PATH": "/usr/bin:/bin"}
    (scratch / "notes.txt").write_text(NOTES)
    with workstead.open("demo", home=scratch / "home") as ws:
        ws.fs.write_text("notes.txt", NOTES)
        for command in COMMANDS:
            ours, native = partial(in_workspace, command), partial(in_bash, command)
            yield compare(f'`ws.run("{command}")`', ours, "`bash -c`", native, at_most=1, rounds=300)
