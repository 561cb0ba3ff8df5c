import json
import signal
import time

import pytest

import workstead
from deadlines import cut_short
from helpers import cli, container_processes, eventually
from workstead.backends import Container, Kernel

SPIN = "print('started')\nwhile True: pass"


def says_gone(result):
    return any("variables" in notice and "gone" in notice for notice in result.notices)


@pytest.mark.parametrize(
    "wait",
    [  # each prints on the line that waits, so that the traceback names it however soon the interrupt comes
        "while said or (said := print('started') or True): pass",
        "print('started'); time.sleep(60)",
        "print('started'); await asyncio.sleep(60)",
        "print('started'); subprocess.run(['sleep', '60'])",
        "print('started'); input()",
    ],
)
def test_an_interrupt_keeps_the_variables(cell, start, wait):
    cell("import asyncio, subprocess, time")
    run = start(f"n, said = 1, False\n{wait}\nn = 2", stdin=workstead.PIPE)
    time.sleep(0.1)
    run.kill(signal.SIGINT)
    result = run.result(30)
    assert (result.status, result.exit_code) == ("cancelled", 130)
    assert wait in result.stderr and result.stderr.endswith("KeyboardInterrupt\n") and "workstead" not in result.stderr
    assert cell("await asyncio.sleep(0)\nn").value == 1


def test_a_cell_may_handle_an_interrupt(start):
    run = start("try:\n print('started')\n while True: pass\nexcept KeyboardInterrupt: pass\n'handled'")
    run.kill(signal.SIGINT)
    assert (run.result(30).status, run.result().value) == ("completed", "handled")


def test_a_timeout_interrupts_and_ends_only_that_cells_processes(cell):
    cell("import subprocess\nearlier = subprocess.Popen(['sleep', '60'])")
    source = "deaf = subprocess.Popen('trap \"\" INT; echo; sleep 60', shell=True, stdout=subprocess.PIPE)"
    result = cut_short(cell, f"{source}\nprint(deaf.stdout.readline())\nwhile True: pass")
    assert result.status == "timed_out" and "kept its variables" in result.notices[0]
    assert cell("earlier.poll(), deaf.wait(20)").value == [None, -9]


def test_a_kill_at_any_moment_keeps_the_variables(ws, cell):
    cell("n = 1")
    for step in range(20):
        run = ws.runtime.exec("while True: pass", backend="kernel")
        time.sleep(step / 1000)
        run.kill()
        assert run.result(30).status == "cancelled"
    assert cell("n").value == 1


def test_a_cell_that_ignores_the_interrupt_takes_the_kernel_down(cell, start):
    run = start(f"import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n{SPIN}")
    run.kill()
    assert run.result(30).status == "cancelled" and says_gone(run.result())
    after = cell("signal")
    assert says_gone(after) and "NameError" in after.stderr and cell("1").notices == []


@pytest.mark.parametrize(
    ("source", "cause"), [("os._exit(3)", "code 3"), ("ctypes.string_at(0)", "SIGSEGV"), ("os.abort()", "SIGABRT")]
)
def test_a_death_is_named(cell, source, cause):
    result = cell(f"import ctypes, os\nopen('f', 'w').close()\nprint('last words')\n{source}")
    assert (result.status, result.stdout, len(result.changes)) == ("lost", "last words\n", 1)
    assert cause in result.stderr and says_gone(result) and says_gone(cell("1"))


def test_running_out_of_memory_is_named():
    with workstead.open("k", backends=[Kernel(memory=100 << 20)]) as ws:
        result = ws.run("b'x' * (400 << 20)", backend="kernel")
        assert result.exit_code != 0 and "memory" in " ".join([result.stderr, *result.notices]).lower()
        assert ws.run("1", backend="kernel").value == 1


def test_a_cell_stopped_while_it_waits_never_runs(ws, cell, start):
    first = start(SPIN)
    waiting = cell("ran = True", timeout=0.1)
    assert waiting.status == "timed_out" and "none of it ran" in waiting.notices[0] and not first.done
    first.kill()
    assert cell("'ran' in dir()").value is False


def test_it_is_frozen_while_idle_and_holds_no_command_back(ws, cell):
    cell(
        "import threading, time\n"
        "ticked = threading.Event()\n"
        "def tick():\n"
        "    while True:\n"
        "        with open('/tmp/ticks', 'a') as f: f.write('.')\n"
        "        ticked.set()\n"
        "        time.sleep(0.002)\n"
        "threading.Thread(target=tick).start(); ticked.wait()"
    )
    time.sleep(0.1)
    ticks = ws.fs.stat("/tmp/ticks").size
    time.sleep(0.2)
    assert ws.fs.stat("/tmp/ticks").size == ticks and ws.run("echo hi").backend == "shell"
    cell("for _ in range(2): ticked.clear(); ticked.wait()")
    assert ws.fs.stat("/tmp/ticks").size > ticks


def test_sleep_and_reopening_are_told_once():
    with workstead.open("k", backends=[Kernel(sleep_after=0.3), Container()]) as ws:
        assert ws.run("n = 1", backend="kernel").notices == []
        eventually(lambda: not container_processes())
        assert says_gone(ws.run("n", backend="kernel"))
    with workstead.open("k", backends=[Kernel()]) as ws:
        assert says_gone(ws.run("n = 2", backend="kernel"))
        assert ws.run("n", backend="kernel").notices == []
        reset = ws.run("%reset\n'n' in dir()", backend="kernel")
        assert (reset.value, reset.notices) == (False, [])
    assert not container_processes()


def test_another_process_shares_the_kernel(cell):
    cell("n = 20")
    result = json.loads(cli("exec", "acme/test", "n += 1; n", "--backend", "kernel", "--json").stdout)
    assert result["value"] == 21 and not any("gone" in notice for notice in result["notices"])
    assert cell("n * 2").value == 42


def test_a_python_that_does_not_start_is_explained(ws, cell):
    ws.fs.write_text("/home/agent/.local/bin/python3", "#!/bin/sh\necho broken >&2; exit 9")
    ws.fs.chmod("/home/agent/.local/bin/python3", 0o755)
    result = cell("1")
    assert result.status == "lost" and "did not start (broken)" in result.stderr
