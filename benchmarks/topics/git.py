"""`git status` under `auto` on a large repository, against real git."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import workstead
from benchmarks.harness import Row, check, compare
from benchmarks.topics.importing import DJANGO
from examples.sdists import fetch_source

_SET_UP = (
    "git init -q -b main; git add -A; git -c user.name=Dev -c user.email=dev@example.com -c gc.auto=0 commit -qm base"
)


def rows(scratch: Path) -> Iterator[Row]:
    plain = shutil.copytree(fetch_source(*DJANGO), scratch / "django")
    subprocess.run(["sh", "-ec", _SET_UP], cwd=plain, check=True)
    with workstead.open("git", home=scratch / "home") as ws:
        ws.fs.import_from(plain)

        def edit() -> None:
            text = (plain / "setup.py").read_text() + "# more\n"
            (plain / "setup.py").write_text(text)
            ws.fs.write_text("setup.py", text)

        def native() -> str:
            return subprocess.run(["git", "status"], cwd=plain, check=True, capture_output=True, text=True).stdout

        name = "`git status` on Django, after an edit"
        row = compare(name, lambda: ws.run("git status"), "git", native, at_most=3, rounds=21, prepare=edit)
        check(((result := ws.run("git status")).backend, result.stdout), ("shell", native()))
    yield row
