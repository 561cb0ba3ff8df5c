"""What goes to the bucket for each change, and what is left there."""

import os
import random
import re
import sqlite3
from contextlib import closing

import pytest

from fleet.nodes import kill, metric
from helpers import eventually, stored_tree
from workstead import UnavailableError
from workstead._fleet.compaction import MOST_SMALL_PARTS
from workstead._store import changes, schema


def rows_in(node, name="acme/w"):
    """All of them, but for what opening it adds."""
    [path] = node.home.glob(f"fleets/*/workspaces/{name}/workspace.db")
    with closing(sqlite3.connect(path)) as database:
        queries = {table: f"SELECT * FROM {table}" for table in changes.KEYS.keys() - {"counters", "outbox"}}
        queries |= {"chunks": "SELECT digest, data FROM chunks", "meta": "SELECT * FROM meta WHERE key != 'audit'"}
        return {table: set(database.execute(sql)) for table, sql in queries.items()}


def test_every_table_is_followed():
    assert set(re.findall(r"CREATE TABLE (\w+)", schema._TABLES)) == changes.KEYS.keys()


@pytest.mark.parametrize("size", [1, 900, 5000])
@pytest.mark.parametrize("how", ["write", "append", "edit", "run"])
def test_a_small_change_to_a_large_workspace_costs_little(shared, project, how, size):
    ws, chance = shared.nodes[0].client.open(f"{project}/w"), random.Random(size)
    ws.fs.write_text("large", large := chance.randbytes(300_000).hex())
    for number in range(4):
        ws.audit.verify()  # the last one's records are sent apart from it
        text, before = chance.randbytes(size).hex()[:size], len(shared.bucket.requests)
        if how == "run":
            ws.run(f"echo {text} > f{number}")
        elif how == "append":
            with ws.fs.open("large", "a") as file:
                file.write(text)
        elif how == "edit":
            ws.fs.write_text("large", large := large[:1000] + text + large[1000 + size :])
        else:
            ws.fs.write_text(f"f{number}", text)
        sent = [each for each in shared.bucket.requests[before:] if f"/{project}!" in each.key]
        ws.audit.verify()
        # A slow machine may get as far as sending its audit record, which is a commit of its own.
        own = sent[: [index for index, each in enumerate(sent) if each.is_a_commit][how == "run"] + 1]
        assert len(own) <= 3 and sum(each.size for each in own) <= 4 * size + 4096


def test_a_small_change_to_a_large_file_costs_little(fleet):
    first, content = fleet.start(lease=8), random.Random(0).randbytes(40 << 20)
    (source := first.client.open("acme/source")).fs.write_bytes("f", content := content + b"tail" * 100)
    ws = source.fork("acme/w")
    for _ in range(3):  # the first builds on the template's, and the others on their own
        ws.audit.verify()
        before = len(fleet.bucket.requests)
        with ws.fs.open("f", "ab") as file:
            file.write(b"more")
        ws.audit.verify()
        assert sum(each.size for each in fleet.bucket.requests[before:] if "!w" in each.key) <= 4096
    kill(first)
    second = fleet.start()
    assert second.client.open("acme/w").fs.read_bytes("f") == content + b"more" * 3
    assert rows_in(second) == rows_in(first)


def test_the_heirs_database_is_the_owners_row_for_row(fleet):
    first, chance = fleet.start(lease=4), random.Random(0)
    (source := first.client.open("acme/source")).fs.write_bytes("f0", chance.randbytes(400_000))
    ws = source.fork("acme/w")
    for number in range(150):
        path, piece = f"f{chance.randrange(4)}", chance.randbytes(chance.choice([0, 5, 700, 3000, 300_000]))
        old = ws.fs.read_bytes(path) if ws.fs.exists(path) else b""
        cut = chance.randint(0, len(old))
        match chance.randrange(12):
            case 0 if old:
                ws.fs.remove(path)
            case 1 if old:
                ws.fs.rename(path, f"f{chance.randrange(4)}")
            case 2:
                ws.history.snapshot(f"s{number}")
            case 3:
                ws.run(f"n = {number}", backend="python")
            case 4:
                with fleet.bucket.failing(lambda request: request.is_a_commit), pytest.raises(UnavailableError):
                    ws.fs.write_bytes("refused", piece)
            case 5 | 6:
                ws.fs.write_bytes(path, (old + piece)[:900_000])
            case _:
                ws.fs.write_bytes(path, (old[:cut] + piece + old[cut + chance.randrange(9) :])[:900_000])
    assert metric(first, "compactions_total") > 0
    tree, known = stored_tree(ws), ws.audit.verify().hash
    kill(first)
    second = fleet.start()
    ws = second.client.open("acme/w")
    assert stored_tree(ws) == tree
    assert rows_in(second) == rows_in(first)
    assert second.client.fsck("acme/w") == ws.audit.verify(known).problems == []


def test_compaction_bounds_the_objects_and_gives_space_back(fleet):
    node = fleet.start("--hibernate-after", 0)
    ws = node.client.open("acme/w")
    for number in range(3 * MOST_SMALL_PARTS):
        ws.fs.write_bytes("f", last := os.urandom(40_000 + number))
    eventually(lambda: len(fleet.bucket.sizes("parts/")) <= MOST_SMALL_PARTS + 4)
    assert sum(fleet.bucket.sizes("parts/").values()) > 3_000_000
    eventually(lambda: node.client.gc(keep_steps=1, keep_seconds=0).steps_forgotten)
    assert sum(fleet.bucket.sizes("parts/").values()) < 200_000
    node.process.terminate()
    ws = fleet.start().client.open("acme/w")
    assert ws.fs.read_bytes("f") == last
    assert len(ws.audit.records(op="write")) == 3 * MOST_SMALL_PARTS
