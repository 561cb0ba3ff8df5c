"""Work on files in the container, with the commit, against the same command in a plain directory."""

import io
import itertools
import json
import random
import shutil
import subprocess
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import workstead
from benchmarks.harness import Row, check, compare
from workstead.backends import Container

PACKAGES, FILES_EACH = 200, 100
CREATE = 'mkdir made{n}; for i in $(seq 1000); do echo "file $i of round {n}" > made{n}/$i.txt; done'
WRITE = "head -c 64M /dev/urandom > large{n}"  # nothing for the store to share
COPY = "cp large0 copy{n}"
READ = "cat large0 > /dev/null"
INSTALL = "npm install --offline --no-audit --no-fund --no-update-notifier --silent --cache {cache}"


def rows(scratch: Path) -> Iterator[Row]:
    yield from channel_rows(scratch, "directory")


def channel_rows(scratch: Path, channel: str) -> Iterator[Row]:
    options: dict[str, Any] = {"sleep_after": 600} | ({} if channel == "directory" else {"channel": channel})
    plain, suffix = scratch / channel, "" if channel == "directory" else f", {channel}"
    plain.mkdir()

    def row(name: str, command: str, at_most: float, rounds: int, changes: int) -> Row:
        our_rounds, plain_rounds = itertools.count(), itertools.count()

        def in_container() -> None:
            result = ws.run(command.format(n=next(our_rounds), cache="/tmp/npm"), timeout=1800)
            check((result.exit_code, result.stderr), (0, ""))
            check(len(result.changes) >= changes, True)

        def in_plain_directory() -> None:
            script = command.format(n=next(plain_rounds), cache=plain / "npm")
            env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(plain)}
            subprocess.run(["/bin/bash", "-c", script], cwd=plain, env=env, check=True)

        target = at_most if channel == "directory" else float("inf")
        return compare(name + suffix, in_container, "a directory", in_plain_directory, at_most=target, rounds=rounds)

    with workstead.open(channel, home=scratch / "home", backends=[Container(**options)]) as ws:
        yield row("Create 1,000 files", CREATE, 1.8, 9, 1000)
        yield row("Write 64 MiB", WRITE, 10, 3, 1)
        yield row("Copy 64 MiB", COPY, 5, 5, 1)
        yield row("Read 64 MiB", READ, 1.2, 21, 0)
        for number in range(3):
            _make_project(plain / f"project{number}", random.Random(number))
            ws.fs.import_from(plain / f"project{number}", f"project{number}")
        ws.run("true")
        files = PACKAGES * FILES_EACH
        yield row(f"`npm install`, {files:,} files", "cd project{n} && " + INSTALL, 1.5, 2, files)
    shutil.rmtree(plain)


def _make_project(project: Path, noise: random.Random) -> None:
    """Its dependencies are tarballs beside it. No two files are alike, in this project or another."""
    project.mkdir()
    names = [f"package-{number}" for number in range(PACKAGES)]
    for name in names:
        files = {"package.json": json.dumps({"name": name, "version": "1.0.0"})}
        for number in range(FILES_EACH - 1):
            text = noise.randbytes(min(50_000, int(noise.lognormvariate(6.5, 1.2)))).hex()
            files[f"lib/part{number % 8}/module{number}.js"] = f"module.exports = '{text}';\n"
        with tarfile.open(project / f"{name}.tgz", "w:gz", compresslevel=1, format=tarfile.USTAR_FORMAT) as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
    dependencies = {name: f"file:{name}.tgz" for name in names}
    (project / "package.json").write_text(json.dumps({"name": "project", "dependencies": dependencies}))
