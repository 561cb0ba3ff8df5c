import subprocess
import sys

import pytest

import workstead
from helpers import eventually


def test_reattaching_replays_the_output_and_takes_input(ws):
    started = ws.runtime.exec("echo one; read line; echo $line >&2", backend="container", stdin=workstead.PIPE).id
    assert next(iter(ws.runtime.get(started))) == ("stdout", b"one\n")
    for _ in range(20):  # more than are remembered once they have ended
        ws.runtime.exec("true").result()
    run = ws.runtime.get(started)
    run.write("two\n")
    assert list(run) == [("stdout", b"one\n"), ("stderr", b"two\n")]


def test_another_process_is_told_to_wait_and_then_gets_the_result(ws):
    run = ws.runtime.exec("echo early; read", backend="container", stdin=workstead.PIPE)
    source = f"import workstead; print(workstead.open('acme/test').runtime.get('{run.id}').result().stdout, end='')"
    ask = [sys.executable, "-c", source]
    assert b"still going, in another process" in subprocess.run(ask, capture_output=True).stderr
    run.close_stdin()
    run.result()
    assert subprocess.check_output(ask) == b"early\n"


def test_a_stopped_run_with_closed_output_is_not_dead(ws):
    run = ws.runtime.exec("echo $$; exec >&- 2>&-; read; exit 4", backend="container", stdin=workstead.PIPE)
    pid = int(next(iter(run)).data)
    run.kill("STOP")
    eventually(lambda: ws.run(f"ps -o state= {pid}").stdout == "T\n")
    run.write("\n")
    assert not run.done
    run.kill("CONT")
    assert (run.result().status, run.result().exit_code) == ("completed", 4)


def test_killing_a_terminal_ends_its_jobs_and_daemons(ws):
    run = ws.runtime.exec("set -m; sleep 600 & (setsid nohup sleep 600 &); sleep 600", pty=True)
    eventually(lambda: ws.run("pgrep -cx sleep").stdout == "3\n")
    run.kill()
    assert run.result().status == "cancelled"
    eventually(lambda: ws.run("pgrep -cx sleep").stdout == "0\n")


def test_a_long_command_and_a_flood_on_a_terminal(ws):
    result = ws.run(f": {'x' * 300_000}; head -c 17M /dev/zero; echo end", pty=True)
    assert result.truncated and result.stdout.endswith("end\r\n") and len(result.stdout_bytes) <= 16 << 20


def test_a_run_that_is_killed_never_sees_its_input_end(ws):
    for _ in range(100):
        run = ws.runtime.exec("echo; exec wc -c", backend="container", stdin=workstead.PIPE)
        run.write("a part")
        next(iter(run))
        run.kill()
        assert (run.result().status, run.result().stdout) == ("cancelled", "\n")


@pytest.mark.parametrize("timeout", [float("inf"), 10**400], ids=["inf", "huge"])
def test_a_timeout_past_any_clock_is_none(ws, timeout):
    assert ws.run("echo hi", timeout=timeout).stdout == "hi\n"
