import pytest

import workstead
from helpers import cli, eventually


def sleepers(ws):
    return ws.run("pgrep -a sleep | cut -d' ' -f3").stdout.split()


def test_kill_reaches_what_a_finished_command_left_and_nothing_else(ws):
    ws.run("sleep 601 &")
    run = ws.runtime.exec("setsid -f sleep 602; sleep 603 &")
    run.result()
    eventually(lambda: len(sleepers(ws)) == 3)
    run.kill("SIGTERM")
    eventually(lambda: sleepers(ws) == ["601"])
    run.kill()
    assert (run.result().status, sleepers(ws)) == ("completed", ["601"])


def test_sigkill_ends_a_child_that_outlived_sigterm(ws):
    run = ws.runtime.exec("(trap '' TERM; echo up; sleep 600) & wait")
    next(iter(run))
    run.kill("SIGTERM")
    assert run.result().status == "cancelled"
    eventually(lambda: sleepers(ws) == ["600"])
    run.kill()
    eventually(lambda: not sleepers(ws))


def test_killing_a_finished_cell_spares_the_kernel(ws):
    run = ws.runtime.exec("x = 42", backend="kernel")
    run.result()
    run.kill()
    assert ws.run("x", backend="kernel").value == 42


def test_a_write_that_is_refused_says_why(ws):
    run = ws.runtime.exec("sleep 600", stdin=workstead.PIPE)
    with pytest.raises(workstead.InvalidArgumentError, match="bytes or text, not int"):
        run.write(3)
    run.close_stdin()
    with pytest.raises(workstead.ClosedError, match="close_stdin"):
        run.write("late")
    run = ws.runtime.exec("true", stdin=workstead.PIPE)
    run.result()
    with pytest.raises(workstead.ClosedError, match="has ended"):
        run.write("late")


def test_a_guest_hears_only_of_processes_that_it_left_itself(ws):
    ws.run("sleep 600 &")
    assert b"Processes are left" not in cli("exec", "acme/test", "pgrep sleep").stderr
    assert b"Processes are left" in cli("exec", "acme/test", "sleep 600 &").stderr
