import errno
import json
import os
import pty
import signal
import subprocess
import time
from argparse import Namespace
from pathlib import Path

import pytest

import workstead
from helpers import PROGRAM, cli
from workstead._cli import main
from workstead._cli.command import COMMANDS
from workstead._cli.failures import explained


def test_files_go_in_and_come_out(tmp_path):
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/a.txt").write_text("hello\n")
    assert cli("import", "demo", tmp_path / "repo", "repo").returncode == 0
    assert cli("put", "demo", "new/bytes", input=b"\x00\xff").returncode == 0
    assert cli("put", "demo", "copy", tmp_path / "repo/a.txt").returncode == 0
    assert cli("cat", "demo", "new/bytes", "copy").stdout == b"\x00\xffhello\n"
    assert cli("ls", "demo").stdout == b"copy\nnew\nrepo\n"
    assert cli("ls", "-l", "demo", "copy").stdout.split()[:2] == [b"-rw-r--r--", b"6"]
    assert [(e["name"], e["size"]) for e in json.loads(cli("ls", "demo", "repo", "--json").stdout)] == [("a.txt", 6)]
    assert cli("export", "demo", tmp_path / "out", "repo").returncode == 0
    assert (tmp_path / "out/a.txt").read_text() == "hello\n"


def test_workspaces_are_listed_and_deleted(tmp_path):
    for name in ("b", "acme/a"):
        cli("exec", name, "true")
    assert cli("list").stdout == b"acme/a\ndefault/b\n"
    assert cli("--home", tmp_path / "other", "list").stdout == cli("list", "--home", tmp_path / "other").stdout == b""
    with workstead.open("b"):
        assert b"is open" in cli("delete", "b").stderr
    assert cli("delete", "b").returncode == 0
    assert json.loads(cli("list", "--json").stdout) == ["acme/a"]


def test_exec_passes_streams_and_the_exit_code():
    done = cli("exec", "demo", "cat; echo $A >&2; pwd; exit 7", "--env", "A=b=c", "--cwd", "/tmp", input=b"\xff\n")
    assert (done.stdout, done.stderr, done.returncode) == (b"\xff\n/tmp\n", b"b=c\n", 7)


def test_exec_as_json():
    result = json.loads(cli("exec", "demo", "echo x | tee f", "--backend", "container", "--json").stdout)
    assert (result["backend"], result["stdout"], result["status"]) == ("container", "x\n", "completed")
    assert result["changes"] == [{"path": "/workspace/f", "kind": "added"}]


def test_exec_says_when_it_timed_out():
    done = cli("exec", "demo", "sleep 100", "--timeout", "0.2")
    assert done.returncode == 124 and b"--timeout" in done.stderr


def test_exec_prints_more_than_a_result_holds():
    assert len(cli("exec", "demo", "head -c 40000000 /dev/zero").stdout) == 40_000_000


@pytest.mark.parametrize("source", ["echo hi", "python -c 'print(\"hi\")'"])
def test_exec_does_not_wait_for_input_that_nobody_reads(source):
    with subprocess.Popen([PROGRAM, "exec", "demo", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.read() == b"hi\n" and process.wait(60) == 0


@pytest.mark.parametrize(("ending", "code"), [("interrupt", 130), ("hang up", 141)])
def test_exec_stops_with_its_caller_and_keeps_the_work(ending, code):
    command = [PROGRAM, "exec", "demo", "echo kept > f; while :; do echo up; sleep 0.05; done"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT) if ending == "interrupt" else process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (code, b"")
    assert cli("cat", "demo", "f").stdout == b"kept\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ls", "missing"], "no workspace default/missing"),
        (["delete", "missing"], "no workspace default/missing"),
        (["cat", "demo", "nope"], "nope: No such file"),
        (["cat", "demo", "/etc/passwd"], "outside /workspace"),
        (["exec", "../up", "true"], "not a valid name"),
        (["exec", "demo", "true", "--backend", "lisp"], "Name one of"),
        (["exec", "demo", "true", "--env", "A"], "NAME=VALUE"),
        (["import", "demo", "/nowhere/at/all"], "/nowhere/at/all"),
        (["import", "demo", "git@example.com:a/b.git"], "import the folder"),
        (["export", "demo", "-"], "Name a folder or an archive"),
        (["put", "demo", "f", "."], "workstead import"),
        (["put", "demo", "src/", __file__], "End it with the name"),
    ],
)
def test_errors_are_one_line_on_stderr(arguments, message):
    workstead.open("demo").close()
    done = cli(*arguments)
    assert done.returncode != 0 and done.stdout == b""
    assert message in done.stderr.decode() and done.stderr.count(b"\n") == 1


def test_with_no_command_it_lists_them(capsys):
    assert main([]) == 2 and "run a command in a workspace" in capsys.readouterr().err
    assert main(["help"]) == 0 and "run a command in a workspace" in capsys.readouterr().out


def test_a_home_that_cannot_be_written_is_named_as_the_cause(home, monkeypatch):
    workstead.open("demo").close()
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere

    def said(path):
        return explained(PermissionError(errno.EACCES, "Permission denied", path), Namespace(home=None, name="demo"))

    assert "--home" in said(None) and "--home" in said(str(home / "workspaces"))
    assert said(os.fsencode(home.parent)) == f"{home.parent}: Permission denied"


def test_an_agents_names_cannot_steer_the_terminal(ws):
    ws.fs.write_bytes(b"\x1b[2J\nfake\xff", b"")
    assert cli("ls", "acme/test").stdout == b"\\x1b[2J\\nfake\\udcff\n"


def test_long_work_shows_progress_on_a_terminal_only(tmp_path):
    (tmp_path / "big").mkdir()
    with open(tmp_path / "big/zeros", "wb") as file:
        file.truncate(1 << 30)
    terminal, screen = pty.openpty()
    subprocess.run([PROGRAM, "import", "demo", tmp_path / "big"], stderr=screen, check=True)
    os.set_blocking(terminal, False)
    assert b"Imported" in os.read(terminal, 10_000)
    os.close(terminal), os.close(screen)
    assert cli("import", "demo", tmp_path / "big").stderr == b""


def test_doctor_tries_each_part_and_leaves_nothing(monkeypatch):
    done = cli("doctor", "--json")
    assert done.returncode == 0 and not done.stderr
    assert {finding["part"] for finding in json.loads(done.stdout) if finding["state"] == "ok"} >= {
        "files",
        "shell",
        "javascript",
        "monty",
        "container",
        "python",
    }
    assert workstead.Home().list() == []
    monkeypatch.setenv("PATH", "/nowhere")
    done = cli("doctor")
    assert done.returncode == 1 and b"install bubblewrap" in done.stdout


@pytest.mark.parametrize("name", sorted(COMMANDS))
def test_every_command_and_flag_is_in_the_manual(name):
    manual = (Path(__file__).parents[1] / "docs/cli.md").read_text()
    lines = "".join(line for line in manual.splitlines() if f"`workstead {name}" in line)
    lines += manual.partition(f"## `workstead {name}`")[2].partition("\n## ")[0]
    assert lines
    if name == "fleet":  # it passes those of `serve` on
        lines += manual.partition("## `workstead serve`")[2].partition("\n## ")[0]
    assert all(flags[0] in lines for flags, _ in COMMANDS[name].arguments if flags[0].startswith("-"))


def test_exec_copes_with_pipes_that_do_not_block():
    (their_input, feed), (drain, their_output) = os.pipe(), os.pipe()
    os.set_blocking(their_input, False), os.set_blocking(their_output, False)
    with subprocess.Popen([PROGRAM, "exec", "demo", "seq 300000; cat"], stdin=their_input, stdout=their_output):
        os.close(their_input), os.close(their_output)
        time.sleep(1)
        os.write(feed, b"late"), os.close(feed)
        with open(drain, "rb") as output:
            assert output.read().split() == [*(b"%d" % n for n in range(1, 300001)), b"late"]


def test_a_failed_command_leaves_no_new_workspace():
    assert cli("import", "typo", "/nowhere/at/all").returncode == 1
    assert b"in quotes" in cli("exec", "typo", "ls", "-la").stderr
    assert workstead.Home().list() == []


def test_history_from_the_command_line(tmp_path):
    cli("exec", "demo", "echo one > f")
    first = cli("snapshot", "demo", "first").stdout.decode().strip()
    cli("exec", "demo", "echo two > f; python -V\n\x1b[2J")
    assert b"-one\n+two\n" in cli("diff", "demo").stdout == cli("diff", "demo", "first").stdout
    log = cli("log", "demo", "--changes").stdout.decode().splitlines()
    assert "echo two > f; python -V ...  [container, exit 127]" in log[0] and log[1].split() == ["~", "/workspace/f"]
    undone = cli("undo", "demo").stdout.decode().strip()
    assert cli("cat", "demo", "f").stdout == b"one\n"
    assert b"-two\n+one\n" in cli("diff", "demo", "--step", undone).stdout
    steps = json.loads(cli("log", "demo", "--json").stdout)
    assert [step["op"] for step in steps] == ["undo", "run", "run"]
    assert cli("restore", "demo", steps[1]["id"]).returncode == 0
    assert cli("cat", "demo", "f").stdout == b"two\n"
    assert cli("snapshot", "demo", "--list").stdout.decode().split()[::3] == [first, "first"]
    assert cli("snapshot", "demo", "first", "--delete").returncode == 0
    assert b"no snapshot" in cli("restore", "demo", "first").stderr


def test_copies_from_the_command_line(tmp_path):
    cli("exec", "demo", "echo one > f")
    for arguments in (
        ["fork", "demo", "forked"],
        ["template", "demo", "base"],
        ["fork", "--template", "base", "started"],
        ["archive", "started", tmp_path / "a.gz"],
        ["unarchive", "back", tmp_path / "a.gz"],
        ["delete", "demo"],
    ):
        assert cli(*arguments).returncode == 0
    assert cli("template", "--list").stdout == b"default/base\n"
    assert cli("template", "--delete", "base").returncode == 0
    assert json.loads(cli("gc", "--json").stdout)["skipped"] == {}
    for name in ("forked", "started", "back"):
        assert (cli("cat", name, "f").stdout, cli("fsck", name).returncode) == (b"one\n", 0)
    assert b"exists already" in cli("fork", "forked", "back").stderr
