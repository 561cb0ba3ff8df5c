import e2b
import pytest
from e2b import PtySize, Sandbox

from helpers import eventually
from images.systems import Link, busybox_files, layer, pull
from workstead.backends import Container, Shell

from .conftest import name_of


def read_until(handle, text):
    seen = b""
    for _, _, data in handle:
        if text in (seen := seen + data):
            return seen
    raise AssertionError(seen)


def test_output_exit_codes_and_callbacks(sandbox):
    out, err = [], []
    with pytest.raises(e2b.CommandExitException) as raised:
        sandbox.commands.run("echo é; echo bad >&2; exit 3", on_stdout=out.append, on_stderr=err.append)
    failed = raised.value
    assert (failed.stdout, failed.stderr, failed.exit_code, failed.error) == ("é\n", "bad\n", 3, "exit status 3")
    assert (out, err) == (["é\n"], ["bad\n"])


def test_a_flood_arrives_whole(sandbox):
    assert sandbox.commands.run("head -c 20000000 /dev/zero | tr '\\0' x").stdout == "x" * 20_000_000


def test_a_kill_does_not_wait_for_a_client_that_reads_nothing(sandbox):
    script = "for n in $(seq 200); do head -c 1000000 /dev/zero; echo $n > /tmp/sent; done"
    unread, counts = sandbox.commands.run(script, background=True, timeout=0), [None]

    def is_held_up():
        counts.append(sandbox.commands.run("sleep 0.3; cat /tmp/sent || true").stdout)
        return counts[-1] == counts[-2] and int(counts[-1] or 0) >= 15

    eventually(is_held_up)
    assert (unread.kill(), sandbox.commands.list()) == (True, [])


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("pwd", "/home/user"),
        ("echo ~", "/home/user"),
        ("echo $HOME", "/home/user"),
        ("cd src && pwd", "/home/user/src"),
        ("python3 -c 'import os; print(os.getcwd())'", "/home/user"),
        ("cat src/a", "text"),
        ("cat ~/src/a", "text"),
        ("cat ../user/src/a", "text"),
        ("cat /workspace/src/a", "text"),
        ("find /home/user -type f", "/home/user/src/a"),
        ("echo $E2B_SANDBOX $E2B_TEMPLATE_ID", "true base"),
    ],
)
def test_the_home_is_the_working_directory(sandbox, command, expected):
    sandbox.files.write("/home/user/src/a", "text")
    assert sandbox.commands.run(command).stdout.strip() == expected


def test_the_home_is_durable_and_links_into_it_work_everywhere(sandbox, admin, project):
    sandbox.commands.run("echo made > ~/a; ln -s /home/user/a link")
    assert (sandbox.files.read("link"), sandbox.commands.run("cat link").stdout) == ("made\n", "made\n")
    with admin.open(name_of(sandbox)) as ws, ws.fork(f"{project}/copy") as fork:
        assert fork.fs.read_text("/workspace/link") == fork.run("cat link", backend="container").stdout == "made\n"
    with admin.open(f"{project}/plain") as plain, pytest.raises(PermissionError):
        assert plain.run("ls /home").stdout == "agent\n"
        plain.fs.listdir("/home/user")


@pytest.mark.parametrize("options", [{}, {"channel": "fuse"}, {"isolation": "gvisor"}], ids=str)
def test_the_policy_binds_under_both_names(create, admin, project, options):
    with admin.open(f"{project}/setup", backends=[Shell(), Container(**options)]) as ws:
        for path in ("fixed/a", "secret"):
            ws.fs.write_text(path, "before")
        ws.policy.set(read_only=["fixed"], hidden=["secret"])
        ws.save_template("guarded")
    sandbox = create("guarded")
    script = "echo after > ~/fixed/a || echo refused; cat ~/secret || echo absent; echo new > ~/b; cat /workspace/b"
    assert sandbox.commands.run(script).stdout == "refused\nabsent\nnew\n"
    assert [each.name for each in sandbox.files.list("/home/user", depth=2)] == ["b", "fixed", "a"]
    with pytest.raises(e2b.SandboxException, match="read-only"):
        sandbox.files.write("/home/user/fixed/a", "after")


def test_the_home_covers_whatever_an_image_has_there(create, admin, project, server):
    theirs = {"/home/user": Link("node"), "/home/node/a": "theirs", "/app/b": "app"}
    pull(server.home, "with-a-user", [layer(busybox_files() | theirs)])
    with admin.open(f"{project}/setup", backends=[Container(image="with-a-user")]) as ws:
        ws.fs.write_text("a", "ours ")
        ws.save_template("base")
    assert create().commands.run("cat ~/a b", cwd="/app").stdout == "ours app"


def test_a_refused_run_says_why(sandbox, admin):
    admin.open(name_of(sandbox)).policy.set(allowed_suffixes=[".txt"])
    with pytest.raises(e2b.CommandExitException, match=r"(?s)code 126.*workstead: .*a\.exe"):
        sandbox.commands.run('python3 -c \'open("a.exe", "w")\'')


def test_variables_directory_and_shell(create):
    sandbox = create(envs={"A": "sandbox", "B": "sandbox"})
    sandbox.files.make_dir("sub dir")
    assert (
        sandbox.commands.run("echo $A $B; pwd", envs={"B": "'own'"}, cwd="~/sub dir").stdout
        == "sandbox 'own'\n/home/user/sub dir\n"
    )
    assert sandbox.commands.run("pwd", cwd="/tmp").stdout == "/tmp\n"
    assert sandbox.commands.run("print(6 * 7)", shell=["python3", "-c"]).stdout == "42\n"
    with pytest.raises(e2b.InvalidArgumentException, match="does not exist"):
        sandbox.commands.run("true", cwd="missing")


def test_a_command_can_start_in_a_folder_of_the_system(sandbox):
    assert [sandbox.commands.run("pwd", cwd=cwd).stdout for cwd in ("/", "/usr")] == ["/\n", "/usr\n"]
    with pytest.raises(e2b.CommandExitException, match="/absent: No such file"):
        sandbox.commands.run("true\ntouch ~/ran", cwd="/absent")
    assert not sandbox.files.exists("ran")


def test_the_profile_is_read(sandbox):
    sandbox.files.write(".profile", "export FROM_PROFILE=yes\nls() { echo mine; }")
    assert sandbox.commands.run("echo $FROM_PROFILE").stdout == "yes\n"
    assert sandbox.commands.run("ls").stdout == "mine\n"


def test_a_timeout_kills_the_command(sandbox):
    with pytest.raises(e2b.TimeoutException):
        sandbox.commands.run("sleep 100", timeout=0.5)
    eventually(lambda: not sandbox.commands.list())


def test_background_commands_are_listed_and_killed(sandbox):
    running = sandbox.commands.run("sleep 100", background=True, envs={"A": "1"})
    [listed] = sandbox.commands.list()
    assert (listed.pid, listed.cmd, listed.args, listed.envs) == (
        running.pid,
        "/bin/bash",
        ["-l", "-c", "sleep 100"],
        {"A": "1"},
    )
    with pytest.raises(e2b.CommandExitException, match="No such process"):
        sandbox.commands.run(f"kill {running.pid}")
    assert (running.kill(), sandbox.commands.list(), running.kill()) == (True, [], False)
    with pytest.raises(e2b.CommandExitException) as raised:
        running.wait()
    assert raised.value.exit_code == -1


def test_sigterm_can_be_handled(sandbox, server):
    running = sandbox.commands.run("trap 'echo caught; exit 0' TERM; echo up; sleep 100 & wait", background=True)
    next(iter(running))
    body = {"process": {"pid": running.pid}, "signal": "SIGNAL_SIGTERM"}
    headers = sandbox.connection_config.sandbox_headers
    assert server.http.post("/process.Process/SendSignal", json=body, headers=headers).status_code == 200
    assert running.wait().stdout == "up\ncaught\n"


def test_input(sandbox):
    running = sandbox.commands.run("od -An -tx1", background=True, stdin=True)
    running.send_stdin("a")
    sandbox.commands.stream_input(running.pid, [b"\xff", "", b"\x00"])
    running.close_stdin()
    assert running.wait().stdout.split() == ["61", "ff", "00"]
    assert sandbox.commands.run("cat").stdout == ""
    deaf = sandbox.commands.run("sleep 100", background=True)
    with pytest.raises(e2b.SandboxException, match="stdin is not enabled"):
        deaf.send_stdin("a")
    with pytest.raises(e2b.NotFoundException):
        sandbox.commands.send_stdin(running.pid, "a")


def test_another_client_reattaches(sandbox):
    running = sandbox.commands.run("echo before; read word; echo $word", background=True, stdin=True)
    next(iter(running))
    running.disconnect()
    other = Sandbox.connect(sandbox.sandbox_id).commands.connect(running.pid)
    other.send_stdin("after\n")
    assert other.wait().stdout == "after\n"
    with pytest.raises(e2b.NotFoundException):
        sandbox.commands.connect(running.pid)


def test_a_server_in_the_background_and_its_files(sandbox):
    sandbox.commands.run("python3 -u -m http.server 8000 > log 2>&1", background=True, timeout=0)
    eventually(lambda: sandbox.files.exists("log") and "Serving" in sandbox.files.read("log"))
    sandbox.files.write("page", "fresh")
    assert sandbox.commands.run("curl -s localhost:8000/page").stdout == "fresh"


def test_terminals(sandbox):
    sandbox.files.write(".bashrc", "alias greet='echo from-$((1+1))-bashrc'")
    terminal = sandbox.pty.create(PtySize(rows=30, cols=100), envs={"A": "given"})
    sandbox.pty.send_stdin(terminal.pid, b"greet; echo $A-$PWD; stty size\n")
    assert b"from-2-bashrc\r\ngiven-/home/user\r\n30 100" in read_until(terminal, b"30 100")
    terminal.disconnect()
    again = sandbox.pty.connect(terminal.pid)
    sandbox.pty.resize(terminal.pid, PtySize(rows=11, cols=22))
    sandbox.pty.stream_input(terminal.pid, [b"stty size\n", b"exit\n"])
    seen = []
    assert again.wait(on_pty=seen.append).exit_code == 0 and b"11 22" in b"".join(seen)
    other = sandbox.pty.create(PtySize(rows=24, cols=80))
    assert (sandbox.pty.kill(other.pid), sandbox.pty.kill(other.pid)) == (True, False)


def test_a_terminals_job_stays_in_the_foreground_through_a_pause(sandbox):
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
    sandbox.pty.send_stdin(terminal.pid, b"python3 -c 'print(1 + 1, flush=True); print(input().upper())'; exit\n")
    read_until(terminal, b"2\r\n")
    sandbox.pause()
    again = sandbox.connect().pty.connect(terminal.pid)
    sandbox.pty.send_stdin(terminal.pid, b"typed\n")
    assert b"Stopped" not in read_until(again, b"TYPED")


def test_the_sdks_git(sandbox):
    sandbox.git.init("/home/user/repo", initial_branch="main")
    sandbox.git.configure_user("Agent", "agent@example.com")
    sandbox.files.write("repo/a", "1")
    sandbox.git.add("/home/user/repo")
    sandbox.git.commit("/home/user/repo", "First")
    assert sandbox.git.status("/home/user/repo").is_clean
    assert sandbox.commands.run("cd repo && git log --format=%ae").stdout == "agent@example.com\n"
