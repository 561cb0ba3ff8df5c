import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import workstead
from helpers import container_processes, descendants, eventually, folder_of
from workstead._fs.last_use import LEFT_RUNNING, seconds_unused
from workstead._fs.mirror import Mirror
from workstead.backends import Container, Shell
from workstead.backends._container import background, lifetime

SERVER = "sleep 600 &"


def opened(**options):
    return workstead.open("acme/test", backends=[Shell(), Container(**options)])


def losses(result):
    return [notice for notice in result.notices if "were lost" in notice]


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def sleeps(seconds):
    return f"sleep\0{seconds}\0" in descendants().values()


@contextmanager
def idle_clock_stopped():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(background, "seconds_unused", lambda folder: 0.0)
        yield


def cgroups_among(lines):
    """The undertaker's arguments name them."""
    return [
        Path(word) for line in lines if "undertaker" in line for word in line.split("undertaker\0")[1].split("\0")[:-1]
    ]


def test_it_lives_while_a_process_does_and_then_leaves_nothing():
    before = descendants()
    with opened(sleep_after=0) as ws:
        ws.run("(until [ -e go ]; do sleep 0.02; done; cat go > seen) &", backend="container")
        time.sleep(0.2)
        started = {pid: line for pid, line in descendants().items() if pid not in before}
        groups = cgroups_among(started.values())
        assert groups and all(group.is_dir() for group in groups)
        ws.fs.write_text("go", "edit")
        eventually(lambda: not any(map(is_running, started)))
        assert not any(group.exists() for group in groups) and ws.fs.read_text("seen") == "edit"
        assert ws.run("true").notices == []


def test_a_read_waits_for_what_the_last_process_wrote(monkeypatch):
    began, was_read = threading.Event(), threading.Event()
    collect = Mirror._collect

    def slowly(mirror, *arguments, **options):
        def pause():
            began.set()
            was_read.wait(0.3)
            return set()

        for tenant in mirror.tenancy.tenants:
            if not tenant.alive:
                tenant.mapped_inodes = pause
        return collect(mirror, *arguments, **options)

    monkeypatch.setattr(Mirror, "_collect", slowly)
    with opened(sleep_after=0) as ws:
        ws.run("(until [ -e go ]; do sleep 0.02; done; echo last > file) &", backend="container")
        ws.fs.write_text("go", "")
        assert began.wait(30)
        assert ws.fs.read_text("file") == "last\n"
        was_read.set()


def test_idle_processes_are_ended_and_any_backend_says_so_once():
    with opened(max_idle=0.3) as ws:
        with idle_clock_stopped():
            ws.run("(until [ -e go ]; do sleep 0.02; done; echo kept > file; sleep 600) &", backend="container")
            ws.fs.write_text("go", "")
            eventually(lambda: sleeps(600))
        eventually(lambda: not container_processes())
        result = ws.run("cat file", backend="shell")
        assert result.stdout == "kept\n" and "not used for 0.3 seconds" in losses(result)[0]
        assert losses(ws.run("true", backend="container")) == []


@pytest.mark.parametrize("use", [lambda ws: ws.run("true", backend="shell"), lambda ws: ws.fs.listdir(".")])
def test_use_of_the_workspace_starts_their_idle_time_again(home, use):
    def is_fresh_after_use():
        use(ws)
        return seconds_unused(folder_of(home)) < 3600

    with opened() as ws:
        ws.run(SERVER, backend="container")
        os.utime(folder_of(home) / LEFT_RUNNING, (0, 0))
        assert seconds_unused(folder_of(home)) > 3600
        eventually(is_fresh_after_use)


def test_a_quiet_run_on_another_backend_keeps_them_until_it_ends():
    with workstead.open("acme/test", backends=[Container(max_idle=0.1), Container(id="other")]) as ws:
        with idle_clock_stopped():
            ws.run(SERVER, backend="container")
            run = ws.runtime.exec("sleep 601", backend="other")
            eventually(lambda: sleeps(600) and sleeps(601))
        time.sleep(0.5)
        assert sleeps(600)
        run.kill(9)
        eventually(lambda: not sleeps(600))


def test_a_loss_by_closing_is_told_after_reopening():
    with opened() as ws:
        ws.run(SERVER, backend="container")
        assert losses(ws.run("true", backend="shell")) == []
    with opened() as ws:
        assert "workspace was closed" in losses(ws.run("true", backend="shell"))[0]


def test_a_loss_with_the_container_is_told():
    with opened() as ws:
        ws.run(SERVER, backend="container")
        os.kill(next(pid for pid, line in container_processes().items() if "bwrap" not in line), 9)
        eventually(lambda: not container_processes())
        assert "container was ended" in losses(ws.run("true", backend="container"))[0]


def test_a_run_that_was_killed_is_no_loss(monkeypatch):
    monkeypatch.setattr(lifetime, "_DYING_SECONDS", 30)
    with opened() as ws:
        assert ws.run("sleep 600 & sleep 600 & wait", backend="container", timeout=0.3).status == "timed_out"
    with opened() as ws:
        assert losses(ws.run("true")) == []


def owner(source, **options):
    program = f"import workstead\nws = workstead.open('acme/test')\n{source}"
    return subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)


def kill_and_see_all_go(process):
    started = descendants(process.pid)
    groups = cgroups_among(started.values())
    assert groups
    process.kill()
    process.wait()
    eventually(lambda: not any(map(is_running, started)) and not any(group.exists() for group in groups))


def test_a_killed_owner_leaves_nothing_but_the_news():
    with owner(f"ws.run('setsid {SERVER}', backend='container'); print(flush=True); input()") as process:
        process.stdout.readline()
        with workstead.open("acme/test") as ws:
            assert losses(ws.run("true", backend="shell")) == []
            kill_and_see_all_go(process)
            assert "application that owned them ended" in losses(ws.run("true", backend="shell"))[0]


def test_an_owner_killed_while_bubblewrap_starts_leaves_nothing(tmp_path):
    """This bubblewrap stays where the real one is for an instant: its child made, and not yet let go."""
    (tmp_path / "bwrap").write_text("#!/bin/sh\nsleep 600 &\nwait\n")
    (tmp_path / "bwrap").chmod(0o755)
    with owner("ws.run('true', backend='container')", env=os.environ | {"PATH": f"{tmp_path}:{os.defpath}"}) as process:
        eventually(lambda: any(line.startswith("sleep") for line in descendants(process.pid).values()))
        kill_and_see_all_go(process)


class Resident(Container):
    def _settings(self):
        return super()._settings()._replace(resident=True, files=(("/opt/workstead/extra/file", b"given"),))


def test_a_resident_container_is_frozen_between_runs():
    until_it_beats = "rm -f /tmp/beats; until [ -s /tmp/beats ]; do sleep 0.01; done"
    with workstead.open("acme/test", backends=[Shell(), Resident(sleep_after=600)]) as ws:
        ws.run(f"while :; do echo >> /tmp/beats; sleep 0.01; done & {until_it_beats}", backend="container")
        beats = ws.fs.read_text("/tmp/beats")
        time.sleep(0.2)
        assert ws.fs.read_text("/tmp/beats") == beats and ws.run("echo > file").backend == "shell"
        result = ws.run(f"{until_it_beats}; cat /opt/workstead/extra/file file", backend="container", timeout=60)
        assert result.stdout == "given\n"


def test_a_resident_container_goes_with_its_processes_and_that_is_no_loss():
    with workstead.open("acme/test", backends=[Shell(), Resident(sleep_after=0)]) as ws:
        ws.run(SERVER, backend="container")
        eventually(lambda: not container_processes())
        assert losses(ws.run("true")) == []
