import pytest

ODD = [b"caf\xe9", b"two\nlines", b"a\\b", b"~", b"$'a'", b" edge ", b"it's\ta\x1b", "\u2028".encode(), b"\\x41\n"]


@pytest.mark.parametrize("path", ["\\workspace\\src\\a.txt", "src\\a.txt", ".\\src/a.txt", "/workspace/src\\a.txt"])
def test_backslashes_are_separators(ws, ok, path):
    ok("write", path=path, content="x")
    assert ws.fs.read_text("src/a.txt") == "x"
    assert ok("read", path=path) == "     1\tx"
    assert ok("find", pattern="src\\*.txt") == "src/a.txt"
    ok("delete", path=path)
    assert ws.fs.listdir("src") == []


def test_a_real_backslash_wins(ws, ok):
    ws.fs.write_text("a\\b/f", "odd")
    ws.fs.write_text("a/b/f", "plain")
    assert ok("read", path="a\\b/f").endswith("odd")
    ok("write", path="a\\b/new", content="")
    assert ws.fs.listdir("a\\b") == ["f", "new"]


def test_a_drive_letter_makes_no_directory(ws, failed):
    assert "drive letters" in failed("write", path="C:\\workspace\\a", content="")
    assert ws.fs.listdir() == []


def test_tools_and_commands_agree(ws, ok):
    ok("write", path="~/a", content="home ")
    ok("write", path="d/../b", content="here ")
    ok("write", path="/tmp/c", content="scratch")
    assert ws.run("cat ~/a b /tmp/c").stdout == "home here scratch"
    assert ok("find", pattern="~/*") == "/home/agent/a"


@pytest.mark.parametrize("name", ODD)
def test_an_odd_name_is_shown_so_that_it_can_be_passed_back(ws, ok, name):
    ws.fs.write_text(name + b"/" + name, "found\n")
    (entry,) = ok("ls").splitlines()
    path = ok("find", pattern="*/*")
    assert path == entry + entry[:-1]
    assert ok("grep", pattern="found") == f"{path}:1:found"
    assert ok("read", path=path) == "     1\tfound"
    assert ok("exec", command=f"cat {path}", backend="container").startswith("found\n")


def test_ordinary_names_are_left_alone(ws, ok):
    ws.fs.write_text("日本語 it's\u200d.txt", "")
    assert ok("find", pattern="*") == "日本語 it's\u200d.txt"


def test_a_name_from_macos_is_found_as_a_model_types_it(ws, ok):
    stored, typed = "Re\u0301sume\u0301s/cafe\u0301.txt", "R\u00e9sum\u00e9s/caf\u00e9.txt"
    ws.fs.write_text(stored, "one")
    ok("edit", path=typed, edits=[{"old": "one", "new": "two"}])
    assert ws.fs.read_text(stored) == "two"
    for pattern in (typed, "caf\u00e9.*", "{tea,caf\u00e9}.txt"):
        assert ok("find", pattern=pattern) == stored
    ws.fs.write_text(typed, "exact")
    assert ok("read", path=typed).endswith("exact")


def test_a_space_that_is_not_plain_is_spelt_out(ws, ok):
    ws.fs.write_text("9.41\u202fAM.txt", "shot")
    assert (path := ok("find", pattern="*")) == r"$'9.41\xe2\x80\xafAM.txt'"
    assert ok("read", path=path).endswith("shot")
