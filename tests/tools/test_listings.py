import re

import pytest


def test_ls_tells_the_kinds_apart(ws, ok, failed):
    ws.fs.write_text("d/.f", "x")
    ws.fs.mkdir("empty")
    ws.fs.symlink("d", "link")
    ws.fs.symlink("/nowhere", "lost")
    assert ok("ls") == "d/\nempty/\nlink\t-> d\nlost\t-> /nowhere"
    assert ok("ls", path="link") == ".f\t1 byte"
    assert ok("ls", path="d/.f") == "d/.f\t1 byte"
    assert ok("ls", path="lost") == "lost\t-> /nowhere"
    assert "empty directory" in ok("ls", path="empty")
    assert "No such file" in failed("ls", path="missing")


@pytest.fixture
def project(ws):
    for path in ("a.py", "src/b.py", "src/[id]/c.js", ".git/d.py", ".venv/f.py", "node_modules/e.py"):
        ws.fs.write_text(path, "one\nTwo (2)\n")


def test_find(project, ok, failed):
    assert ok("find", pattern="*.py") == "a.py\nsrc/b.py"
    assert ok("find", pattern="./*.py") == "a.py"
    assert ok("find", pattern="src/**/*.{py,js}") == "src/[id]/c.js\nsrc/b.py"
    assert ok("find", pattern="src/\\[id\\]/*") == "src/[id]/c.js"
    assert ok("find", pattern="sr?") == "src/"
    assert ok("find", pattern="*.py", path=".git") == ".git/d.py"
    assert "node_modules" in ok("find", pattern="e.py")
    assert "No such file" in failed("find", pattern="*", path="missing")


def test_grep(project, ok, failed):
    assert ok("grep", pattern="^T", include="*.py") == "a.py:2:Two (2)\nsrc/b.py:2:Two (2)"
    assert ok("grep", pattern="two (", path="a.py", literal=True, ignore_case=True) == "a.py:2:Two (2)"
    assert ok("grep", pattern="o", path="src", files_only=True) == "src/[id]/c.js\nsrc/b.py"
    assert ok("grep", pattern="one", path="node_modules") == "node_modules/e.py:1:one"
    assert "Latin-1" in ok("grep", pattern="café")
    assert "write a|b" in ok("grep", pattern="one\\|two")
    assert "No such file" in failed("grep", pattern="x", path="missing")


def test_grep_shows_the_part_of_a_long_line_that_matched(ws, ok):
    ws.fs.write_text("f", "x" * 100_000 + "needle" + "y" * 100_000)
    text = ok("grep", pattern="ne+dle")
    assert "xneedley" in text and "column 100001" in text and len(text) < 600


def test_grep_does_not_pretend_to_search_utf16(ws, failed):
    ws.fs.write_text("f", "needle", encoding="utf-16")
    assert "UTF-16" in failed("grep", pattern="needle", path="f")


@pytest.mark.parametrize(("tool", "arguments"), [("ls", {}), ("find", {"pattern": "*"}), ("grep", {"pattern": "x"})])
def test_pages_hold_everything_once(ws, ok, tool, arguments):
    for number in range(25):
        ws.fs.write_text(f"f{number:02}", "x")
    pages = [ok(tool, **arguments, offset=offset, limit=10) for offset in (1, 11, 21)]
    assert [re.findall(r"offset=(\d+)", page) for page in pages] == [["11"], ["21"], []]
    assert re.findall(r"f\d\d", "".join(pages)) == ws.fs.listdir()
    assert "number 25" in ok(tool, **arguments, offset=26)


def test_a_page_is_bounded_whatever_the_limit(ws, ok):
    ws.fs.write_text("f", ("x" * 300 + "\n") * 1000)
    text = ok("grep", pattern="x", limit=10**9)
    assert len(text) < 51_000 and f"offset={text.count('f:') + 1}," in text
