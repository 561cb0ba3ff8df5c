"""What happens to a program's files on FUSE when other steps, or failed ones, come while it has them open."""

import errno
import subprocess
import sys
import threading

import pytest

import workstead
from helpers import eventually
from workstead.backends import Container


def on_fuse(**options):
    return workstead.open("acme/test", backends=[Container(channel="fuse", sleep_after=60)], **options)


@pytest.fixture
def ws():
    with on_fuse() as workspace:
        yield workspace


def paused(ws, before, after):
    """Runs `before`. The function that it returns runs `after`, and gives what that printed."""
    ws.fs.write_text("/home/agent/p.py", f"import mmap, os\n{before}\nprint(flush=True)\ninput()\n{after}")
    run = ws.runtime.exec("python3 ~/p.py", stdin=workstead.PIPE)
    next(iter(run))

    def resume():
        run.write(b"\n")
        result = run.result()
        assert result.exit_code == 0, result.stderr
        return result.stdout.strip()

    return resume


MAPPED = "fd = os.open('d/f', os.O_RDWR); memory = mmap.mmap(fd, 3); memory[:]"


def test_a_checkpoint_that_fails_at_its_end_loses_no_content(ws, monkeypatch):
    def fill_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    resume = paused(ws, "with open('f', 'w') as file: file.write('hello')", "print(open('f').read())")
    with monkeypatch.context() as patch:
        patch.setattr(ws._ledger.store.steps, "add", fill_disk)
        ws.runtime._mirror._take_checkpoint()
    assert not ws.fs.exists("f")
    assert resume() == ws.fs.read_text("f") == "hello"


def test_a_rename_may_take_the_name_of_an_open_file_that_another_step_removed(ws):
    ws.fs.write_text("d/f", "old")
    after = "open('t', 'w').write('new'); os.rename('t', 'd/f'); print(open('d/f').read(), os.read(fd, 9))"
    resume = paused(ws, MAPPED, after)
    ws.fs.remove("d/f")
    assert resume() == "new b'old'"


@pytest.mark.parametrize("old, new, moved", [("d/f", "g", "g"), ("d", "e", "e/f")])
def test_an_open_file_follows_another_steps_rename(ws, old, new, moved):
    ws.fs.write_text("d/f", "old")
    resume = paused(ws, MAPPED, "os.fchmod(fd, 0o600); print(os.fstat(fd).st_size, os.path.exists('d/f'))")
    ws.fs.rename(old, new)
    assert resume() == "3 False"
    assert ws.run(f"stat -c %a {moved}").stdout == "600\n"


def test_a_mapping_does_not_mix_with_the_file_that_took_its_name(ws):
    ws.fs.write_text("d/f", "old")
    after = "print(open('d/f').read(), memory[:], os.fstat(fd).st_size, os.listdir('d')); memory[:1] = b'X'"
    resume = paused(ws, MAPPED, after)
    ws.fs.rename("d/f", "g")
    ws.fs.write_text("d/f", "newer")
    assert resume() == "newer b'old' 3 ['f']"
    assert (ws.fs.read_text("d/f"), ws.fs.read_text("g")) == ("newer", "Xld")


def test_a_program_goes_on_when_another_step_replaces_it(ws):
    ws.fs.write_text("d/f", "old")
    resume = paused(ws, MAPPED, "print(open('d/f').read(), memory[:], os.read(fd, 9))")
    ws.fs.remove("d/f")
    ws.fs.write_text("d/f", "new")
    assert resume() == "new b'old' b'old'"


def test_a_mapping_shows_an_edit_that_came_while_the_gate_judged_a_checkpoint():
    asked, answered = threading.Event(), threading.Event()

    def gate(event):
        if event.kind == "file" and event.op == "write" and event.path.endswith("slow"):
            asked.set()
            return answered.wait(30)
        return None

    with on_fuse(gate=gate) as ws:
        ws.fs.write_text("d/f", "old")
        before = "fd = os.open('d/f', 0); memory = mmap.mmap(fd, 3, mmap.MAP_PRIVATE); memory[:]; open('slow', 'w')"
        resume = paused(ws, before, "print(memory[:])")
        (checkpoint := threading.Thread(target=ws.runtime._mirror._take_checkpoint)).start()
        assert asked.wait(30)
        ws.fs.write_text("d/f", "new")
        answered.set()
        checkpoint.join()
        assert resume() == "b'new'"


@pytest.mark.parametrize("command", ["mv", "ln"])
def test_edits_go_on_while_the_gate_judges_a_new_name(command):
    asked, answered, answers = threading.Event(), threading.Event(), []

    def gate(event):
        if event.kind == "file" and event.op == "read" and event.path.endswith("slow"):
            asked.set()
            answers.append(answered.wait(10))

    with on_fuse(gate=gate) as ws:
        ws.fs.write_text("slow", "text")
        run = ws.runtime.exec(f"{command} slow other")
        assert asked.wait(30)
        ws.fs.write_text("meanwhile", "")
        answered.set()
        assert (run.result().exit_code, answers) == (0, [True])
        assert ws.fs.read_text("other") == "text" and ws.fs.exists("meanwhile")


@pytest.mark.parametrize("channel", ["directory", "fuse"])
def test_another_process_sees_the_last_writes_of_a_background_process(channel):
    with workstead.open("acme/test", backends=[Container(channel=channel, sleep_after=60)]) as ws:
        ws.run("(until [ -e go ]; do sleep 0.01; done; echo last > f) &")
        ws.fs.write_text("go", "")
        eventually(lambda: not ws.runtime._mirror.tenancy.has_processes)
        code = "import workstead; print(workstead.open('acme/test').fs.read_text('f'), end='')"
        assert subprocess.run([sys.executable, "-c", code], capture_output=True).stdout == b"last\n"


def test_unsaved_writes_are_not_split_by_another_steps_rename(ws):
    ws.fs.write_text("log", "0")
    resume = paused(ws, "file = open('log', 'ab', 0); file.write(b'1')", "file.write(b'2')")
    ws.fs.rename("log", "rotated")
    resume()
    assert (ws.fs.read_text("log"), ws.fs.read_text("rotated")) == ("012", "0")
