"""What is particular to gVisor. These use the `runsc` on PATH, so they avoid what an old one lacks, such as `ls`."""

import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import workstead
from backends.test_ports import SERVER, dial
from helpers import cli, descendants, eventually
from workstead.backends import Container, Kernel
from workstead.backends._container import cgroups
from workstead.backends._container.gvisor import runsc
from workstead.testing import BackendSuite

HOG = "python3 -c 'x = b\"x\" * (1 << 30)'"


def under_gvisor(**options):
    return pytest.mark.parametrize("backends", [[Container(isolation="gvisor", sleep_after=30, **options)]], ids=[""])


@pytest.fixture
def backends():
    return [Container(isolation="gvisor", sleep_after=30)]


def succeed(ws, command, **options):
    result = ws.run(command, timeout=60, **options)
    assert result.exit_code == 0, result
    return result.stdout


def said(result):
    return " ".join(result.notices)


def fake_runsc(folder, monkeypatch, script):
    (folder / "runsc").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "runsc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


class TestConformance(BackendSuite):
    def make_backend(self, **options):
        return Container(isolation="gvisor", **options)


def test_it_is_another_kernel_that_shows_nothing_of_the_host(ws, home):
    assert succeed(ws, "uname -r").strip() != os.uname().release
    assert succeed(ws, "id -un; id -u; hostname; test -O /workspace; grep CapEff /proc/self/status").split() == [
        *("agent", "1000", "workstead", "CapEff:", "0" * 16)
    ]
    assert str(home) not in succeed(ws, "cat /proc/self/mountinfo /proc/1/cmdline; test ! -e /dev/gvisor")
    assert succeed(ws, "echo reopened > /dev/stdout") == "reopened\n"
    for refused in ("touch /usr/x", "touch /dev/x", "unshare --user true", "head -c1 /proc/1/mem"):
        assert ws.run(refused).exit_code == 1, refused


def test_the_supervisor_outlives_signals_and_lends_no_host_file(ws):
    succeed(ws, "sleep 600 & echo $! > /tmp/pid; kill -9 1; kill -STOP 1; pkill -9 python3; true")
    succeed(ws, "kill -0 $(cat /tmp/pid) && for fd in /proc/1/fd/*; do test ! -f $fd || exit 1; done")


def test_a_script_longer_than_an_argument_runs(ws):
    assert succeed(ws, f"x={'y' * 200_000}; echo ${{#x}}") == "200000\n"


def test_a_background_process_sees_edits_and_has_its_writes_saved(ws):
    ws.fs.write_text("asked", "no")
    succeed(ws, "(until [ $(cat asked) = yes ]; do sleep 0.05; done; echo seen > answer) &")
    ws.fs.write_text("asked", "yes")
    eventually(lambda: ws.fs.exists("answer") and ws.fs.read_text("answer") == "seen\n")


@pytest.mark.parametrize("channel", ["directory", "fuse"])
def test_no_write_through_memory_is_missed(channel):
    mapper = """
import mmap, os, sys, time
with open("f", "r+b") as file:
    memory = mmap.mmap(file.fileno(), 0)
for word in sys.argv[1:]:
    while not os.path.exists("/tmp/" + word):
        time.sleep(0.01)
    memory[:3] = word.encode()
    memory.flush() if os.environ.get("FLUSH") else None
    os.remove("/tmp/" + word)
"""
    container = Container(isolation="gvisor", channel=channel, sleep_after=30)
    with workstead.open("mapped", backends=[container]) as ws:
        ws.fs.write_text("f", "...")
        ws.fs.write_text("mapper.py", mapper)
        succeed(ws, "touch /tmp/one; python3 mapper.py one")
        assert ws.fs.read_text("f") == "one"
        succeed(ws, "python3 mapper.py two six end &", env={"FLUSH": "1"} if channel == "fuse" else {})
        for word in ("two", "six"):
            succeed(ws, f"touch /tmp/{word}; while [ -e /tmp/{word} ]; do sleep 0.02; done")
            assert ws.fs.read_text("f") == word


def test_killing_a_run_ends_its_daemons_and_nothing_else(ws):
    succeed(ws, "sleep 1001 &")
    run = ws.runtime.exec("(setsid sleep 1002 &); sleep 1003 & echo up; wait")
    next(iter(run))
    run.kill()
    assert run.result().status == "cancelled"
    eventually(lambda: succeed(ws, "pgrep -a sleep").split()[1:] == ["sleep", "1001"])
    run = ws.runtime.exec("trap 'echo caught; exit 3' USR1; echo up; while :; do sleep 0.05; done")
    next(iter(run))
    run.kill(signal.SIGUSR1)
    assert (run.result().exit_code, run.result().stdout) == (3, "up\ncaught\n")


def test_a_terminal_has_keys_a_size_and_all_its_output(ws):
    run = ws.runtime.exec(
        "trap 'stty size; exit 7' WINCH; tty; read x; echo got $x; while :; do sleep 0.05; done", pty=True
    )
    run.write("it\n")
    output = b""
    for event in run:
        if b"got it" in (output := output + event.data):
            run.resize(50, 132)
    assert (run.result().exit_code, b"/dev/pts/" in output, output.endswith(b"50 132\r\n")) == (7, True, True)
    assert succeed(ws, "seq 30000", pty=True).split() == [str(n) for n in range(1, 30001)]
    succeed(ws, "trap '' HUP; (sleep 0.2; seq 50000 && touch done) &", pty=True)
    eventually(lambda: ws.fs.exists("done"))


def test_a_terminal_acts_on_control_keys_or_says_that_it_cannot(ws):
    if "too old" in said(ws.run("true", pty=True)):
        assert runsc.advice()
    else:
        assert succeed(ws, "sleep 0.3; cat; cat; echo end", pty=True, stdin="").endswith("end\r\n")
        assert ws.run("sleep 600", pty=True, stdin="\x03", timeout=30).exit_code == 130


def test_a_port_passes_bytes_and_a_half_close(ws):
    ws.fs.write_text("server.py", SERVER)
    next(iter(ws.runtime.exec("python3 server.py")))
    data = os.urandom(4 << 20)
    with dial(ws.expose(9000), b"digest\n" + data) as connection:
        connection.shutdown(socket.SHUT_WR)
        assert (connection.recv(100), connection.recv(100)) == (hashlib.sha256(data).digest(), b"")
    with dial(ws.expose(9001), b"GET / HTTP/1.1\r\n\r\n") as connection:
        assert b"502" in connection.recv(100)


def test_secret_files_last_for_one_run(ws):
    assert succeed(ws, "cat /secrets/key", secret_files={"key": "hush"}) == "hush"
    assert ws.run("cat /secrets/key").exit_code == 1


def test_toolchains_are_there_and_read_only(tmp_path):
    (tmp_path / "tools/bin").mkdir(parents=True)
    (tmp_path / "tools/bin/greet").write_text("#!/bin/sh\necho hello\n")
    (tmp_path / "tools/bin/greet").chmod(0o755)
    with workstead.open("tools", backends=[Container(isolation="gvisor", toolchains=[tmp_path / "tools"])]) as ws:
        result = ws.run(f"greet; touch {tmp_path}/tools/new")
        assert (result.stdout, "Read-only" in result.stderr) == ("hello\n", True)


@under_gvisor(memory=256 << 20)
@pytest.mark.parametrize("has_cgroups", [True, False])
def test_a_hog_dies_alone_and_is_named(ws, has_cgroups, monkeypatch):
    if not has_cgroups:
        monkeypatch.setattr(cgroups, "own_parents", dict)
    first = ws.run("sleep 600 & echo $! > /tmp/pid")
    assert has_cgroups or "supervisor's watch" in said(first)
    result = ws.run("python3 -c 'import time\nx = [(b\"x\" * (4 << 20), time.sleep(0.01)) for _ in range(250)]'")
    assert result.exit_code == 137 and "Out of memory" in said(result) and "256 MiB" in said(result)
    succeed(ws, "kill -0 $(cat /tmp/pid)")
    assert "Out of memory" in said(ws.run(HOG))  # this one may be too quick, and take the container with it
    assert succeed(ws, "echo ok") == "ok\n"


@under_gvisor(pids=20)
def test_a_run_that_goes_on_forking_dies_alone(ws):
    succeed(ws, "sleep 600 & echo $! > /tmp/pid")
    result = ws.run("for i in $(seq 200); do sleep 600 & done; wait", timeout=60)
    assert result.exit_code == 137 and "had the most was killed" in said(result)
    assert succeed(ws, "kill -0 $(cat /tmp/pid) && /bin/echo ok") == "ok\n"


@under_gvisor(memory=64 << 20)
def test_too_little_memory_is_refused(ws):
    with pytest.raises(workstead.UnavailableError, match="128 MiB or more"):
        ws.run("true")


def test_another_process_is_a_guest_in_it(ws):
    succeed(ws, "sleep 600 &")
    result = json.loads(cli("exec", "--json", "acme/test", "pgrep -c sleep; echo hi > made").stdout)
    assert (result["stdout"], ws.fs.read_text("made")) == ("1\n", "hi\n")


@pytest.mark.parametrize("backends", [[Kernel(isolation="gvisor")]], ids=[""])
def test_the_kernel_keeps_variables_and_is_frozen_between_cells(ws):
    ticker = "import os, subprocess; n = 41; p = subprocess.Popen('while :; do echo >> /tmp/t; done', shell=True)"
    succeed(ws, f"{ticker}\nwhile not os.path.exists('/tmp/t'): pass", backend="kernel")
    size = ws.fs.stat("/tmp/t").size
    time.sleep(0.3)
    assert ws.fs.stat("/tmp/t").size == size
    assert succeed(ws, f"while os.path.getsize('/tmp/t') == {size}: pass\nprint(n + 1)", backend="kernel") == "42\n"
    assert ws.run("while True: pass", backend="kernel", timeout=0.5).status == "timed_out"
    assert succeed(ws, "print(n)", backend="kernel") == "41\n"


def test_nothing_outlives_a_killed_owner():
    script = (
        "import workstead; ws = workstead.open('owned', backends=[workstead.backends.Container(isolation='gvisor')])\n"
        "ws.run('sleep 600 &'); print(flush=True); input()"
    )
    mounts = Path("/proc/self/mounts").read_text()
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        started = descendants(owner.pid)
        groups = [word for line in started.values() for word in line.split("\0") if "/workstead-" in word]
        assert any("runsc" in line for line in started.values())
        owner.kill()

    def is_gone(pid):
        try:
            return not Path(f"/proc/{pid}/cmdline").read_text()
        except OSError:
            return True

    eventually(lambda: all(map(is_gone, started)) and not any(map(os.path.exists, groups)))
    assert "owned" not in Path("/proc/self/mounts").read_text().replace(mounts, "")


def test_it_works_for_an_ordinary_user():
    script = """
import os, tempfile
if os.geteuid() == 0:
    os.setgroups([]); os.setgid(65534); os.setuid(65534)
import workstead
backends = [workstead.backends.Container(isolation="gvisor")]
with tempfile.TemporaryDirectory() as home, workstead.open("user", home=home, backends=backends) as ws:
    result = ws.run("id -un > f; uname -r")
    assert (ws.fs.read_text("f"), os.uname().release in result.stdout) == ("agent\\n", False), result
"""
    with tempfile.TemporaryDirectory(dir="/tmp") as shared:
        # Root's own Python and checkout may be closed to other users, so use the system's and a copy.
        os.chmod(shared, 0o755)
        shutil.copytree(Path(workstead.__file__).parent, f"{shared}/workstead")
        shutil.copy(runsc.program(), shared)
        python = "/usr/bin/python3" if os.geteuid() == 0 else sys.executable
        env = {"PATH": f"{shared}:{os.defpath}"}
        done = subprocess.run([python, "-B", "-c", script], cwd=shared, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_without_runsc_nothing_is_run(ws, tmp_path, monkeypatch):
    (tmp_path / "bwrap").symlink_to(shutil.which("bwrap"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(workstead.UnavailableError, match="apt install runsc"):
        ws.run("touch ran")
    assert not ws.fs.exists("ran")


def test_a_runsc_that_cannot_start_is_an_error_with_its_words(ws, tmp_path, monkeypatch):
    fake_runsc(tmp_path, monkeypatch, "echo no ptrace here >&2; exit 1")
    with pytest.raises(workstead.UnavailableError, match=r"gVisor could not start.*no ptrace here.*install runsc"):
        ws.run("touch ran")
    assert not ws.fs.exists("ran")


@pytest.mark.parametrize(
    "command", ["ls d 2>/dev/null | wc -l", "sh list 2>&1 | grep -x a | wc -l; sh list >/dev/null"]
)
def test_a_listing_is_right_or_says_why_not(ws, command):
    succeed(ws, "mkdir d; touch d/a")
    ws.fs.write_text("list", "ls d")
    result = ws.run(command)
    assert result.stdout == "1\n" or "`ls` and `stat` may fail" in said(result)
    assert ("is old" in said(result)) == bool(runsc.advice())
    assert ws.run("echo ls-files --stat os.stat tools").notices == []


def test_an_old_runsc_is_logged_once(tmp_path, monkeypatch, caplog):
    fake_runsc(tmp_path, monkeypatch, "echo runsc version 0.0~20230101.0")
    runsc.warn_if_old()
    runsc.warn_if_old()
    assert [record.message for record in caplog.records] == [runsc.advice()]


@pytest.mark.parametrize(("version", "is_old"), [("0.0~20221219.0", True), ("release-20250113.0", False), ("", False)])
def test_an_old_runsc_is_told_apart(tmp_path, monkeypatch, version, is_old):
    fake_runsc(tmp_path, monkeypatch, f"echo runsc version {version}")
    assert bool(runsc.advice()) == is_old
