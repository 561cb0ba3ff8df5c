"""What `auto` costs: deciding where a command runs, and searching a large tree in the isolate."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare
from benchmarks.topics.importing import DJANGO
from examples.sdists import fetch_source

TYPICAL = [
    "cat django/db/models/query.py",
    "sed -n '100,140p' django/db/models/query.py",
    "nl -ba django/db/models/query.py | sed -n '100,140p'",
    "sed -i 's/old_name/new_name/g' django/db/models/query.py",
    "grep -n 'def filter' django/db/models/query.py | head -20",
    "cat <<'EOF' > reproduce.py\nimport django\nEOF",
    "cd django && ls -la",
    "python -m pytest tests -x -q",
]
SEARCHES = ["grep -rn 'def get_queryset' .", "grep -rn 'def get_queryset' django"]


def rows(scratch: Path) -> Iterator[Row]:
    source = fetch_source(*DJANGO)

    def in_bash(command: str) -> list[str]:
        env = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        done = subprocess.run(["/bin/bash", "-c", command], cwd=source, env=env, capture_output=True, text=True)
        return done.stdout.splitlines()

    with workstead.open("routing", home=scratch / "home") as ws:
        ws.fs.import_from(source)

        def route() -> list[str]:
            return [ws.runtime.route(command).backend for command in TYPICAL]

        def start() -> None:
            for _ in TYPICAL:
                in_bash("")

        check(route(), ["shell"] * 7 + ["container"])
        yield compare("Route 8 typical commands", route, "Starting bash 8 times", start, at_most=0.1, rounds=100)
        for command in SEARCHES:
            result = ws.run(command)
            check((result.backend, sorted(result.stdout.splitlines())), ("shell", sorted(in_bash(command))))
            ours, native = partial(ws.run, command), partial(in_bash, command)
            yield compare(f"`{command}` in Django 3.2", ours, "GNU grep", native, at_most=3, rounds=11)
