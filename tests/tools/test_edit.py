import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=300,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def edit(ws, data, *edits):
    ws.fs.write_bytes("f", data)
    named = [dict(zip(("old", "new", "all"), one, strict=False)) for one in edits]
    return ws.tools.call("edit", {"path": "f", "edits": named})


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n", "one\ntwo", "1\n2", b"\xef\xbb\xbf1\r\n2\r\nthree\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\r\nc\n", "b", "1\n2", b"a\n1\r\n2\r\nc\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\r\nb\n", "a\r\n", "a\n", b"a\nb\n"),
        (b"a\nb\n", "a\r\nb", "1\r\n2", b"1\n2\n"),
        (b"a\rb\rc", "a\nb", "1\n2", b"1\r2\rc"),
        (b"caf\xe9 \nx \ny\t\n\xff", "x\ny", "z", b"caf\xe9 \nz\t\n\xff"),
        (b"keep  \nx\nkeep\t\r\n", "keep\nx\nkeep\n", "keep\ny\nkeep\n", b"keep  \ny\nkeep\t\r\n"),
        (b"ab\na \n", "a  ", "x", b"ab\nx\n"),
        (b"a\nlast", "last\n", "end\n", b"a\nend"),
        (b"a\r\nlast", "last\n", "last\nmore\n", b"a\r\nlast\r\nmore"),
        ("\u201cq\u201d it\u2019s \u2018".encode(), "it's ", "it is ", "\u201cq\u201d it is \u2018".encode()),
        (b'say("hi")', "\u201chi\u201d", '"bye"', b'say("bye")'),
        ("'a' \u2018a\u2019".encode(), "'a'", "b", "b \u2018a\u2019".encode()),
        (b"a.*b", ".*", "\\1$&", b"a\\1$&b"),
    ],
)
def test_only_the_match_changes(ws, before, old, new, after):
    result = edit(ws, before, (old, new))
    assert ws.fs.read_bytes("f") == after, result.text


def test_the_result_is_a_unified_diff(ws):
    data = "".join(f"line {number}\n" for number in range(1, 21)).encode()
    assert edit(ws, data, ("line 20\n", "end"), ("line 2\n", "two\n2\n")).text.split("\n") == [
        *["Edited f: 2 replacements.", "--- f", "+++ f"],
        *["@@ -1,5 +1,6 @@", " line 1", "-line 2", "+two", "+2", " line 3", " line 4", " line 5"],
        *["@@ -17,4 +18,4 @@", " line 17", " line 18", " line 19", "-line 20", "+end", "\\ No newline at end of file"],
    ]


@pytest.mark.parametrize(
    ("data", "edits", "advice"),
    [
        (b"a\nb\n", [("a", "1"), ("zzz", "2")], "edits[1]"),
        (b"x\ny\nx\n", [("x", "z")], "2 places, on lines 1, 3"),
        (b"x \ny\nx\r\ny\n", [("x\ny", "z")], "2 places, on lines 1, 3"),
        (b"aaa", [("aa", "b")], "2 places, on line 1"),
        (b"x\n" * 50, [("x", "z")], "more than 10 places"),
        (b"foobar\n", [("foo ", "x")], "not found"),
        (b"a\nb\n", [("  ", "x")], "not found"),
        (b"", [("a", "x")], "empty. Use write"),
        ("total\u00a0= 1\n".encode(), [("total = 1", "x")], r'"total\u00a0= 1"'),
        ("the cafe\u0301\n".encode(), [("the caf\u00e9", "x")], r'"the cafe\u0301"'),
        (b"def f():\n\treturn total(xs)\n", [("def f():\n    return total(xs)", "")], "closest is line 2"),
        (b"import os\n\nvalue = compute(1)\n", [("value = compute(2)", "")], "     3\tvalue = compute(1)"),
        (b"a = 1\n", [("     1\ta = 1", "")], "line numbers"),
        (b"caf\xe9\n", [("caf\ufffd", "")], "not UTF-8"),
        (b"a\n", [("a", "a")], "leave it as it is"),
        ("a\n".encode("utf-16"), [("a", "b")], "UTF-16"),
        (b"a\0", [("a", "b")], "binary"),
        pytest.param(b"x" * 1000, [("x", "y" * 100_000, True)], "50 MB", id="too large"),
        pytest.param(b"x" * 200_001, [("x", "y", True)], "at most 200,000", id="too many"),
    ],
)
def test_a_failed_edit_changes_nothing_and_says_why(ws, data, edits, advice):
    result = edit(ws, data, *edits)
    assert result.is_error and advice in result.text
    assert ws.fs.read_bytes("f") == data


def test_mixing_encodings_is_pointed_out(ws):
    assert "two encodings" in edit(ws, b"caf\xe9 x", ("x", "é")).text


@pytest.mark.parametrize("folder", ["/workspace", "/tmp"])
def test_modes_and_links_survive(ws, ok, folder):
    ws.fs.write_text(f"{folder}/f", "a")
    ws.fs.chmod(f"{folder}/f", 0o750)
    ws.fs.link(f"{folder}/f", f"{folder}/hard")
    ws.fs.symlink(f"{folder}/f", "soft")
    ok("edit", path="soft", edits=[{"old": "a", "new": "b"}])
    assert (ws.fs.read_text(f"{folder}/hard"), ws.fs.stat(f"{folder}/f").mode) == ("b", 0o750)
    assert ws.fs.readlink("soft") == f"{folder}/f"


def test_edits_at_the_same_time_are_all_kept(ws, ok):
    ws.fs.write_text("f", "".join(f"<{number}>" for number in range(40)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: ok("edit", path="f", edits=[{"old": f"<{number}>", "new": "."}]), range(40)))
    assert ws.fs.read_text("f") == "." * 40


@pytest.mark.parametrize("separator", [b"\n", b" "])
def test_the_diff_of_a_big_edit_is_bounded(ws, separator):
    data = (b"some old text" + separator) * 50_000
    text = edit(ws, data, ("old", "new", True)).text
    assert ws.fs.read_bytes("f") == data.replace(b"old", b"new")
    assert "50,000 replacements" in text and "+some new text" in text and len(text) < 21_000


def test_the_diff_of_a_long_line_shows_the_change(ws):
    assert "xnewy" in edit(ws, b"x" * 50_000 + b"old" + b"y" * 50_000, ("old", "new")).text


def patched(before, diff):
    old, new, position = before.splitlines(keepends=True), [], 0
    hunks = re.findall(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@\n((?:[-+ \\].*\n)*)", diff + "\n", re.MULTILINE)
    for start, length, new_start, new_length, body in hunks:
        lines = re.findall(r"(.)(.*)\n(\\.*\n)?", body)
        removed, added = ([text + "\n" * (not cut) for mark, text, cut in lines if mark != other] for other in "+-")
        start = int(start) - bool(removed)
        new += old[position:start]
        assert start >= position and old[start : start + int(length or 1)] == removed
        assert (int(new_start) - bool(added), int(new_length or 1)) == (len(new), len(added))
        new += added
        position = start + len(removed)
    return "".join(new + old[position:])


@seeded
@given(st.lists(st.sampled_from(["a", "b\n", "c\n", "\n", "-\n" * 7]), min_size=1, max_size=16).map("".join), st.data())
def test_edits_equal_replace_and_the_diff_applies(ws, before, data):
    expected, edits = before, []
    while expected and len(edits) < 3:
        start = data.draw(st.integers(0, len(expected) - 1))
        old = expected[start : start + data.draw(st.integers(1, 6))]
        edits.append((old, data.draw(st.text("abz\n", max_size=4)), True))
        expected = expected.replace(old, edits[-1][1])
    result = edit(ws, before.encode(), *edits)
    assert (ws.fs.read_text("f"), result.is_error) == (expected, expected == before)
    if "goes on" not in result.text:
        assert patched(before, result.text) == expected


WORDS = st.sampled_from([b"", b"\xff", b" x", "\u2019".encode(), "\u201c語".encode()])
BLANKS = st.sampled_from([b"", b" ", b"\t  "])
ENDS = st.sampled_from([b"\n", b"\r\n"])


@seeded
@given(st.lists(st.tuples(WORDS, BLANKS, ENDS), min_size=1, max_size=8), st.booleans(), st.data())
def test_a_match_as_a_model_types_it_changes_no_byte_outside(ws, parts, has_bom, data):
    first = data.draw(st.integers(0, len(parts) - 1))
    last = data.draw(st.integers(first, len(parts) - 1))
    texts = [
        b"<%d>" % n + (word if word != b"\xff" or not first <= n <= last else b"") for n, (word, *_) in enumerate(parts)
    ]
    lines = [text + blanks + end for text, (_, blanks, end) in zip(texts, parts, strict=True)]
    old = b"\n".join(texts[first : last + 1]).decode().replace("\u2019", "'").replace("\u201c", '"')
    head = b"\xef\xbb\xbf" * has_bom + b"".join(lines[:first])
    tail = b"".join([*parts[last][1:], *lines[last + 1 :]])
    assert not edit(ws, head + b"".join(lines[first:]), (old, "new\ntext")).is_error
    assert ws.fs.read_bytes("f") == head + b"new" + parts[first][2] + b"text" + tail
