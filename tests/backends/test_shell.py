import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import workstead
from deadlines import cut_short
from helpers import descendants, eventually, folder_of
from workstead.backends import Container, Shell, _pool


def run(ws, source, **options):
    return ws.run(source, backend="shell", **options)


def workers(pid=None):
    """Not those of a server that an earlier test has left up."""
    found = descendants(pid)
    servers = [child for child, line in found.items() if "\0serve\0" in line]
    others = {child for server in servers for child in descendants(server)}
    return [child for child, line in found.items() if "workstead._worker" in line and child not in others]


def test_it_works_on_the_database_with_no_second_copy(ws, home):
    script = "mkdir -p a/b; echo one > a/b/f; cp -r a c; mv c/b/f c/g; ln -s c/g link; chmod 600 c/g; rm -r a; cat link"
    assert run(ws, script).stdout == "one\n"
    assert (ws.fs.listdir(), ws.fs.stat("link").mode) == (["c", "link"], 0o600)
    assert not (folder_of(home) / "directory").exists()


def test_nothing_carries_over_between_runs(ws):
    run(ws, "cd /tmp; export LEFT=1; f() { :; }; set -e")
    assert run(ws, "pwd; echo [$LEFT]; false; type f >/dev/null 2>&1 || echo fresh").stdout == "/workspace\n[]\nfresh\n"


def test_scripts_and_system_paths_run(ws):
    ws.fs.write_text("hello.sh", "#!/usr/bin/env bash\necho hello $1\n")
    assert run(ws, "chmod +x hello.sh; ./hello.sh you; /bin/echo too 2>/dev/null").stdout == "hello you\ntoo\n"


def test_touch_makes_files_and_sets_times(ws):
    script = "touch new; touch -c absent; touch -d @1000 old; touch -r old same; touch -t 200001020304.05 stamped"
    assert run(ws, script).exit_code == 0
    assert ws.fs.listdir() == ["new", "old", "same", "stamped"]
    assert [ws.fs.stat(name).mtime for name in ("old", "same", "stamped")] == [1000, 1000, 946782245]
    assert "No such file" in run(ws, "touch missing/f").stderr
    assert "invalid date" in run(ws, "touch -d whenever f").stderr


def test_a_name_that_is_not_utf8_can_be_worked_on(ws):
    ws.fs.write_bytes(b"d/caf\xe9", b"x")
    result = run(ws, "cp -r d e; cat e/*; rm d/*")
    assert (result.stdout, ws.fs.listdir("d"), ws.fs.read_bytes(b"e/caf\xe9")) == ("x", [], b"x")


@pytest.mark.parametrize(
    "source",
    [
        "for d in d .; do ls -lAF $d; done; ls -a d e; ls nope; echo $?",
        "ls --classify d; ls -1 /usr > /dev/null; echo $?",
        r'for n in 1 2; do sed -i "${n}a\\    x\ny" old; done; cat old',
        r"cat old | sed -n -e '/[/]a/!{h;s/a/i\nb/;G' -e '1i\  x\n\ty' -e 'p}' | cat; : $?",
        "while read line; do sed -n 1p old; echo $line; done < new",
        "echo 1p > script; sed -n -f script < old; sed -nf script new; sed 1q - < old; : $?",
        "x=copy; cat bytes | tee $x more | tail -c 9 > last; tee -a $x /dev/null < last; cksum copy more",
        "x=u; diff -$x old new; diff old new; diff -q old new; diff old old; echo $?; diff old nope; echo $?",
        "diff <(echo a) <(echo b); echo $?; echo a | diff - old; echo $?; sed 1d <(cat old)",
        "echo a | tee >(cat > piped) /dev/stderr; until [ -s piped ]; do sleep 0.01; done; cat piped",
        "echo old | xargs ls -l; find d -name f -exec ls -l {} +; (cd d; ls -l)",
    ],
)
def test_the_corrected_programs_serve_scripts_that_are_not_proved(ws, source):
    def answer(backend):
        ws.history.restore(start)
        ws.run("touch -d 2020-01-02 * d/* .", backend="container")
        result = ws.run(source, backend=backend)
        return result.exit_code, result.stdout_bytes, result.stderr_bytes

    files = {"old": b"a\nb\nc", "new": b"a\nc\nd\n", "bytes": bytes(range(256)), "d/f": b"x", "e/.g": b""}
    for name, content in files.items():
        ws.fs.write_bytes(name, content)
    start = ws.history.snapshot()
    assert answer("shell") == answer("container")


def test_both_backends_have_one_environment_user_umask_and_time_zone(ws):
    source = "env | grep -v '^_=\\|^SHLVL=' | sort; id; whoami; umask; date +%Z%z; pwd; echo ~"
    assert run(ws, source).stdout == ws.run(source, backend="container").stdout


def test_a_missing_program_points_to_the_container(ws):
    result = run(ws, "python3 -V")
    assert result.exit_code == 127
    assert "no python3. The container backend would have it" in result.notices[0]


def test_a_timeout_stops_a_program_of_our_own(ws):
    ws.fs.write_text("a", "".join(f"{n * n % 1009}\n" for n in range(20_000)))
    ws.fs.write_text("b", "".join(f"{n**3 % 1009}\n" for n in range(20_000)))
    assert run(ws, "while :; do diff a b; done", timeout=0.3).status == "timed_out"
    assert ws.run("diff a b; " * 50, timeout=0.05).status == "timed_out"


def test_a_syntax_error_is_exit_2(ws):
    result = run(ws, "if then")
    assert result.exit_code == 2 and "syntax error" in result.stderr


def test_a_loop_of_appends_stores_only_its_result(ws, home):
    run(ws, "for i in $(seq 2000); do echo 'a line of some length, number' $i >> log; done")
    assert len(ws.fs.read_text("log").splitlines()) == 2000
    assert sum(path.stat().st_size for path in folder_of(home).glob("workspace.db*")) < 1_000_000


@pytest.mark.parametrize(
    "source",
    [
        "f() { f; }; f",
        "x=a; while :; do x=$x$x; done",
        "while :; do echo flood flood flood flood flood flood; done",
        "sleep 1000",
        "f() { f | f & }; f; wait; sleep 10",
        "awk 'BEGIN { while (1) a[i++] = i }'",
        "echo " + "$(" * 5000 + "true" + ")" * 5000,
    ],
    ids=lambda source: source[:20],
)
def test_a_runaway_script_ends_and_the_next_one_works(ws, source):
    assert run(ws, source, timeout=1).exit_code != 0
    assert run(ws, "echo ok | sort").stdout == "ok\n"


def test_a_worker_that_passes_its_memory_cap_dies_alone(ws, monkeypatch):
    run(ws, "true")  # loads the shell, which takes its largest file from the real cap
    _pool.pool.retire(0)
    monkeypatch.setattr(_pool, "WORKER_MEMORY", 96 << 20)
    ws.fs.write_bytes("big", b"line\n" * 6_000_000)
    result = run(ws, "echo x > partial; sort big | tail -1")
    _pool.pool.retire(0)
    assert (result.status, result.exit_code, result.changes) == ("lost", 125, [])
    assert "memory" in result.stderr and not ws.fs.exists("partial")
    assert run(ws, "echo ok | sort").stdout == "ok\n"


def test_a_file_too_large_for_it_is_an_error(ws):
    with ws.fs.open("big", "wb") as file:
        file.truncate(80 << 20)
    result = run(ws, "grep x big")
    assert result.exit_code != 0 and "limit" in result.stderr


def test_workers_are_shared_and_go_when_idle(ws, monkeypatch):
    _pool.pool.retire(0)
    with workstead.open("acme/other") as other:
        for workspace in (ws, other, ws):
            run(workspace, "echo $((1 + 1))")
    assert len(workers()) == 1
    os.kill(workers()[0], signal.SIGKILL)
    eventually(lambda: not workers())
    monkeypatch.setattr(_pool, "IDLE_SECONDS", 0.1)
    _pool.pool.retire(0)
    assert run(ws, "echo $((1 + 1))").stdout == "2\n"
    eventually(lambda: not workers())


def test_runs_queue_when_every_worker_is_busy(ws, monkeypatch):
    _pool.pool.retire(0)
    monkeypatch.setattr(_pool, "MOST_WORKERS", 1)
    hog = ws.runtime.exec("echo up; sleep 100", backend="shell")
    next(iter(hog))
    assert run(ws, "echo late | sort", timeout=0.2).status == "timed_out"
    queued = ws.runtime.exec("echo late | sort", backend="shell")
    hog.kill()
    assert queued.result().stdout == "late\n"


def test_a_busy_worker_ends_with_its_host():
    script = """import workstead
workstead.open("host").run("echo up; while :; do :; done", backend="shell", on_output=lambda _: print(flush=True))"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as host:
        host.stdout.readline()
        [worker] = workers(host.pid)
        host.kill()
    eventually(lambda: not Path(f"/proc/{worker}/exe").exists())


@pytest.mark.parametrize("backend", ["shell", "auto"])
def test_racing_appends_are_run_again_and_all_arrive(ws, backend):
    def append(tag):
        return [ws.run(f"echo {tag}{i} >> log; echo once", backend=backend) for i in range(25)]

    with ThreadPoolExecutor(4) as pool:
        results = [result for batch in pool.map(append, "abcd") for result in batch]
    assert len(set(ws.fs.read_text("log").split())) == 100
    assert {(result.stdout, *result.notices) for result in results} == {("once\n",)}


class TestCustomCommands:
    @pytest.fixture
    def ws(self):
        def stamp(call):
            call.fs.write_text(call.args[0], call.fs.read_text(call.args[0]) + call.env["MARK"])
            call.stderr.write(b"stamped\n")
            return 3

        async def later(call):
            return "awaited\n"

        def broken(call):
            raise ValueError("no luck")

        def hang(call):
            self.hung = call
            self.release.wait()

        self.release = threading.Event()
        commands = {
            "flip": lambda call: call.stdin[::-1],
            "stamp": stamp,
            "later": later,
            "broken": broken,
            "hang": hang,
        }
        with workstead.open("custom", backends=[Shell(commands=commands), Container()]) as workspace:
            yield workspace
        self.release.set()

    def test_they_sit_in_pipelines_and_take_bytes(self, ws):
        ws.fs.write_bytes("f", b"\x00\xffab")
        result = ws.run("cat f | flip | cat")
        assert (result.backend, result.stdout_bytes, result.notices) == ("shell", b"ba\xff\x00", [])
        assert ws.run("later").stdout == "awaited\n"

    def test_they_share_the_scripts_files_directory_and_step(self, ws):
        result = ws.run("mkdir d; cd d; echo a > f; ls; stamp f; echo $?; cat f", env={"MARK": "b"})
        assert (result.stdout, result.stderr) == ("f\n3\na\nb", "stamped\n")
        assert [change.path for change in result.changes] == ["/workspace/d", "/workspace/d/f"]

    def test_an_exception_is_the_commands_failure(self, ws):
        result = ws.run("broken || echo handled")
        assert (result.stdout, result.stderr) == ("handled\n", "broken: no luck\n")

    def test_one_that_hangs_times_out_and_loses_its_files(self, ws):
        assert cut_short(ws.run, "hang", after=lambda _: hasattr(self, "hung")).status == "timed_out"
        with pytest.raises(OSError, match="has ended"):
            self.hung.fs.write_text("late", "x")

    def test_a_bad_name_is_refused(self):
        with pytest.raises(workstead.InvalidArgumentError):
            Shell(commands={"two words": print})
