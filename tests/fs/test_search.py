import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workstead import InvalidArgumentError, Match
from workstead._fs import search
from workstead._fs.search.lines import Searcher
from workstead._store import CHUNK_SIZE


@pytest.fixture
def fs(ws):
    for path in ("a.py", ".hidden.py", "src/b.py", "src/c.txt", "src/deep/d.py", "app/[id].ts", ".git/config"):
        ws.fs.write_text(path, f"first\nneedle in {path}\n")
    ws.fs.symlink("src", "link")
    return ws.fs


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("*.py", ".", [".hidden.py", "a.py"]),
        ("**/*.py", ".", [".hidden.py", "a.py", "src/b.py", "src/deep/d.py"]),
        ("*.py", "src", ["src/b.py"]),
        ("./*.py", "./src/", ["src/b.py"]),
        ("*.py", "/workspace/src", ["/workspace/src/b.py"]),
        ("/workspace/src/*.py", "app", ["/workspace/src/b.py"]),
        ("src/**", ".", ["src/b.py", "src/c.txt", "src/deep", "src/deep/d.py"]),
        ("*/", ".", [".git", "app", "link", "src"]),
        ("*/b.py", ".", ["link/b.py", "src/b.py"]),
        ("link/?.txt", ".", ["link/c.txt"]),
        ("src/[a-b].*", ".", ["src/b.py"]),
        ("src/[!b].*", ".", ["src/c.txt"]),
        ("src/[^b].*", ".", ["src/c.txt"]),
        ("[[:lower:]].py", ".", ["a.py"]),
        ("{src/**/,src/deep/}d.{py,t{xt,s}}", ".", ["src/deep/d.py"]),
        (r"app/\[id\].*", ".", ["app/[id].ts"]),
        ("app/[[]id].ts", ".", ["app/[id].ts"]),
        ("../a.*", "src", ["src/../a.py"]),
        ("s*/../a.py", ".", ["src/../a.py"]),
        ("a.py", ".", ["a.py"]),
        ("missing/*", ".", []),
        ("a.py/*", ".", []),
        ("{a.py", ".", []),
    ],
)
def test_glob(fs, pattern, path, expected):
    assert fs.glob(pattern, path) == expected
    assert all(map(fs.exists, expected))


@pytest.mark.parametrize(
    ("pattern", "path", "error"),
    [
        ("*", "missing", FileNotFoundError),
        ("*", "a.py", NotADirectoryError),
        ("/etc/*", ".", PermissionError),
        ("../*", ".", PermissionError),
        ("", ".", InvalidArgumentError),
        ("[z-a]", ".", InvalidArgumentError),
        ("{a,b}" * 40, ".", InvalidArgumentError),
    ],
)
def test_glob_refuses(fs, pattern, path, error):
    with pytest.raises(error):
        fs.glob(pattern, path)


def test_glob_work_does_not_multiply(ws):
    ws.fs.write_text("d/" * 40 + "a" * 200, "")
    for name in "uvwxyz":
        ws.fs.symlink(".", name)
    assert ws.fs.glob("**/" + "*a" * 40 + "b") == []
    assert ws.fs.glob("**/d/" * 20 + "missing") == []
    assert ws.fs.glob("*/" * 30 + "missing") == []


def test_skipped_directories_are_searched_only_when_named(ws, fs):
    view = ws._ledger.reading()
    assert list(search.glob(view, "**/config", skip_directories={".git"})) == []
    assert [path for path, _ in search.glob(view, ".git/*", skip_directories={".git"})] == [".git/config"]
    assert list(search.grep(view, "config", skip_directories={".git"})) == []
    assert len(list(search.grep(view, "config", ".git", skip_directories={".git"}))) == 1


def test_grep_paths_and_options(fs):
    assert fs.grep("needle", "a.py") == [Match("a.py", 2, "needle in a.py")]
    assert fs.grep("needle", "a.py", include="*.txt") == []
    assert [match.path for match in fs.grep("needle", "src")] == ["src/b.py", "src/c.txt", "src/deep/d.py"]
    assert [match.path for match in fs.grep("needle", include="*.{txt,ts}")] == ["app/[id].ts", "src/c.txt"]
    assert [match.path for match in fs.grep("needle", "src", include="deep/*")] == ["src/deep/d.py"]
    assert len(fs.grep("NEEDLE", ignore_case=True, limit=2)) == 2
    assert [match.path for match in fs.grep("[id]", literal=True)] == ["app/[id].ts"]


@pytest.mark.parametrize("path", ["f", "/tmp/f"])
@pytest.mark.parametrize(
    ("content", "pattern", "expected"),
    [
        (b"\xef\xbb\xbfone\r\ntwo\r\n", "^(one|two)$", [(1, "one"), (2, "two")]),
        (b"one\ntwo", "o$", [(2, "two")]),
        (b"one\n\n", "^$", [(2, "")]),
        (b"", "", []),
        (b"caf\xe9 x\n", "x", [(1, "caf\ufffd x")]),
        ("a\u2028b\x0c\n日本\n".encode(), r"\p{Han}+", [(2, "日本")]),
        (b"x\0\nx\n", "x", []),
        (b"a\nb\n", r"a\sb", []),
        (b'f"{e}"\nf"x"\n', 'f"{e}"', [(1, 'f"{e}"')]),
    ],
)
def test_grep_content(ws, path, content, pattern, expected):
    ws.fs.write_bytes(path, content)
    assert [match[1:] for match in ws.fs.grep(pattern, path)] == expected


@pytest.mark.parametrize("shift", range(5))
def test_grep_across_chunks(ws, shift):
    long = "x" * (2 * CHUNK_SIZE - 3 - shift) + "é"
    ws.fs.write_text("f", f"a\n{long}\r\né\n")
    assert ws.fs.grep("é$") == [Match("f", 2, long), Match("f", 3, "é")]


@pytest.mark.parametrize("pattern", ["(", "a\nb", "((a{1000}){1000}){1000}", "(" * 5000 + ")" * 5000, "(a|aa)+$"])
def test_grep_refuses_bad_large_and_slow_patterns(ws, pattern):
    ws.fs.write_text("f", "a" * 80 + "!\n")
    with pytest.raises(InvalidArgumentError):
        ws.fs.grep(pattern)


ATOMS = ["a", "b", "^", "$", r"\s", r"\s*+", "[^a]*", r"\A", r"\Z", r"\b", r"(?!\s)", r"(?<!\s)", ".*", "|"]


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from(ATOMS), max_size=4).map("".join), st.lists(st.text("ab ", max_size=3), max_size=6))
def test_grep_agrees_with_matching_each_line(pattern, lines):
    found = Searcher(pattern, ignore_case=False, literal=False).matches("f", [f"{line}\n".encode() for line in lines])
    whole = Searcher(pattern, ignore_case=False, literal=False).matches(
        "f", ["".join(f"{line}\n" for line in lines).encode()]
    )
    expected = [Match("f", number, line) for number, line in enumerate(lines, 1) if re.search(pattern, line)]
    assert list(found) == list(whole) == expected
