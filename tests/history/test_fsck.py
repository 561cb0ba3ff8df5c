import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import workstead
from helpers import cli, folder_of
from workstead._store.schema import LIVE

CONTENT = b"the content of a file, to be found in the database"


def ino(name):
    return f"(SELECT ino FROM entries WHERE name = CAST('{name}' AS BLOB))"


def set_inode(name, assignment):
    return f"UPDATE inodes SET {assignment} WHERE ino = {ino(name)}"


VIOLATIONS = [
    (1, f"INSERT INTO entries SELECT parent, name, born, born + 1, ino FROM entries WHERE ino = {ino('f')}"),
    (1, f"UPDATE inodes SET born = died WHERE died < {LIVE}"),
    (2, f"UPDATE entries SET name = CAST('other' AS BLOB) WHERE ino = {ino('agent')}"),
    *[(3, f"UPDATE entries SET name = x'{name.hex()}' WHERE ino = {ino('f')}") for name in (b"", b"..", b"a/b", b"\0")],
    (4, f"DELETE FROM inodes WHERE ino = {ino('f')}"),
    (4, f"UPDATE entries SET parent = {ino('f')} WHERE ino = {ino('l')}"),
    (4, f"DELETE FROM inodes WHERE ino = {ino('old')} AND died < {LIVE}"),
    (5, f"DELETE FROM entries WHERE ino = {ino('f')}"),
    (5, f"UPDATE entries SET parent = ino WHERE ino = {ino('d')}"),
    (6, set_inode("f", "links = 2")),
    (6, f"INSERT INTO entries SELECT parent, x'78', born, died, ino FROM entries WHERE ino = {ino('d')}"),
    (7, set_inode("f", f"mode = {0o010644}")),
    (8, set_inode("d", "size = 1")),
    (8, set_inode("l", "size = 99")),
    (9, set_inode("f", "size = size + 1")),
    (9, set_inode("f", "size = 0")),
    (10, f"DELETE FROM chunks WHERE data = x'{CONTENT.hex()}'"),
    (10, "UPDATE chunks SET data = CAST(upper(data) AS BLOB)"),
    (11, "DELETE FROM steps WHERE revision = (SELECT max(revision) FROM steps)"),
    (11, "INSERT INTO snapshots VALUES ('id', NULL, 99, 0)"),
]


@pytest.fixture
def furnished(ws):
    ws.fs.write_bytes("d/f", CONTENT)
    ws.fs.symlink("d", "l")
    ws.fs.write_text("old", "first")
    ws.fs.write_text("old", "second")
    assert workstead.Home().fsck("acme/test") == []
    return ws


def flip_a_byte_of_the_content(path):
    data = bytearray(path.read_bytes())
    data[data.index(CONTENT) + 5] ^= 1
    path.chmod(0o600)
    path.write_bytes(data)


@pytest.mark.parametrize(("rule", "sql"), VIOLATIONS, ids=[str(rule) for rule, _ in VIOLATIONS])
def test_a_broken_rule_is_named(furnished, home, rule, sql):
    furnished.close()
    with closing(sqlite3.connect(folder_of(home) / "workspace.db", isolation_level=None)) as connection:
        assert connection.execute(sql).rowcount
    assert f"Rule {rule}" in [problem.partition(":")[0] for problem in workstead.Home().fsck("acme/test")]


def test_every_rule_of_the_format_is_tested():
    numbers = re.findall(r"^(\d+)\. ", (Path(__file__).parents[2] / "docs/format.md").read_text(), re.MULTILINE)
    assert set(map(int, numbers)) == {rule for rule, _ in VIOLATIONS} | {12}


def test_a_flipped_byte_in_a_chunk_is_found_and_left_alone(furnished, home):
    furnished.close()
    flip_a_byte_of_the_content(database := folder_of(home) / "workspace.db")
    before, done = database.read_bytes(), cli("fsck", "acme/test")
    assert done.returncode == 1 and done.stdout.startswith(b"Rule 10") and database.read_bytes() == before


def test_a_flipped_byte_in_a_layer_is_found_and_never_read(furnished, home, tmp_path):
    furnished.fork("fork").close()
    flip_a_byte_of_the_content(next(home.glob("layers/*.db")))
    assert [problem[:7] for problem in workstead.Home().fsck("fork")] == ["Rule 12", "Rule 10"]
    with workstead.open("fork") as fork, pytest.raises(workstead.FormatError, match="altered"):
        fork.fs.read_bytes("d/f")
    with pytest.raises(workstead.FormatError, match="altered"):
        workstead.Home().archive("fork", tmp_path / "archive")


def test_a_wrecked_page_of_a_layer_is_blamed_on_the_layer(furnished, home):
    furnished.fork("fork").close()
    (layer := next(home.glob("layers/*.db"))).chmod(0o600)
    with layer.open("r+b") as file:
        file.seek(3 * 4096)
        file.write(b"\xff" * 4096)
    assert workstead.Home().fsck("fork")[0].startswith("Rule 12")
