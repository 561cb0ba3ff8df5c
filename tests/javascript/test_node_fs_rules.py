"""node:fs under policy, the gate, quotas and its own limits, and where it parts from Node."""

import pytest

import workstead
from workstead.backends import JavaScript
from workstead.backends._javascript.calls import budget

WAYS_TO_CHANGE = [
    "fs.writeFileSync('kept/a.txt', 'x')",
    "fs.appendFileSync('kept/a.txt', 'x')",
    "fs.writeSync(fs.openSync('kept/a.txt', 'r+'), 'x')",
    "fs.truncateSync('kept/a.txt')",
    "fs.copyFileSync('other.txt', 'kept/a.txt')",
    "fs.cpSync('other.txt', 'kept/new.txt')",
    "fs.renameSync('kept/a.txt', 'moved.txt')",
    "fs.linkSync('kept/a.txt', 'second.txt')",
    "fs.rmSync('kept', { recursive: true })",
    "fs.mkdirSync('kept/x/y', { recursive: true })",
    "fs.chmodSync('kept/a.txt', 0o777)",
    "fs.fchmodSync(fs.openSync('kept/a.txt'), 0o777)",
    "fs.accessSync('kept/a.txt', fs.constants.W_OK)",
]


def run(ws, expression, **options):
    source = f"""
        import fs from "node:fs";
        export default async () => {{
          try {{ return await ({expression}); }} catch ({{ code, message }}) {{ return {{ code, message }}; }}
        }};
    """
    return ws.run(source, backend="javascript", **options)


def fill(ws):
    ws.fs.write_text("kept/a.txt", "kept")
    ws.fs.write_text("other.txt", "other")


@pytest.mark.parametrize("change", WAYS_TO_CHANGE)
def test_a_read_only_path_refuses_with_the_reason(ws, change):
    fill(ws)
    ws.policy.set(read_only=["kept"])
    result = run(ws, change)
    assert result.value["code"] == "EACCES" and "policy: /workspace/kept" in result.value["message"]
    assert not result.changes
    assert any(record.outcome == "denied" for record in ws.audit.records())


def test_a_read_only_backend_changes_nothing():
    with workstead.open("ro", backends=[JavaScript(read_only=True)]) as ws:
        fill(ws)
        assert {run(ws, change).value["code"] for change in WAYS_TO_CHANGE} == {"EROFS"}
        assert run(ws, "fs.readFileSync('kept/a.txt', 'utf8')").value == "kept"


def test_a_hidden_path_looks_absent(ws):
    fill(ws)
    ws.policy.set(hidden=["a.txt"])
    assert run(ws, "fs.readdirSync('.', { recursive: true })").value == ["kept", "other.txt"]
    for call in ("readFileSync(P)", "statSync(P)", "openSync(P)", "realpathSync(P)", "copyFileSync(P, 'b')"):
        assert run(ws, "fs." + call.replace("P", "'kept/a.txt'")).value["code"] == "ENOENT"


def test_the_gate_is_asked_about_every_way_to_read():
    def gate(event):
        return "not today" if event.kind == "file" and event.op == "read" else None

    with workstead.open("gated", gate=gate) as ws:
        fill(ws)
        for call in ("readFileSync(P)", "openSync(P, 'a+')", "copyFileSync(P, 'b')", "cpSync(P, '/tmp/b')"):
            assert "not today" in run(ws, "fs." + call.replace("P", "'other.txt'")).value["message"]


def test_reads_are_on_record(ws):
    fill(ws)
    result = run(ws, "fs.readFileSync('a.txt', 'utf8')", cwd="kept")
    assert result.value == "kept"
    assert [record.target for record in ws.audit.records(op="read", run=result.id)] == ["/workspace/kept/a.txt"]


@pytest.mark.parametrize("path", ["big", "/tmp/big"])
@pytest.mark.parametrize(
    "growth",
    ["writeFileSync(P, 'x'.repeat(101))", "writeSync(fs.openSync(P, 'r+'), 'x', 100)", "truncateSync(P, 101)"],
)
def test_a_quota_binds_before_the_file_is_touched(ws, path, growth):
    ws.fs.write_text(path, "before")
    ws.policy.set(max_file_bytes=100)
    result = run(ws, f"fs.{growth.replace('P', repr(path))}")
    assert "max_file_bytes" in str(result.value) + result.stderr
    assert ws.fs.read_text(path) == "before"


def test_nothing_leads_to_the_host(ws):
    assert run(ws, "(fs.symlinkSync('/etc', 'etc'), fs.readdirSync('etc'))").value == {
        "code": "EACCES",
        "message": "EACCES: permission denied, scandir 'etc' (outside /workspace, /home/agent and /tmp)",
    }
    assert run(ws, "fs.readFileSync('../etc/passwd')").value["code"] == "EACCES"


def test_permission_bits_bind(ws):
    fill(ws)
    assert run(ws, "(fs.chmodSync('other.txt', 0o400), fs.writeFileSync('other.txt', ''))").value["code"] == "EACCES"
    assert run(ws, "(fs.chmodSync('other.txt', 0o200), fs.readFileSync('other.txt'))").value["code"] == "EACCES"


def test_a_file_too_large_for_one_call_can_be_read_in_pieces(ws):
    ws.fs.write_bytes("big", bytes(budget.LARGEST_CALL) + b"end")
    assert "64 MiB" in run(ws, "fs.readFileSync('big')").value["message"]
    assert run(ws, f"fs.readSync(fs.openSync('big'), Buffer.alloc(9), 0, 9, {budget.LARGEST_CALL})").value == 3
    assert "64 MiB" in run(ws, f"fs.writeFileSync('big', new Uint8Array({budget.LARGEST_CALL + 1}))").value["message"]
    assert "1,024 MiB" in run(ws, "fs.truncateSync('big', 2 ** 40)").value["message"]
    assert ws.fs.stat("big").size == budget.LARGEST_CALL + 3


def test_long_text_makes_the_round_trip(ws):
    ws.fs.write_text("in", text := "\0é😀\r\n" * 1_500_000)
    assert run(ws, "fs.writeFileSync('out', fs.readFileSync('in', 'utf8'))").value is None
    assert ws.fs.read_bytes("out") == text.encode()


def test_a_run_has_a_budget(ws, monkeypatch):
    fill(ws)
    monkeypatch.setattr(budget, "MOST_READ", 12)
    monkeypatch.setattr(budget, "MOST_WRITTEN", 12)
    assert "one run reads" in run(ws, "[1, 2, 3].map(() => fs.readFileSync('other.txt'))").value["message"]
    assert "one run writes" in run(ws, "[1, 2, 3].map(() => fs.appendFileSync('log', '12345'))").value["message"]
    assert run(ws, "Array.from({ length: 1025 }, () => fs.openSync('log'))").value["code"] == "EMFILE"


@pytest.mark.parametrize(
    "missing",
    [
        "fs.createReadStream('a')",
        "fs.watch('.')",
        "fs.promises.opendir('.')",
        "fs.chownSync('a', 0, 0)",
        "(await fs.promises.open('a', 'w')).readLines()",
        "((fd) => (fs.renameSync('a', 'b'), fs.writeSync(fd, 'x')))(fs.openSync('a', 'w'))",
    ],
)
def test_what_is_missing_points_to_the_container(ws, missing):
    assert "container" in run(ws, missing).value["message"]


def test_a_failed_copy_or_move_loses_nothing(ws):
    fill(ws)
    assert run(ws, "fs.copyFileSync('kept', 'other.txt')").value["code"] == "EISDIR"
    assert run(ws, "fs.renameSync('other.txt', '/tmp/other.txt')").value["code"] == "EXDEV"
    assert ws.fs.read_text("other.txt") == "other"


def test_a_file_that_is_never_closed_is_saved(ws):
    run(ws, "fs.writeSync(fs.openSync('open.txt', 'w'), 'saved')")
    assert ws.fs.read_text("open.txt") == "saved"


def test_a_loop_of_small_writes_stores_only_its_result(ws, home):
    run(ws, "((fd) => { for (let n = 0; n < 500; n++) fs.writeSync(fd, `${n}`.padEnd(400)); })(fs.openSync('a', 'w'))")
    assert ws.fs.read_text("a") == "".join(str(n).ljust(400) for n in range(500))
    assert sum(path.stat().st_size for path in home.rglob("*") if path.is_file()) < 2 << 20


def test_writes_into_the_middle_count_what_they_store(ws, monkeypatch):
    ws.fs.write_bytes("a", bytes(300_000))
    monkeypatch.setattr(budget, "MOST_WRITTEN", 1 << 20)
    answer = run(ws, "[1, 2, 3, 4, 5].map((at) => fs.writeSync(fs.openSync('a', 'r+'), 'x', at))").value
    assert answer["code"] == "EDQUOT"
