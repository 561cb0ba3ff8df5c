"""What the FUSE channel adds, and the file system calls that are hard to get right over it."""

import json
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import fsspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workstead
from helpers import cli, eventually, folder_of
from workstead._fs.fuse import missing_fuse
from workstead._fs.fuse.open_file import OpenFile
from workstead._store import CHUNK_SIZE, Chunks, Node
from workstead.backends import Container


def on_fuse(**options):
    return workstead.open("acme/test", backends=[Container(channel="fuse", sleep_after=60)], **options)


@pytest.fixture
def ws():
    with on_fuse() as workspace:
        yield workspace


def python(ws, source):
    result = ws.run("python3 -", stdin=source)
    assert result.exit_code == 0, result.stderr
    return result


def records(ws, op, outcome="ok"):
    return [(record.target, record.run) for record in ws.audit.records(op=op, outcome=outcome)]


def is_mounted(folder):
    return str(folder) in Path("/proc/self/mounts").read_text()


def test_git_and_sqlite_work_with_no_second_copy(ws, home):
    ws.fs.write_text("f", "text")
    script = "git init -q && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm a && git gc -q"
    assert ws.run(f"{script} && git clone -q . /home/agent/copy && git fsck && git status --short").stdout == ""
    python(
        ws,
        """
import os, sqlite3
sqlite3.connect("d.db").executescript("pragma journal_mode=wal; create table t(x)")
for _ in range(2):
    if not os.fork():
        database = sqlite3.connect("d.db", timeout=60, isolation_level=None)
        for _ in range(50):
            database.execute("insert into t values (randomblob(9000))")
        os._exit(0)
assert os.wait()[1] == os.wait()[1] == 0
""",
    )
    check = "select count(*), (select * from pragma_integrity_check) from t"
    assert python(ws, f"import sqlite3; print(*sqlite3.connect('d.db').execute({check!r}))").stdout == "(100, 'ok')\n"
    assert ws.fs.read_text("/home/agent/copy/f") == "text"
    assert not (folder_of(home) / "directory").exists()


def test_an_open_file_outlives_its_name(ws):
    result = python(
        ws,
        """
import os
os.mkdir("d")
gone = os.open("d/gone", os.O_RDWR | os.O_CREAT)
os.write(gone, b"before ")
os.unlink("d/gone")
os.write(gone, b"after")
os.fchmod(gone, 0o600)
assert (os.fstat(gone).st_nlink, os.fstat(gone).st_size, os.listdir("d")) == (0, 12, [])
assert open(f"/proc/self/fd/{gone}").read() == "before after"
os.rmdir("d")
os.write(gone, b"!")
for name in "ab":
    with open(name, "w") as file:
        file.write(name)
replaced = open("a")
os.rename("b", "a")
assert (replaced.read(), open("a").read(), os.listdir()) == ("a", "b", ["a"])
""",
    )
    assert [change.path for change in result.changes] == ["/workspace/a"]


def test_fallocate_only_lengthens(ws):
    assert ws.run("echo ab > f; fallocate -l 5 f; fallocate -l 1 f").stderr == ""
    assert ws.fs.read_bytes("f") == b"ab\n\0\0"


def test_locks_exclude(ws):
    assert ws.run("flock f flock -n f true").exit_code == 1
    assert ws.run("flock -n f true").exit_code == 0


def test_links_and_renames(ws):
    script = (
        "echo 1 > a; ln a b; echo 2 >> b; cat a; stat -c %h a; test a -ef b; ln -s a c; cat c; echo 3 > d; mv -n d a"
    )
    assert ws.run(f"set -e; {script} || true; cat a d").stdout.split() == ["1", "2", "2", "1", "2", "1", "2", "3"]
    assert ws.run("mkdir -p x/y z; mv -T z x").exit_code == ws.run("rmdir x").exit_code == 1
    assert ws.run("mv d .fuse_hidden0000000100000001; cat .fuse*").stdout == "3\n"


def test_a_fifo_is_refused_aloud(ws):
    result = ws.run("mkfifo pipe")
    assert result.exit_code == 1 and "/tmp" in result.notices[0]


def test_an_open_or_mapped_file_shows_an_edit_at_once(ws):
    ws.fs.write_text("f", "old")
    source = """
import mmap, os
fd = os.open("f", os.O_RDONLY)
memory = mmap.mmap(fd, 3, prot=mmap.PROT_READ)
print(memory[:], flush=True)
input()
print(memory[:], os.pread(fd, 9, 0), os.path.exists("g"))
"""
    ws.fs.write_text("watch.py", source)
    run = ws.runtime.exec("python3 watch.py", stdin=workstead.PIPE)
    next(iter(run))
    ws.fs.write_text("f", "new")
    ws.fs.write_text("g", "")
    run.write(b"\n")
    assert run.result().stdout == "b'old'\nb'new' b'new' True\n"


def test_an_open_file_outlives_its_removal_by_another_step(ws):
    ws.fs.write_text("f", "old")
    source = "import os; f = open('f'); print(flush=True); input(); print(os.fstat(f.fileno()).st_nlink, f.read())"
    run = ws.runtime.exec(f'python3 -c "{source}"; ls', stdin=workstead.PIPE)
    next(iter(run))
    ws.fs.remove("f")
    run.write(b"\n")
    assert run.result().stdout == "\n0 old\n"


def test_a_mount_is_fetched_a_file_at_a_time(home, tmp_path):
    source = fsspec.filesystem("memory")
    source.pipe({f"/{tmp_path.name}/{name}": name.encode() for name in ("a", "b", "d/c")})
    with on_fuse(mounts={"data": f"memory://{tmp_path.name}"}) as ws:
        assert ws.run("find data -type f | sort; cat data/d/c").stdout == "data/a\ndata/b\ndata/d/c\nd/c"
        assert [path.name for path in folder_of(home).glob("mounts/*/files/**/*") if path.is_file()] == ["c"]
        assert "Read-only" in ws.run("echo x > data/a").stderr
        source.rm(f"/{tmp_path.name}", recursive=True)
        lost = ws.run("cat data/a")
        assert "Input/output error" in lost.stderr and "/workspace/data" in lost.notices[0]


def test_the_gate_and_the_audit_see_each_open():
    def gate(event):
        return "not that one" if event.kind == "file" and event.op == "read" and event.path.endswith("key") else None

    with on_fuse(gate=gate) as ws:
        ws.fs.write_text("key", "secret")
        ws.fs.write_text("plain", "text")
        result = ws.run("cat plain key; mv key other; ln key link; cat other link")
        assert result.stdout == "text" and "not that one" in result.notices[0]
        assert records(ws, "read") == [("/workspace/plain", result.id)]
        assert records(ws, "read", "denied") == [("/workspace/key", result.id)]


def test_other_calls_go_on_while_the_gate_thinks():
    asked, answered = threading.Event(), threading.Event()

    def gate(event):
        if event.kind == "file" and event.op == "read" and event.path.endswith("slow"):
            asked.set()
            return answered.wait(30)
        return None

    with on_fuse(gate=gate) as ws:
        ws.fs.write_text("slow", "at last")
        waiting = ws.runtime.exec("cat slow")
        assert asked.wait(30)
        assert ws.run("echo quick > f; cat f").stdout == "quick\n"
        answered.set()
        assert waiting.result().stdout == "at last"


def test_path_rules_refuse_the_call_and_not_the_run(ws):
    for name in ("fixed/f", ".env", "held.txt"):
        ws.fs.write_text(name, "kept")
    ws.policy.set(read_only=["fixed"], hidden=[".env"], allowed_suffixes=[".txt"])
    attempts = [
        "cat .env",
        "echo > .env",
        "rm fixed/f",
        "mv fixed x",
        "ln fixed/f l.txt",
        "chmod 0 fixed/f",
    ]
    attempts += ["mv fixed/f held.txt", "mv fixed/f held.txt 3< held.txt"]
    result = ws.run(
        "".join(f"{attempt} && echo allowed\n" for attempt in attempts) + "echo > ok.txt; ls -A; cat held.txt"
    )
    assert (result.status, result.stdout) == ("completed", "fixed\nheld.txt\nok.txt\nkept")
    assert [change.path for change in result.changes] == ["/workspace/ok.txt"]
    assert ("/workspace/.env", result.id) in records(ws, "read", "denied")


def test_suffixes_bind_what_is_left(ws):
    ws.policy.set(allowed_suffixes=[".txt"])
    assert ws.run("echo 1 > a.txt; sed -i s/1/2/ a.txt; cat a.txt").stdout == "2\n"
    assert ws.run("echo 3 > a.txt; echo > a.sh").status == "refused"
    assert ws.run("ls; cat a.txt").stdout == "a.txt\n2\n"


@pytest.mark.parametrize("quota", ["max_total_bytes", "max_run_bytes"])
def test_a_background_process_is_ended_at_a_quota(ws, quota):
    ws.policy.set(**{quota: 1_000_000})
    ws.run("(until [ -e go ]; do sleep 0.01; done; yes > f; sleep 100) 2> /dev/null &")
    ws.fs.write_text("go", "")
    eventually(lambda: not ws.runtime._mirror.tenancy.has_processes)
    result = ws.run("ls")
    assert result.stdout == "go\n" and quota in " ".join(result.notices)


def test_another_process_shares_the_mount_and_hears_of_refusals(ws):
    ws.policy.set(hidden=[".env"])
    ws.run("sleep 100 &")
    told = json.loads(cli("exec", "acme/test", "echo guest > f; touch .env", "--json").stdout)
    assert told["exit_code"] == 1 and ".env is hidden" in told["notices"][-1]
    assert ws.run("cat f").stdout == "guest\n"


@pytest.mark.parametrize("quota", ["max_file_bytes", "max_total_bytes", "max_run_bytes"])
@pytest.mark.parametrize("script", ["exec 3> f; yes >&3", "exec 3> f; rm f; yes >&3", "truncate -s 1G f; echo >> f"])
def test_a_quota_stops_the_write(ws, quota, script):
    ws.policy.set(**{quota: 1_000_000})
    result = ws.run(f"echo > small; {script}")
    assert result.exit_code != 0 or "truncate" in script
    assert not ws.fs.exists("f") or ws.fs.stat("f").size < 1_000_000
    if quota != "max_file_bytes":  # at which the kernel stops the program first
        assert result.status == "refused" and quota in result.stderr
    assert ws.run("echo ok > g; cat g").stdout == "ok\n"


def test_memory_and_the_database_stay_small(ws, home):
    ws.run("for i in $(seq 300); do head -c 500 /dev/urandom >> log; done")
    assert sum(path.stat().st_size for path in folder_of(home).glob("workspace.db*")) < 2_000_000
    tracemalloc.start()
    try:
        result = ws.run("head -c 80M /dev/urandom | tee big | cksum; cksum < big")
        _, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(set(result.stdout.splitlines())) == 1 and most < 50 << 20


PLACES = st.builds(lambda chunks, off: max(0, chunks * CHUNK_SIZE + off), st.integers(0, 2), st.integers(-2, 2))


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["write", "truncate", "seal"]), PLACES, PLACES), max_size=6))
def test_an_open_file_holds_what_a_real_one_would(actions):
    chunks = Chunks([])  # these stay below the size at which it would need a database
    file, expected = OpenFile(Node(2, 0o100644, 0, 0, 1, b""), chunks), bytearray()
    for number, (action, place, count) in enumerate(actions, 1):
        if action == "write" and count:
            file.write(place, bytes([number]) * count)
            expected = expected.ljust(place, b"\0")
            expected[place : place + count] = bytes([number]) * count
        elif action == "truncate":
            file.truncate(place)
            expected = expected[:place].ljust(place, b"\0")
        else:
            file.seal()
        is_same = file.read(0, 1 << 30) == expected
        assert is_same
    file.seal()
    assert (file.size, file.content) == chunks.put_all([bytes(expected)])


def test_channels_take_turns():
    backends = [Container(sleep_after=60), Container(id="fuse", channel="fuse", sleep_after=60)]
    with workstead.open("acme/test", backends=backends) as ws:
        for backend in ("container", "fuse") * 2:
            ws.run(f"echo {backend} >> log", backend=backend)
        assert ws.run("cat log; sleep 100 &", backend="fuse").stdout.split() == ["container", "fuse"] * 2
        with pytest.raises(workstead.BusyError, match="same channel"):
            ws.run("true", backend="container")


def test_the_host_is_left_as_it_was():
    before = os.getcwd(), signal.getsignal(signal.SIGTERM)
    with on_fuse() as ws:
        ws.run("exec 3> held; sleep 100 &")
        root = ws.runtime._mirror.directory.root
        assert is_mounted(root)
    assert not is_mounted(root) and not root.exists()
    assert (os.getcwd(), signal.getsignal(signal.SIGTERM)) == before
    assert "workstead-fuse" not in [thread.name for thread in threading.enumerate()]


OWNER = """
import os, sys, time, workstead
ws = workstead.open("acme/test", backends=[workstead.backends.Container(channel="fuse")])
ws.run("echo saved > f; while :; do echo x > g; cat g; done > /dev/null &")
if not os.fork():
    sys.stdin.read()
    os._exit(0)
assert ws.run("cat f").stdout == "saved\\n"
print(ws.runtime._mirror.directory.root, flush=True)
time.sleep(100)
"""


def test_no_mount_outlives_a_killed_owner_or_is_kept_by_its_fork(home):
    with subprocess.Popen([sys.executable, "-c", OWNER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        root = Path(os.fsdecode(owner.stdout.readline().strip()))
        assert root.is_absolute() and is_mounted(root)
        owner.kill()
        owner.wait()
        eventually(lambda: not is_mounted(root) and not root.exists())
        with workstead.open("acme/test") as ws:
            assert ws.run("cat f").stdout == "saved\n"
        workstead.Home(home).delete("acme/test")


def test_what_is_missing_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    assert "install fuse3" in missing_fuse()
