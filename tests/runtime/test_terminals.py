import asyncio
import os
import shlex
import signal
import subprocess
import sys
import tempfile

import pytest

import workstead
from helpers import PROGRAM, cli, descendants, eventually
from workstead.backends import Shell


class Screen:
    def __init__(self, run):
        self._events, self._unread = iter(run), b""

    def expect(self, text):
        while text.encode() not in self._unread:
            self._unread += next(self._events).data
        self._unread = self._unread.partition(text.encode())[2]


def test_it_is_a_controlling_terminal_with_one_stream(ws):
    result = ws.run("tty; stty size; echo $TERM >&2; echo direct > /dev/tty; exit 3", pty=True)
    assert result.stdout == "/dev/pts/0\r\n24 80\r\nxterm-256color\r\ndirect\r\n"
    assert (result.backend, result.stderr, result.exit_code) == ("container", "", 3)
    assert ws.run("stty size; echo $TERM", pty=(5, 7), env={"TERM": "vt100"}).stdout == "5 7\r\nvt100\r\n"
    assert ws.run("echo plain", pty=True).stdout == "plain\r\n"


def test_keys_job_control_and_resizing(ws):
    run = ws.runtime.exec("PS1='ready> ' exec bash -i", pty=True, timeout=30)
    screen = Screen(run)
    screen.expect("ready> ")
    run.write("sh -c 'echo $((6 * 7)); exec sleep 600'\n")
    screen.expect("42")
    run.write("\x1a")
    screen.expect("Stopped")
    run.write("kill -9 %1; sh -c 'echo $((6 * 8)); exec sleep 600'\n")
    screen.expect("48")
    run.write("\x03")
    screen.expect("ready> ")
    run.resize(50, 132)
    run.write("stty size; exit 7\n")
    screen.expect("50 132")
    assert run.result().exit_code == 7
    run.resize(1, 1)  # too late, and harmless


def test_ctrl_c_typed_before_the_command_starts_reaches_it(ws):
    run = ws.runtime.exec("sleep 600", pty=True, timeout=30)
    run.write("\x03")
    assert (run.result().status, run.result().exit_code) == ("completed", 130)


@pytest.mark.parametrize("typed", ["", "half a line", "né\n" * 30000], ids=["nothing", "half", "much"])
def test_given_input_is_typed_and_then_ends(ws, typed):
    assert ws.run("cat > typed", pty=True, stdin=typed, timeout=30).exit_code == 0
    assert ws.fs.read_text("typed") == typed


def test_no_output_is_lost_at_the_end_or_on_reopening(ws):
    result = ws.run("exec 0<&- 1>&- 2>&-; sleep 0.1; seq 50000 > /dev/tty", pty=True)
    assert result.stdout.split() == [str(n) for n in range(1, 50001)]


def test_a_background_process_neither_holds_the_run_nor_blocks_on_the_terminal(ws):
    assert ws.run("trap '' HUP; (sleep 0.2; seq 200000 && touch done) &", pty=True).exit_code == 0
    eventually(lambda: ws.run("test -e done").exit_code == 0)


def test_terminals_leave_no_descriptors(ws):
    ws.run("sleep 600 &")
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(10):
        assert ws.run("true", pty=True, stdin="unread\n" * 20000).exit_code == 0
    eventually(lambda: len(os.listdir("/proc/self/fd")) <= before + 3)
    eventually(lambda: ws.run("ls /dev/pts").stdout == "ptmx\n")


def test_a_guest_gets_a_terminal_too(ws):
    ws.run("sleep 600 &")
    guest = (
        "import workstead; ws = workstead.open('acme/test')\n"
        "run = ws.runtime.exec('read; stty size; pgrep -c sleep', pty=True)\n"
        "run.resize(9, 99); run.write('\\n'); print(*run.result().stdout.split())"
    )
    assert subprocess.check_output([sys.executable, "-c", guest]) == b"9 99 1\n"


def test_what_has_no_terminal_says_so(ws):
    for backend in ("shell", "javascript"):
        with pytest.raises(workstead.InvalidArgumentError, match="has no terminal"):
            ws.run("1", backend=backend, pty=True)
    for size in ("yes", (0, 80), (24, 1 << 16), (24,), (2.5, 80)):
        with pytest.raises(workstead.InvalidArgumentError, match="columns"):
            ws.run("true", pty=size)
    with pytest.raises(workstead.InvalidArgumentError, match="pty=True"):
        ws.runtime.exec("true").resize(24, 80)
    with workstead.open("bare", backends=[Shell()]) as bare, pytest.raises(workstead.UnavailableError):
        bare.run("true", pty=True)
    refused = cli("shell", "demo")
    assert (refused.returncode, b"needs a terminal" in refused.stderr) == (125, True)


def test_a_terminal_with_asyncio():
    async def job():
        async with workstead.aio.open("acme/async") as ws:
            run = await ws.runtime.exec("read; stty size", pty=True)
            await run.resize(3, 4)
            await run.write("\n")
            return (await run.result()).stdout

    assert asyncio.run(job()) == "\r\n3 4\r\n"


class Tmux:
    def __init__(self, socket):
        self._command = ["tmux", "-S", socket, "-f", "/dev/null"]

    def __call__(self, *arguments):
        return subprocess.check_output([*self._command, *arguments], text=True)

    def type(self, *keys):
        self("send-keys", *keys)

    def expect(self, text):
        eventually(lambda: text in self("capture-pane", "-p"))


@pytest.fixture
def tmux():
    """In `workstead shell`, started by a script that then says how it ended."""
    script = (
        f'modes=$(stty -g); {shlex.quote(PROGRAM)} shell acme/test; code=$?; [ "$modes" = "$(stty -g)" ] && '
        'echo "restored after $code"; exec sleep 600'
    )
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        tmux = Tmux(f"{folder}/tmux")
        tmux("new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", script)
        try:
            tmux.expect("agent@workstead:/workspace$")
            yield tmux
        finally:
            tmux("kill-server")


def shell_process(tmux):
    beneath = descendants(int(tmux("display", "-p", "#{pane_pid}")))
    return next(pid for pid, line in beneath.items() if "\0shell\0" in line)


def test_vim_top_and_ctrl_c_work_in_the_shell(tmux, ws):
    tmux.type("vim note.txt", "Enter")
    tmux.expect("[New]")
    tmux.type("i", "naïve", "Escape", ":wq", "Enter")
    tmux.expect("$ vim note.txt")
    tmux.type("top", "Enter")
    tmux.expect("%CPU")
    tmux.type("q")
    eventually(lambda: ws.run("pgrep -x top").exit_code == 1)
    tmux.type("clear; sleep 600", "Enter")
    eventually(lambda: ws.run("pgrep -x sleep").exit_code == 0)
    tmux.type("C-c")
    tmux.expect("^C")
    tmux("resize-window", "-x", "120", "-y", "40")
    tmux.type("echo code $?; until [ \"$(stty size)\" = '40 120' ]; do sleep 0.05; done; exit 9", "Enter")
    tmux.expect("code 130")
    tmux.expect("restored after 9")
    assert ws.fs.read_text("note.txt") == "naïve\n"


def test_the_terminal_is_restored_when_the_shell_is_ended_from_outside(tmux):
    tmux.type("vim", "Enter")
    eventually(lambda: tmux("display", "-p", "#{alternate_on}") == "1\n")
    os.kill(shell_process(tmux), signal.SIGTERM)
    tmux.expect("restored after 143")
    assert tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"


def test_closing_the_window_keeps_what_was_written(tmux):
    tmux.type("echo kept > note; echo $((6 * 7)); sleep 600", "Enter")
    tmux.expect("42")
    pid = shell_process(tmux)
    tmux("new-window", "sleep 600", ";", "kill-window", "-t", "0")
    eventually(lambda: not descendants(pid))
    eventually(lambda: cli("cat", "acme/test", "note").stdout == b"kept\n")


@pytest.mark.parametrize(
    ("program", "typed"),
    [("python3 -q", "print(6 * 7)\n"), ("bash -i", "sleep 0.2; echo $((6 * 7))\n"), ("cat; cat; echo 42", "half")],
)
def test_the_end_of_input_reaches_line_editors_and_later_readers(ws, program, typed):
    result = ws.run(program, pty=True, stdin=typed, timeout=20)
    assert (result.status, result.exit_code, "42\r\n" in result.stdout) == ("completed", 0, True)


def test_a_program_in_raw_mode_gets_one_ctrl_d(ws):
    source = "stty raw -echo; echo ready; head -c 4 > keys; timeout --foreground 0.6 cat >> keys"
    run = ws.runtime.exec(source, pty=True, timeout=30)
    Screen(run).expect("ready")
    run.write("abc")
    run.close_stdin()
    run.result()
    assert ws.fs.read_bytes("keys") == b"abc\x04"
