import importlib.util
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

import workstead
from helpers import container_processes, descendants, eventually, folder_of, on_both_channels
from workstead.backends import Container
from workstead.backends._container import descriptors, seccomp, system

# Distributions let every user open /dev/fuse, and minimal machines may not. This mount namespace has one of its own.
WITH_USUAL_FUSE_DEVICE = [
    *("unshare", "--mount", "sh", "-c"),
    'mount -t tmpfs none /mnt && mknod -m 666 /mnt/fuse c 10 229 && mount --bind /mnt/fuse /dev/fuse && exec "$@"',
    "sh",
]


def run(ws, source, **options):
    return ws.run(source, backend="container", **options)


def succeed(ws, source, **options):
    result = run(ws, f"set -e; {source}", **options)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def add_wheel(ws, tmp_path):
    with zipfile.ZipFile(tmp_path / "greet-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greet.py", "def main():\n    print('greetings')\n")
        wheel.writestr("greet-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n")
        wheel.writestr("greet-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greet-1.0.dist-info/entry_points.txt", "[console_scripts]\ngreet = greet:main\n")
        wheel.writestr("greet-1.0.dist-info/RECORD", "")
    ws.fs.write_bytes("greet-1.0-py3-none-any.whl", Path(wheel.filename).read_bytes())


@on_both_channels
def test_pip_installs_for_the_user_and_it_lasts(ws, backends, tmp_path, home):
    add_wheel(ws, tmp_path)
    succeed(ws, "pip install --user --no-index greet-1.0-py3-none-any.whl")
    ws.close()
    shutil.rmtree(folder_of(home) / "directory", ignore_errors=bool(backends))  # FUSE has none
    with workstead.open("acme/test") as again:
        assert succeed(again, "greet; python -c 'import greet; greet.main()'") == "greetings\n" * 2


def test_a_system_without_python_borrows_the_hosts(ws, monkeypatch):
    monkeypatch.setattr(system, "SYSTEM_PYTHONS", ())
    assert succeed(ws, "/opt/workstead/bin/python3 -c 'import sys; print(sys.version)'") == f"{sys.version}\n"


def test_a_system_without_pip_borrows_the_hosts(ws, tmp_path, monkeypatch):
    monkeypatch.setattr(system, "_is_visible", lambda path: path == "/usr/bin/python3")
    add_wheel(ws, tmp_path)
    assert "/opt/workstead/lib/pip" in succeed(ws, "/opt/workstead/bin/pip --version")
    assert succeed(ws, "/opt/workstead/bin/pip install -q --user --no-index *.whl; greet") == "greetings\n"


@on_both_channels
def test_git_and_a_compiler_work(ws):
    ws.fs.write_text("main.c", '#include <stdio.h>\nint main(void) { puts("built"); }\n')
    assert succeed(ws, "cc main.c -o main; ./main") == "built\n"
    assert (
        succeed(ws, "git init -q; git add -A; git commit -qm one; git fsck; git log --format=%an:%s") == "agent:one\n"
    )


def test_it_has_no_capabilities_and_a_filter(ws):
    status = dict(re.findall(r"(\w+):\s+(\S+)", succeed(ws, "cat /proc/self/status")))
    assert {status[name] for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")} == {"0" * 16}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert run(ws, "unshare --user true").exit_code != 0


def test_the_filter_refuses_calls_and_socket_families(ws):
    column = ["x86_64", "aarch64"].index(os.uname().machine)
    numbers = [seccomp.REFUSED_CALLS[name][column] for name in ("keyctl", "io_uring_setup", "bpf", "perf_event_open")]
    ws.fs.write_text(
        "probe.py",
        f"""
import ctypes, errno, socket
libc = ctypes.CDLL(None, use_errno=True)
for number in {numbers}:
    libc.syscall(number, -1, 0, 0, 0, 0)
    print(errno.errorcode[ctypes.get_errno()])
try:
    socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
except OSError as error:
    print(errno.errorcode[error.errno])
""",
    )
    assert succeed(ws, "python probe.py").split() == ["EPERM"] * 4 + ["EAFNOSUPPORT"]


def test_the_filters_numbers_are_the_kernels():
    column = ["x86_64", "aarch64"].index(os.uname().machine)
    headers = subprocess.run(
        ["cc", "-dM", "-E", "-"], input=b"#include <asm/unistd.h>", capture_output=True, check=True
    )
    known = {name.decode(): int(n) for name, n in re.findall(rb"#define __NR_(\w+) (\d+)", headers.stdout)}
    ours = {name: numbers[column] for name, numbers in seccomp.REFUSED_CALLS.items() if name in known}
    assert len(ours) > 30 and ours == {name: known[name] for name in ours}


def test_it_has_only_its_own_loopback(ws):
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempt = f"import socket; socket.create_connection({server.getsockname()})"
        assert "ConnectionRefusedError" in run(ws, f'python -c "{attempt}"').stderr
    assert re.findall(r"(\w+):", succeed(ws, "tail -n +3 /proc/net/dev")) == ["lo"]


@on_both_channels
def test_the_host_does_not_show(ws, home):
    seen = succeed(
        ws, "id; hostname; cat /etc/passwd /proc/[0-9]*/cmdline; env; ls -A / /home /etc; ls -l /proc/self/fd"
    )
    assert "uid=1000(agent)" in seen
    assert str(home) not in seen and "shadow" not in seen and "root" not in seen


def test_what_is_shared_with_the_host_is_read_only(ws):
    mounts = {line.split()[1]: line.split()[3].split(",")[0] for line in succeed(ws, "cat /proc/mounts").splitlines()}
    shared = ["/", "/usr", *(["/dev/null", "/proc"] if os.geteuid() == 0 else [])]
    assert {mounts[path] for path in shared} == {"ro"}
    assert succeed(ws, "echo gone > /dev/null; head -c 3 /dev/zero | wc -c") == "3\n"


@on_both_channels
def test_files_belong_to_the_user_inside_and_out(ws, backends, home):
    ws.fs.write_text("given", "x")
    assert succeed(ws, "touch made; stat -c %U:%G given made . ~").split() == ["agent:agent"] * 4
    assert backends or (folder_of(home) / "directory/workspace/made").stat().st_uid == os.geteuid()


def test_the_supervisor_is_beyond_the_agents_reach(ws):
    result = run(ws, "kill -9 1; kill -STOP 1; kill -INT 1; cat /proc/1/fd/0")
    assert result.status == "completed" and "Permission denied" in result.stderr
    assert succeed(ws, "echo still here") == "still here\n"


@pytest.mark.parametrize("channel", ["directory", "fuse"])
def test_it_works_for_an_ordinary_user(channel):
    """Permission bits bind such a user on the host too, so what the agent locks must still be saved and removed."""
    script = """
import os, sys, tempfile, shutil, importlib, pkgutil
if os.geteuid() == 0:
    os.setgroups([]); os.setgid(65534); os.setuid(65534)
import workstead
home = tempfile.mkdtemp()
with workstead.open("user", home=home, backends=[workstead.backends.Container(channel=sys.argv[1])]) as ws:
    made = ws.run("mkdir -p d/e /tmp/t; echo x | tee d/e/f /tmp/t/f; chmod 0 d/e/f d/e d /tmp/t .", backend="container")
    assert (made.exit_code, len(made.changes)) == (0, 4), made
    assert ws.fs.read_text("d/e/f") == ws.fs.read_text("/tmp/t/f") == "x\\n"
    assert [ws.fs.stat(path).mode for path in ("d", "d/e", "d/e/f")] == [0, 0, 0]
    ws.fs.write_text("d/e/f", "edited")
    ws.fs.write_text("d/e/g", " and added")
    seen = ws.run("stat -c %a d; chmod 700 d d/e d/e/f; cat d/e/f d/e/g; chmod 0 d/e d", backend="container")
    assert seen.stdout == "0\\nedited and added", seen
with workstead.open("user", home=home) as ws:
    assert ws.run("true", backend="container").changes == []
workstead.Home(home).delete("user")
shutil.rmtree(home)
"""
    with tempfile.TemporaryDirectory(dir="/tmp") as shared:
        # Root's own Python and checkout may be closed to other users, so use the system's and a copy.
        os.chmod(shared, 0o755)
        shutil.copytree(Path(workstead.__file__).parent, f"{shared}/workstead")
        shutil.copy(importlib.util.find_spec("mfusepy").origin, shared)
        python = [*WITH_USUAL_FUSE_DEVICE, "/usr/bin/python3"] if os.geteuid() == 0 else [sys.executable]
        command = [*python, "-B", "-c", script, channel]
        done = subprocess.run(command, cwd=shared, env={"PATH": os.defpath}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_it_refuses_where_it_cannot_isolate(ws, tmp_path):
    """Workstead itself runs in a sandbox that forbids user namespaces."""
    ws.close()
    inner = [sys.executable, "-m", "workstead", "exec", "acme/test", f"touch {tmp_path}/ran", "--backend", "container"]
    outer = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns", "--uid", "5", "--die-with-parent"]
    done = subprocess.run([*outer, *inner], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 125 and "nothing was run" in done.stderr and "namespaces" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_without_bubblewrap_it_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    for backends in (None, [Container()]):
        with (
            workstead.open("bare", backends=backends) as ws,
            pytest.raises(workstead.UnavailableError, match="install"),
        ):
            run(ws, "true")


@on_both_channels
def test_it_starts_on_first_use_and_goes_when_idle(ws):
    ws.run("echo hi", backend="shell")
    assert not container_processes()
    sleeper = ws.runtime.exec("echo up; sleep 100", backend="container")
    next(iter(sleeper))
    assert container_processes()
    sleeper.kill()
    eventually(lambda: not container_processes())


@on_both_channels
def test_a_background_process_keeps_it_and_has_its_writes_saved(ws):
    succeed(ws, "(until [ -e go ]; do echo chatter; sleep 0.01; done; echo done > late) &")
    assert ws.runtime.route("cat go").backend == "container"
    succeed(ws, "touch go")
    eventually(lambda: not container_processes())
    eventually(lambda: ws.fs.exists("late"))


@on_both_channels
def test_killing_a_run_ends_what_it_started_and_nothing_else(ws):
    def sleepers(seconds):
        return list(descendants().values()).count(f"sleep\0{seconds}\0")

    succeed(ws, "sleep 1001 &")
    doomed = ws.runtime.exec("sleep 1002 & (setsid sleep 1002 &); wait", backend="container")
    eventually(lambda: (sleepers(1001), sleepers(1002)) == (1, 2))
    doomed.kill()
    eventually(lambda: not sleepers(1002))
    assert sleepers(1001)
    ws.close()
    assert not sleepers(1001)


def test_a_handled_signal_is_no_cancellation(ws):
    script = "trap 'echo tidy; exit 5' TERM; echo up; while :; do sleep 0.01; done"
    handling = ws.runtime.exec(script, backend="container")
    next(iter(handling))
    handling.kill("TERM")
    assert (handling.result().status, handling.result().exit_code, handling.result().stdout) == (
        "completed",
        5,
        "up\ntidy\n",
    )


@on_both_channels
def test_a_container_that_dies_loses_the_run_and_keeps_its_writes(ws):
    doomed = ws.runtime.exec("echo kept > f; echo up; sleep 100", backend="container")
    next(iter(doomed))
    os.kill(max(container_processes()), signal.SIGKILL)
    assert (doomed.result().status, doomed.result().exit_code) == ("lost", 125)
    assert succeed(ws, "cat f") == "kept\n"


@on_both_channels
def test_the_next_run_never_joins_a_dying_container(ws):
    for _ in range(20):
        doomed = ws.runtime.exec("echo up; sleep 100", backend="container")
        assert next(iter(doomed)).data == b"up\n"
        descriptors.signal_process(ws.runtime._mirror.tenancy.tenants[0]._init, signal.SIGKILL)
        assert doomed.result().status == "lost"


def test_it_works_on_a_python_built_for_old_systems(ws, monkeypatch):
    for module, name in [(os, "memfd_create"), (os, "pidfd_open"), (signal, "pidfd_send_signal")]:
        monkeypatch.delattr(module, name, raising=False)
    doomed = ws.runtime.exec("echo up; sleep 100", backend="container")
    assert next(iter(doomed)).data == b"up\n"
    descriptors.signal_process(ws.runtime._mirror.tenancy.tenants[0]._init, signal.SIGKILL)
    assert doomed.result().status == "lost"
    with pytest.raises(ProcessLookupError):
        descriptors.open_process(1 << 30)


def test_an_install_into_the_system_is_told_what_works(ws):
    ws.fs.write_text("tool/package.json", '{"name": "tool", "version": "1.0.0", "bin": "tool.sh"}')
    ws.fs.write_text("tool/tool.sh", "#!/bin/sh\necho installed\n")
    tool = "--offline --no-update-notifier --no-audit ./tool"
    (notice,) = ws.run(f"npm install -g {tool}").notices
    advised = notice.partition("run: ")[2].replace("NAME", tool)
    assert ws.run(f"{advised} && tool").stdout.endswith("installed\n")
    assert "no root" in ws.run("PATH=/nowhere sudo true", backend="container").notices[0]


def test_it_ends_with_its_owner():
    script = (
        "import workstead; workstead.open('owned').run('echo up; sleep 100', on_output=lambda _: print(flush=True))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        inside = descendants(owner.pid)
        owner.kill()
    assert len(inside) >= 3

    def is_running(pid):
        try:
            return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
        except OSError:
            return False

    eventually(lambda: not any(map(is_running, inside)))


@on_both_channels
def test_a_script_longer_than_an_argument_runs(ws):
    assert (
        succeed(ws, f"cat > big <<'END'\n{'x' * 3_000_000}\nEND\nwc -c < big; ls /proc/self/fd | wc -l")
        == "3000001\n4\n"
    )


def test_a_toolchain_is_read_only_and_first_on_the_path(tmp_path):
    (tmp_path / "kit/bin").mkdir(parents=True)
    (tmp_path / "kit/bin/cat").write_text("#!/bin/sh\necho the toolchain\n")
    (tmp_path / "kit/bin/cat").chmod(0o755)
    backends = [workstead.backends.Shell(), Container(toolchains=[tmp_path])]
    with workstead.open("whole", backends=backends) as ws:
        assert succeed(ws, f"ls {tmp_path}/home") == ""
    backends = [workstead.backends.Shell(), Container(toolchains=[tmp_path / "kit"])]
    with workstead.open("kit", backends=backends) as ws:
        assert ws.run("cat f").stdout == "the toolchain\n"
        assert run(ws, f"touch {tmp_path}/kit/new").exit_code == 1


@pytest.mark.parametrize("options", [{"toolchains": "/opt/x"}, {"toolchains": ["/"]}, {"sleep_after": -1}])
def test_bad_settings_are_refused(options):
    with pytest.raises(workstead.InvalidArgumentError):
        Container(**options)
