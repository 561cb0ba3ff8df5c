"""One command from a cold start, against starting Python to do nothing."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, check, compare


def rows(scratch: Path) -> Iterator[Row]:
    env = os.environ | {"WORKSTEAD_HOME": str(scratch / "home")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

    def output_of(*command: str | Path) -> bytes:
        return subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout

    workstead = Path(sys.executable).with_name("workstead")
    yield compare(
        "`workstead exec demo 'echo hi'`",
        lambda: check(output_of(workstead, "exec", "demo", "echo hi"), b"hi\n"),
        "`python -c pass`",
        lambda: output_of(sys.executable, "-c", "pass"),
        at_most=15,
        rounds=30,
    )
