import re
import tracemalloc

import pytest


@pytest.mark.parametrize("data", [b"a\n\nb\n", b"a\n\nb", b"\xef\xbb\xbfa\r\n\r\nb\r\n"])
@pytest.mark.parametrize("path", ["f", "/tmp/f"])
def test_lines_are_numbered_however_they_were_saved(ws, ok, failed, data, path):
    ws.fs.write_bytes(path, data)
    assert ok("read", path=path) == "     1\ta\n     2\t\n     3\tb"
    assert ok("read", path=path, offset=3, limit=1) == "     3\tb"
    assert all("has 3 lines" in failed("read", path=path, offset=offset) for offset in (4, 99))


def test_lines_that_end_in_a_lone_cr_are_pointed_out(ws, ok):
    ws.fs.write_bytes("f", b"a\rb\r")
    assert "lone CR" in ok("read", path="f")


def test_following_the_advice_reads_every_line_once(ws, ok):
    lines = [f"{number} " + "é" * (number % 90) for number in range(9000)]
    ws.fs.write_text("f", "\n".join(lines))
    seen, offset = [], 1
    while offset:
        text = ok("read", path="f", offset=offset, limit=10**6)
        assert len(text) < 51_000
        seen += re.findall(r"^ *\d+\t(.*)", text, re.MULTILINE)
        offset = sum(map(int, re.findall(r"offset=(\d+)", text)))
    assert seen == lines


def test_a_long_line_can_be_read_to_its_end(ws, ok, failed):
    line = "".join(f"{number}語" for number in range(30_000))
    ws.fs.write_text("f", f"first\n{line}\r\nlast")
    seen, column = "", 1
    while column:
        shown = ok("read", path="f", offset=2, column=column)
        assert shown.endswith("\n     3\tlast")
        seen += re.match(r" *2\t([\d語]+)", shown)[1]
        column = sum(map(int, re.findall(r"column=(\d+)", shown)))
    assert seen == line
    assert "line 1 has 5 characters" in failed("read", path="f", column=6)


def test_a_crlf_across_two_pieces_is_one_line_end(ws, ok):
    ws.fs.write_bytes("f", b"x" * 65_535 + b"\r\ny")
    assert ok("read", path="f", column=65_535) == "     1\tx\n     2\ty"


def test_an_enormous_line_costs_little_memory(ws, ok):
    ws.fs.write_bytes("f", b"x" * 40_000_000 + b"\nend\n")
    tracemalloc.start()
    try:
        assert ok("read", path="f").endswith("column=2001]\n     2\tend")
        assert ok("read", path="f", offset=2) == "     2\tend"
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_what_is_not_plain_text_is_named(ws, ok, failed):
    ws.fs.write_bytes("d/empty", b"")
    ws.fs.write_bytes("binary", b"\x7fELF\0\0")
    ws.fs.write_text("wide", "hello", encoding="utf-16")
    ws.fs.write_text("latin", "café", encoding="latin-1")
    assert "is empty" in ok("read", path="d/empty")
    assert "Use ls" in failed("read", path="d")
    assert "binary file of 6 bytes" in failed("read", path="binary")
    assert "iconv -f UTF-16" in failed("read", path="wide")
    assert "not UTF-8" in ok("read", path="latin")
    assert failed("read", path="missing").startswith("missing: No such file")


@pytest.mark.parametrize(
    ("kind", "magic"),
    [
        ("png", b"\x89PNG\r\n\x1a\n"),
        ("jpeg", b"\xff\xd8\xff\xe0"),
        ("gif", b"GIF89a"),
        ("webp", b"RIFF\n\0\0\0WEBPVP8 "),
    ],
)
def test_images_are_known_by_content(ws, failed, kind, magic):
    data = magic + bytes(range(256)) * 100
    ws.fs.write_bytes("picture.txt", data)
    (image,) = ws.tools.call("read", {"path": "picture.txt"}).images
    assert (image.media_type, image.data) == (f"image/{kind}", data)
    ws.fs.write_bytes("big", magic + bytes(4_000_000))
    assert "smaller copy" in failed("read", path="big")


def test_text_that_looks_like_an_image_is_text(ws, ok):
    ws.fs.write_text("a.gif", "GIF89a is a format")
    assert ok("read", path="a.gif").endswith("is a format")
