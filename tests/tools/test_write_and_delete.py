def test_write_is_exact_and_makes_parents(ws, ok):
    assert ok("write", path="a/b/c", content="\ufeffé\r\nx") == "Created a/b/c (8 bytes)."
    assert ws.fs.read_bytes("a/b/c") == "\ufeffé\r\nx".encode()
    assert ok("write", path="a/b/c", content="") == "Replaced a/b/c (0 bytes)."
    assert ws.fs.read_bytes("a/b/c") == b""


def test_write_takes_50_mb_counted_in_bytes(ws, ok, failed):
    assert "50 MB" in failed("write", path="d/f", content="é" * 25_000_001)
    assert ws.fs.listdir() == []
    ok("write", path="f", content="x" * 50_000_000)
    assert ws.fs.stat("f").size == 50_000_000


def test_delete_needs_recursive_for_a_full_directory(ws, ok, failed):
    ws.fs.write_text("d/f", "")
    ws.fs.symlink("d", "link")
    ok("delete", path="link", recursive=True)
    assert "recursive=true" in failed("delete", path="d")
    assert "cannot be moved or deleted" in failed("delete", path=".", recursive=True)
    assert ws.fs.exists("d/f")
    ok("delete", path="d", recursive=True)
    assert ws.fs.listdir() == []
    assert "No such file" in failed("delete", path="d")
