"""More in one file, one command or one call: bytes, lines, output and edits."""

import os
import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.topics.growth.pair import FLAT, LINEAR, SORTING, Pair, Subject, Work, always, pair, size

APPENDS = 300  # ten times as many fill one chunk
MEBIBYTES, LINES, EDITS = 4, 3000, 20  # ten times as many lines are nearly all that the isolate's `sort` takes
COUNT_IN_JAVASCRIPT = "import fs from 'node:fs'; console.log(fs.readFileSync('text', 'utf8').split('\\n').length - 1)"
PRINT_IN_JAVASCRIPT = "export default (lines) => { for (let i = 0; i < lines; i++) console.log('line', i); }"
APPEND_IN_JAVASCRIPT = """import fs from 'node:fs';
export default (lines) => { for (let i = 0; i < lines; i++) fs.appendFileSync('log', 'x'.repeat(79) + '\\n'); }"""


def rows(scratch: Path) -> Iterator[Row]:
    with pair(scratch, MEBIBYTES, "MiB") as both:
        yield from _bytes(both)
    with pair(scratch, LINES, "lines") as both:
        both.each(lambda s: s.ws.fs.write_text("text", _lines(s.size)))
        yield from _commands(both)
        yield from _tools(both)
    with pair(scratch, EDITS, "edits") as both:
        yield from _edits(both)
    with pair(scratch, APPENDS, "appends") as both:
        yield from _appends(both)


def _lines(count: int) -> str:
    numbers = random.Random(0).sample(range(count), count)
    return "".join(f"value_{number} = old({number})\n" for number in numbers)


def _bytes(both: Pair) -> Iterator[Row]:
    noise: dict[int, bytes] = {}

    def make_noise(s: Subject) -> None:
        noise[s.size] = os.urandom(s.size << 20)  # nothing for the store to share

    def written(s: Subject) -> int:
        s.ws.fs.write_bytes("large", noise[s.size])
        return s.ws.fs.stat("large").size >> 20

    def appended(s: Subject) -> int:
        return len(s.run("echo more >> large").changes)

    def output(s: Subject) -> int:
        return len(s.run(f"head -c {s.size << 18} /dev/zero", "container").stdout_bytes) >> 18

    yield both.row("`fs.write_bytes`", LINEAR, written, size, make_noise)
    yield both.row("`fs.read_bytes`", LINEAR, lambda s: s.ws.fs.read_bytes("large"), lambda s: noise[s.size])
    yield both.row("`cat` into `wc`", LINEAR, lambda s: s.count("cat large | wc -c") >> 20, size)
    yield both.row("`head -c 10`", FLAT, lambda s: len(s.run("head -c 10 large").stdout_bytes), always(10))
    yield both.row("Append a line", FLAT, appended, always(1))
    yield both.row("Container: a quarter as output", LINEAR, output, size)
    both.each(Subject.reopen)


def _commands(both: Pair) -> Iterator[Row]:
    def lines_of(command: str) -> Work:
        return lambda s: s.run(command).stdout.count("\n")

    def printed(s: Subject) -> int:
        return s.run(PRINT_IN_JAVASCRIPT, "javascript", args=s.size).stdout.count("\n")

    def written(s: Subject) -> int:
        return s.count(f"cat > pasted <<'EOF'\n{text[s.size]}EOF\nwc -l < pasted")

    text = {count: _lines(count) for count in (LINES, LINES * 10)}
    yield both.row("`cat`", LINEAR, lambda s: s.run("cat text").stdout, lambda s: text[s.size])
    yield both.row("`grep -n`", LINEAR, lines_of("grep -n old text"), size)
    yield both.row("`sed s`", LINEAR, lines_of("sed 's/old/new/' text"), size)
    yield both.row("`nl` into `sed -n`", LINEAR, lines_of("nl -ba text | sed -n '10,19p'"), always(10))
    yield both.row("`cut`, `sort` and `uniq`", SORTING, lines_of("cut -d' ' -f1 text | sort | uniq -c"), size)
    yield both.row("A here-document", LINEAR, written, size)
    both.each(lambda s: s.run("sed 's/00 = old/00 = new/' text > other"))
    changed = "diff text other | grep -c '^>'"
    yield both.row("`diff`, 1% changed", LINEAR, lambda s: s.count(changed), lambda s: s.size // 100 - 1)
    yield both.row("JavaScript: read", LINEAR, lambda s: s.count(COUNT_IN_JAVASCRIPT, "javascript"), size)
    yield both.row("JavaScript: print", LINEAR, printed, size)
    yield both.row("Python: read", LINEAR, lambda s: s.count("print(len(open('text').readlines()))", "python"), size)


def _tools(both: Pair) -> Iterator[Row]:
    def reset(s: Subject) -> None:
        s.ws.fs.copy("text", "edited")

    def edited(s: Subject, old: str, **more: object) -> bool:
        return "new(" in s.tool("edit", path="edited", edits=[{"old": old, "new": "new(", **more}])

    def last_page(s: Subject) -> int:
        return s.tool("read", path="text", offset=s.size - 9).count("old(")

    def replace(s: Subject) -> None:
        reset(s)
        s.ws.fs.copy("other", "edited")

    yield both.row("The `read` tool, at the end", LINEAR, last_page, always(10))
    yield both.row("The `edit` tool, once", LINEAR, lambda s: edited(s, "old(7)"), always(True), reset)
    yield both.row("The `edit` tool, each line", LINEAR, lambda s: edited(s, "old(", all=True), always(True), reset)
    shown, expected = (lambda s: s.ws.history.show().count("\n+value")), (lambda s: s.size // 100 - 1)
    yield both.row("A step's diff, 1% changed", LINEAR, shown, expected, replace)


def _edits(both: Pair) -> Iterator[Row]:
    def edited(s: Subject) -> int:
        s.tool("edit", path="text", edits=[{"old": f"old({n})", "new": f"new({n})"} for n in range(s.size)])
        return s.ws.fs.read_text("text").count("new(")

    yield both.row("The `edit` tool", LINEAR, edited, size, lambda s: s.ws.fs.write_text("text", _lines(LINES)))


def _appends(both: Pair) -> Iterator[Row]:
    def appended(s: Subject) -> int:
        s.run(APPEND_IN_JAVASCRIPT, "javascript", args=s.size)
        return s.ws.fs.stat("log").size // 80

    yield both.row("JavaScript: a log", LINEAR, appended, size, lambda s: s.ws.fs.write_text("log", ""))
