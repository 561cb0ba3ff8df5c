import errno

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workstead
from helpers import eventually, folder_of, on_both_channels

MIB = 1 << 20
FILL = "for i in $(seq 2000); do head -c 1000000 /dev/zero > {}/f$i; sleep 0.002; done; echo finished"


def on_disk(home):
    return sum(path.lstat().st_blocks * 512 for path in folder_of(home).rglob("*"))


def assert_refused(result, quota):
    assert (result.status, result.exit_code, result.changes) == ("refused", 126, [])
    assert quota in result.stderr and "lost" not in result.stderr and "finished" not in result.stdout


def test_a_file_is_never_saved_cut_short(ws, run, denials):
    ws.policy.set(max_file_bytes=10)
    assert run("printf 0123456789 > full").exit_code == 0
    for source in ("echo 1 > small; seq 100000 > big; true", "echo x >> full"):
        assert_refused(run(source), "max_file_bytes")
    assert ws.fs.listdir() == ["full"] and ws.fs.read_text("full") == "0123456789"
    assert ("write", "/workspace/big") in denials()


def test_the_file_limit_binds_tmp_and_can_be_raised_again(ws, run):
    ws.policy.set(max_file_bytes=1000)
    result = run("seq 100000 > /tmp/big")
    assert result.exit_code != 0 and "max_file_bytes" in result.stderr
    ws.policy.set(max_file_bytes=None)
    assert run("seq 100000 > big").exit_code == 0


def test_a_file_from_before_the_limit_can_be_moved_and_removed(ws, run):
    ws.fs.write_bytes("big", bytes(1000))
    ws.policy.set(max_file_bytes=10, max_total_bytes=10, max_run_bytes=10)
    assert run("mv big moved").exit_code == 0
    assert_refused(run("cp moved copy"), "max_")
    assert run("rm moved").exit_code == 0


def test_every_way_of_writing_through_fs(ws, tmp_path):
    (tmp_path / "big").write_bytes(bytes(2000))
    ws.fs.write_bytes("old", bytes(2000))
    ws.policy.set(max_file_bytes=1000)

    def stream(act, path="new"):
        with ws.fs.open(path, "wb") as file:
            act(file)

    for write in (
        lambda: ws.fs.write_bytes("new", bytes(1001)),
        lambda: ws.fs.import_from(tmp_path / "big", "new"),
        lambda: ws.fs.copy("old", "new"),
        lambda: stream(lambda file: file.write(bytes(MIB))),
        lambda: stream(lambda file: file.truncate(1 << 39)),
        lambda: stream(lambda file: file.write(bytes(MIB)), "/tmp/new"),
    ):
        with pytest.raises(OSError, match="max_file_bytes") as caught:
            write()
        assert caught.value.errno == errno.EFBIG and ws.fs.listdir() == ["old"]


def test_the_workspace_quota_counts_what_is_there_now(ws, run):
    ws.policy.set(max_total_bytes=1000)
    ws.fs.write_bytes("a", bytes(600))
    assert_refused(run("cp a b"), "max_total_bytes")
    with ws.fork("acme/fork") as fork, pytest.raises(OSError, match="max_total_bytes"):
        fork.fs.write_bytes("b", bytes(600))
    ws.fs.link("a", "same")
    assert run("rm a same; seq 200 > b").exit_code == 0


def test_the_run_quota_starts_afresh_and_includes_tmp(ws, run):
    ws.policy.set(max_run_bytes=1000)
    assert run("seq 200 > a").exit_code == run("seq 200 >> a").exit_code == 0
    assert_refused(run("seq 200 > b; seq 200 > c"), "max_run_bytes")
    assert_refused(run("seq 200 > b; seq 200 > /tmp/c"), "max_run_bytes")
    ws.fs.write_bytes("not a run", bytes(5000))


@pytest.mark.parametrize(
    ("quota", "source"),
    [
        ("max_total_bytes", FILL.format("/workspace")),
        ("max_total_bytes", FILL.format("/tmp")),
        ("max_run_bytes", FILL.format("/home/agent")),
        ("max_run_bytes", FILL.format("/tmp")),
        ("max_total_bytes", "exec 3>f; rm f; " + FILL.replace("> {}/f$i", ">&3")),
        ("max_total_bytes", "fallocate -l 100M /tmp/a; sleep 5; echo finished"),
        ("max_total_bytes", "for i in $(seq 500); do truncate -s 2G f$i; done"),
    ],
    ids=["workspace", "tmp", "run", "run in tmp", "deleted file", "all at once", "sparse files"],
)
@on_both_channels
def test_a_container_run_is_stopped_before_it_fills_the_disk(ws, home, quota, source):
    ws.fs.write_text("/tmp/earlier", "kept")
    ws.run("sleep 0.05")
    ws.policy.set(**{quota: 20 * MIB})
    assert_refused(ws.run(source, backend="container"), quota)
    assert on_disk(home) < 15 * MIB
    assert ws.run("cat /tmp/earlier; ls", backend="container").stdout == "kept"


@pytest.mark.parametrize("quota", ["max_total_bytes", "max_run_bytes"])
@on_both_channels
def test_so_is_a_background_process(ws, home, denials, quota):
    ws.policy.set(**{quota: 20 * MIB})
    ws.run(f"(until [ -e /tmp/go ]; do sleep 0.01; done; {FILL.format('.')}) >/dev/null 2>&1 &")
    ws.fs.write_text("/tmp/go", "")
    eventually(denials)
    assert quota in ws.run("true", backend="container").notices[0]
    assert ws.fs.listdir() == [] and on_disk(home) < 10 * MIB


@on_both_channels
def test_tmp_is_left_alone_unless_it_was_the_cause(ws):
    ws.fs.write_text("/tmp/log", "1\n")
    ws.policy.set(max_run_bytes=MIB)
    assert_refused(ws.run("echo 2 >> /tmp/log; head -c 2M /dev/zero > big", backend="container"), "max_run_bytes")
    result = ws.run("echo 3 >> /tmp/log; head -c 2M /dev/zero > /tmp/big", backend="container")
    assert "/tmp/big had to be removed" in result.stderr
    assert ws.fs.listdir("/tmp") == ["log"] and ws.fs.read_text("/tmp/log") == "1\n2\n3\n"


@on_both_channels
def test_what_the_application_puts_in_tmp_is_not_the_runs(ws):
    ws.policy.set(max_run_bytes=MIB)
    run = ws.runtime.exec("echo ready; until [ -e /tmp/go ]; do sleep 0.01; done", backend="container")
    next(iter(run))
    ws.fs.write_bytes("/tmp/go", b"x" * (2 * MIB))
    assert run.result().status == "completed"


def test_an_import_is_judged_by_where_it_ends_up(ws, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_bytes(bytes(600))
    ws.policy.set(hidden=[".*"], max_total_bytes=1000)
    for _ in range(2):
        ws.fs.import_from(tmp_path / "in", "there")
    (tmp_path / "in/sub").mkdir()
    (tmp_path / "in/sub/.env").touch()
    with pytest.raises(PermissionError, match=r"/workspace/there/sub/\.env is hidden"):
        ws.fs.import_from(tmp_path / "in", "there")


def test_an_isolate_cannot_fill_tmp(ws):
    ws.policy.set(max_total_bytes=20 * MIB)
    ws.fs.write_bytes("piece", b"x" * (5 * MIB))
    results = [ws.run(f"cat piece > /tmp/{number}", backend="shell") for number in range(6)]
    assert results[0].exit_code == 0
    assert_refused(results[-1], "/tmp would pass")


def test_history_is_bounded_too(ws, monkeypatch):
    monkeypatch.setattr("workstead._policy.rules._LEAST_HISTORY", 0)
    ws.policy.set(max_total_bytes=MIB)
    with pytest.raises(OSError, match="workstead gc"):
        for number in range(20):
            ws.fs.write_bytes("same", bytes([number]) * 250_000 + bytes([number + 100]) * 250_000)
    ws.fs.remove("same")


COMMANDS = st.sampled_from(
    ["seq 50 > a", "seq 9 >> a", "ln a b", "rm -f a", "mkdir -p d; cp a d", "rm -rf d", "mv b a", "ln -s a l", "undo"]
)


@settings(max_examples=15, derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(COMMANDS, st.sampled_from(["shell", "container"])), max_size=8))
def test_the_stored_total_is_the_sum_of_the_files(tmp_path_factory, commands):
    with workstead.open("sum", home=tmp_path_factory.mktemp("home")) as ws:
        ws.fs.write_text("first", "1")
        for source, backend in commands:
            ws.history.undo(ws.history.steps()[-1]) if source == "undo" else ws.run(source, backend=backend)
        for store in (ws._ledger.store, (fork := ws.fork("fork"))._ledger.store):
            tree = store.tree()
            sizes = {node.ino: node.size for _, node in tree.descendants(b"", tree.root)}
            assert store.steps.bytes_at(tree.revision) == sum(sizes.values())
        fork.close()


@on_both_channels
def test_checkpoints_count_towards_a_run_and_pass_over_what_is_only_in_the_way_for_now(ws, monkeypatch):
    monkeypatch.setattr("workstead._fs.mirror.mirror.CHECKPOINT_SECONDS", 0.05)
    ws.policy.set(max_run_bytes=1000, allowed_suffixes=[".md"])
    assert ws.run("touch a.tmp; sleep 0.3; mv a.tmp a.md", backend="container").status == "completed"
    source = "seq 200 > b.md; until [ -e /tmp/go ]; do sleep 0.01; done; seq 200 > c.md"
    run = ws.runtime.exec(source, backend="container")
    eventually(lambda: ws.fs.exists("b.md"))
    ws.fs.write_text("/tmp/go", "")
    assert run.result().status == "refused" and "since its last checkpoint" in run.result().stderr
    assert ws.fs.listdir() == ["a.md", "b.md"]
