"""More files: in a tree, and in one folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.topics.growth.pair import FLAT, LINEAR, Pair, Subject, always, pair, size

FILES, IN_A_FOLDER = 1000, 20
TEXT = "".join(f"def step{number}(total):\n    return total + {number}\n" for number in range(25))
AUTHOR = ("Dev", "dev@example.com")
LIST_IN_JAVASCRIPT = "import fs from 'node:fs'; console.log(fs.readdirSync('src').length)"
EDIT_IN_JAVASCRIPT = """import fs from 'node:fs';
for (const folder of fs.readdirSync('src'))
  for (const file of fs.readdirSync(`src/${folder}`)) fs.appendFileSync(`src/${folder}/${file}`, '# more\\n');"""


def fill(subject: Subject, in_a_folder: int | None = IN_A_FOLDER) -> None:
    """No two files are alike, and each has one line with "needle"."""
    for number in range(subject.size):
        folder = subject.folder / "src" / (f"d{number // in_a_folder}" if in_a_folder else "")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"f{number}.py").write_text(f"{TEXT}# needle {number}\n")
    subject.ws.fs.import_from(subject.folder / "src", "src")


def rows(scratch: Path) -> Iterator[Row]:
    with pair(scratch, FILES, "files") as both:
        both.each(fill)
        for part in (_transfers, _searches, _copies, _container, _git):
            yield from part(both)
    with pair(scratch, FILES, "in one folder") as both:
        both.each(lambda s: fill(s, None))
        yield from _folder(both)


def _transfers(both: Pair) -> Iterator[Row]:
    def imported(s: Subject) -> int:
        with s.open(s.fresh()) as ws:
            ws.fs.import_from(s.folder / "src")
            return len(ws.fs.listdir()) * IN_A_FOLDER

    def exported(s: Subject) -> int:
        s.ws.fs.export_to(destination := s.folder / s.fresh(), "src")
        return len(os.listdir(destination)) * IN_A_FOLDER

    yield both.row("Import", LINEAR, imported, size)
    yield both.row("Export", LINEAR, exported, size)
    yield both.row("`fsck`", LINEAR, lambda s: s.home.fsck("subject"), always([]))


def _searches(both: Pair) -> Iterator[Row]:
    yield both.row("`fs.walk`", LINEAR, lambda s: sum(len(files) for _, _, files in s.ws.fs.walk()), size)
    yield both.row("`fs.glob`", LINEAR, lambda s: len(s.ws.fs.glob("**/*.py")), size)
    yield both.row("`fs.grep`", LINEAR, lambda s: len(s.ws.fs.grep("needle")), size)
    yield both.row("`grep -rn`", LINEAR, lambda s: s.run("grep -rn needle src").stdout.count("\n"), size)
    yield both.row("`find`", LINEAR, lambda s: s.count("find src -name '*.py' | wc -l"), size)
    yield both.row("The `grep` tool", LINEAR, lambda s: s.tool("grep", pattern="needle 7$").count(":"), always(2))
    yield both.row("`cat` of one file", FLAT, lambda s: s.run("cat src/d0/f0.py").stdout, always(f"{TEXT}# needle 0\n"))


def _copies(both: Pair) -> Iterator[Row]:
    def edit_all(s: Subject) -> int:
        return len(s.run(EDIT_IN_JAVASCRIPT, "javascript").changes)

    def forked(s: Subject) -> bool:
        with s.ws.fork(s.fresh()) as fork:
            return fork.fs.exists("src/d0/f0.py")

    def saved(s: Subject) -> bool:
        s.ws.save_template(name := s.fresh())
        return any(each.endswith(name) for each in s.home.templates())

    def touch(s: Subject) -> None:
        s.ws.fs.write_text("note", s.fresh())

    both.each(lambda s: s.ws.history.snapshot("start"))
    yield both.row("JavaScript: change each", LINEAR, edit_all, size)
    yield both.row("Diff of each", LINEAR, lambda s: s.ws.history.diff("start").count("\n+++ "), size)
    yield both.row("Undo of each", LINEAR, lambda s: len(s.ws.history.undo().changes), size, edit_all)
    yield both.row("Restore of each", LINEAR, lambda s: len(s.ws.history.restore("start").changes), size, edit_all)
    copy, entries = "cp -r src copy", lambda s: s.size + s.size // IN_A_FOLDER + 1
    yield both.row("`cp -r`", LINEAR, lambda s: len(s.run(copy).changes), entries, lambda s: s.run("rm -rf copy"))
    both.each(lambda s: s.run("rm -r copy"))
    yield both.row("`rm -r`", LINEAR, lambda s: len(s.run("rm -r copy").changes), entries, lambda s: s.run(copy))
    yield both.row("Fork after an edit", FLAT, forked, always(True), touch)
    yield both.row("`save_template`", LINEAR, saved, always(True), touch)


def _container(both: Pair) -> Iterator[Row]:
    def first(s: Subject) -> int:
        return s.count("ls src | wc -l", "container") * IN_A_FOLDER

    def drop_directory(s: Subject) -> None:
        s.ws.close()
        s.home.gc(directory_bytes=0)
        s.reopen()

    def changes(s: Subject, command: str) -> int:
        return len(s.run(command, "container").changes)

    yield both.row("Container: first command", LINEAR, first, size, drop_directory)
    yield both.row("Container: change one", FLAT, lambda s: changes(s, "echo >> src/d0/f1.py"), always(1))
    every = "for file in src/*/*; do echo >> $file; done"
    yield both.row("Container: change each", LINEAR, lambda s: changes(s, every), size)
    both.each(Subject.reopen)


def _git(both: Pair) -> Iterator[Row]:
    def init(s: Subject) -> None:
        s.run("rm -rf src/.git")
        s.ws.git.init("src")

    def committed(s: Subject) -> int:
        s.ws.git.add(repo="src")
        s.ws.git.commit("Start", repo="src", author=AUTHOR)
        return len(s.ws.git.ls_files(repo="src"))

    def edit(s: Subject) -> None:
        s.ws.fs.write_text("src/d0/f1.py", s.fresh())

    yield both.row("`git add` and `commit`", LINEAR, committed, size, init)
    status = "cd src && git status --short"
    yield both.row("`git status`", LINEAR, lambda s: s.run(status).stdout, always(" M d0/f1.py\n"), edit)


def _folder(both: Pair) -> Iterator[Row]:
    def added(s: Subject, backend: str) -> int:
        return len(s.run(f"echo new > src/{s.fresh()}", backend).changes)

    yield both.row("`fs.listdir`", LINEAR, lambda s: len(s.ws.fs.listdir("src")), size)
    yield both.row("`ls -l`", LINEAR, lambda s: s.count("ls -l src | wc -l") - 1, size)
    yield both.row("JavaScript: `readdirSync`", LINEAR, lambda s: s.count(LIST_IN_JAVASCRIPT, "javascript"), size)
    yield both.row("Add a file", FLAT, lambda s: added(s, "auto"), always(1))
    yield both.row("Container: add a file", FLAT, lambda s: added(s, "container"), always(1))
