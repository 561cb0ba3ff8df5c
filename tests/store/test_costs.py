"""What common work costs, in counts that noise cannot touch."""

import threading
from contextlib import contextmanager

import workstead
from workstead._store import CHUNK_SIZE
from workstead.backends import Container

FILE = 0o100644


@contextmanager
def statements(ws):
    """The SQL of this thread, and so not that of the audit's drain."""
    seen, thread, database = [], threading.get_ident(), ws._ledger.store.database
    with database.lock:  # changing the callback under a statement of the drain's would deadlock
        database._connection.set_trace_callback(lambda sql: seen.extend([sql] * (threading.get_ident() == thread)))
    try:
        yield seen
    finally:
        with database.lock:
            database._connection.set_trace_callback(None)


def test_a_warm_run_that_changes_nothing(home):
    with workstead.open("warm", home=home, backends=[Container(sleep_after=60)]) as ws:
        ws.run("true")
        with statements(ws) as seen:
            assert ws.run("true").exit_code == 0
    assert len(seen) <= 18 and seen.count("COMMIT") <= 3, seen
    assert "PRAGMA synchronous = FULL" not in seen


def test_new_files_are_written_many_to_a_statement(home):
    with workstead.open("many", home=home, backends=[Container(sleep_after=60)]) as ws:
        ws.run("true")
        with statements(ws) as seen:
            assert len(ws.run("mkdir d; for i in $(seq 999); do echo $i > d/$i; done; echo >> d/1").changes) == 1000
    assert len(seen) <= 200


def test_the_changes_of_a_new_tree_take_no_query_for_each_file(ws):
    stage = ws._ledger.store.stage()
    top = stage.create(stage.find(b"/workspace"), b"top", 0o40755)
    for number in range(100):
        stage.create(stage.create(top, b"%d" % number, 0o40755), b"f", FILE, [b"text"])
    with statements(ws) as seen:
        assert sum(delta.kind == "added" for delta in stage.deltas()) == 201
    assert len(seen) <= 5


def stored(ws, stage):
    ws._ledger.commit(stage, lambda _: ws._ledger.new_step("write"))
    return ws._ledger.store.database.query("SELECT total(length(data)) FROM chunks")[0][0]


def test_a_stream_for_each_append_stores_only_the_result(ws):
    stage = ws._ledger.store.stage()
    node = stage.create(stage.find(b"/workspace"), b"log", FILE, [b"start\n"])
    for _ in range(500):
        with stage.open(stage.node(node.ino)) as stream:
            stream.seek(0, 2)
            stream.write(b"a line\n")
            stage.set_content(node, *stream.seal())
    assert stored(ws, stage) == 3506
    assert ws.fs.read_text("log") == "start\n" + "a line\n" * 500


def test_closing_a_stream_takes_no_chunk_from_another(ws):
    stage = ws._ledger.store.stage()
    node = stage.create(stage.find(b"/workspace"), b"f", FILE, [b"same"])
    empty = stage.create(stage.find(b"/workspace"), b"g", FILE)
    with stage.open(empty) as writer, stage.open(node) as other:
        writer.write(bytes(CHUNK_SIZE) + b"same")
        sealed = writer.seal()
        stage.write(node, [b"new"])
        other.write(b"else")
        other.seal()
    stage.set_content(empty, *sealed)
    stored(ws, stage)
    assert ws.fs.read_bytes("g") == bytes(CHUNK_SIZE) + b"same"
