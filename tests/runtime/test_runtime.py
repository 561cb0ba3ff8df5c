import io
import itertools
import os
import signal
import threading

import pytest

import workstead
from helpers import container_processes, eventually
from workstead.backends import Container, Shell


class Reverser:
    """A whole backend, through the public protocol alone."""

    description = "Reverses the file that the source names."

    def __init__(self, id="reverser"):
        self.id, self.read_only, self.events = id, False, []

    def start(self, context):
        self.events.append(f"start {context.name}")
        return self

    def run(self, job):
        job.fs.write_text("reversed", job.fs.read_text(job.source)[::-1])
        job.value = job.args
        job.notice("reversed it")
        return 1 // (job.args != "fail") - 1

    def close(self):
        self.events.append("close")


def test_a_backend_of_ones_own_starts_on_first_use_and_runs():
    backend = Reverser()
    with workstead.open("own", backends=[backend]) as ws:
        ws.fs.write_text("f", "abc")
        assert backend.events == []
        results = [ws.run("f", backend="reverser", args={"n": (1, 2)}) for _ in range(2)]
        assert ws.fs.read_text("reversed") == "cba"
    assert backend.events == ["start default/own", "close"]
    assert (results[0].value, results[0].notices) == ({"n": [1, 2]}, ["reversed it"])
    with workstead.open("own") as ws, pytest.raises(workstead.UnavailableError, match="cannot be stored"):
        ws.run("f", backend="reverser")


def test_a_backend_that_raises_loses_the_run_and_its_writes(caplog):
    with workstead.open("own", backends=[Reverser()]) as ws:
        ws.fs.write_text("f", "abc")
        result = ws.run("f", backend="reverser", args="fail")
        assert (result.status, result.exit_code, ws.fs.listdir()) == ("lost", 125, ["f"])
    assert "ZeroDivisionError" in caplog.text


def test_settings_are_stored_until_replaced():
    workstead.open("kept", backends=[Shell(read_only=True), Container(id="box", read_only=True)]).close()
    with workstead.open("kept") as ws:
        assert [(backend.id, backend.read_only) for backend in ws.runtime.backends] == [("shell", True), ("box", True)]
        assert ws.run("echo x > f").exit_code != 0
    workstead.open("kept", backends=[]).close()
    with workstead.open("kept") as ws, pytest.raises(workstead.NotFoundError, match="files only"):
        ws.run("true")


def test_auto_never_gets_around_a_read_only_container():
    with workstead.open("mixed", backends=[Shell(), Container(read_only=True)]) as ws:
        assert ws.run("echo x > f").exit_code != 0


def test_with_no_container_auto_uses_the_shell_and_says_when_it_may_differ():
    with workstead.open("light", backends=[Shell()]) as ws:
        assert ws.run("echo plain").notices == []
        assert "may differ" in ws.run("echo $((6 * 7)) | factor").notices[0]


@pytest.mark.parametrize(
    "backends", [[Shell(), Shell()], [Shell(id="auto")], [Shell(id="a b")], [Shell], ["shell"], Shell()]
)
def test_bad_backends_are_refused_before_anything_is_made(backends):
    with pytest.raises(workstead.InvalidArgumentError):
        workstead.open("bad", backends=backends)
    assert workstead.Home().list() == []


@pytest.mark.parametrize(
    "options",
    [
        {"source": ["ls", "-l"]},
        {"source": "a\0b"},
        {"source": "\ud800"},
        {"timeout": 0},
        {"timeout": float("nan")},
        {"env": {"A=B": "c"}},
        {"env": {"A": 1}},
        {"env": {"A": "x" * 200_000}},
        {"stdin": 0},
        {"args": object()},
        {"env": ["A"]},
        {"on_output": "print"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_bad_requests_are_refused(ws, options):
    with pytest.raises(workstead.InvalidArgumentError):
        ws.runtime.exec(**{"source": "true", **options})


def test_unknown_names_say_what_is_known(ws):
    with pytest.raises(workstead.NotFoundError, match="shell, container"):
        ws.run("true", backend="lisp")
    with pytest.raises(workstead.NotFoundError):
        ws.runtime.get("nothing")


def test_cwd_goes_through_the_door(ws):
    ws.fs.write_text("f", "")
    for cwd, error in (("missing", FileNotFoundError), ("f", NotADirectoryError), ("/etc", PermissionError)):
        with pytest.raises(error):
            ws.run("true", cwd=cwd)


def test_routing_runs_nothing(ws):
    assert ws.runtime.route("echo x > f").backend == "shell"
    assert "python3" in ws.runtime.route("python3 -c 1 > f").reason
    assert ws.fs.listdir() == [] and not container_processes()


def test_input_may_be_a_file_and_only_a_pipe_takes_writes(ws):
    assert ws.run("wc -c", stdin=io.BytesIO(b"x" * 1_000_000)).stdout == "1000000\n"
    with pytest.raises(workstead.ClosedError, match="PIPE"):
        ws.runtime.exec("sleep 100").write("x")


def test_a_conversation(ws):
    run = ws.runtime.exec("while read line; do echo got $line; done", stdin=workstead.PIPE)
    events = iter(run)
    for word in ("one", "two"):
        run.write(f"{word}\n")
        assert next(events).data == f"got {word}\n".encode()
    run.close_stdin()
    assert list(events) == [] and run.result().exit_code == 0


def test_every_reader_gets_the_output_from_its_start_in_order(ws):
    run = ws.runtime.exec("echo 1; read; echo 2 >&2; read; echo 3", stdin=workstead.PIPE)
    for _ in itertools.islice(run, 2):
        run.write("\n")
    assert list(run) == list(run) == [("stdout", b"1\n"), ("stderr", b"2\n"), ("stdout", b"3\n")]


def test_a_flood_keeps_its_head_and_tail_and_reaches_live_readers_whole(ws):
    delivered = []
    source = "read; echo first; head -c 60000000 /dev/zero; echo last"
    run = ws.runtime.exec(source, stdin="\n", on_output=lambda event: delivered.append(len(event.data)))
    assert sum(len(event.data) for event in run) == sum(delivered) == 60_000_011
    result = run.result()
    assert result.truncated and 16_000_000 < len(result.stdout_bytes) <= 16 << 20
    assert result.stdout.startswith("first\n") and result.stdout.endswith("last\n") and "bytes omitted" in result.stdout
    assert b"bytes omitted" in b"".join(event.data for event in run)


def test_exactly_the_limit_is_not_truncated(ws):
    result = ws.run(f"head -c {16 << 20} /dev/zero")
    assert (len(result.stdout_bytes), result.truncated) == (16 << 20, False)


def test_waiting_can_give_up_while_the_run_goes_on(ws):
    run = ws.runtime.exec("sleep 100")
    with pytest.raises(TimeoutError):
        run.result(0.05)
    with pytest.raises(workstead.InvalidArgumentError):
        run.kill("SIGNOTHING")
    assert not run.done


def test_a_finished_run_is_found_after_reopening(ws):
    result = ws.run("seq 100000; echo oops >&2; exit 4")
    ws.close()
    with workstead.open("acme/test") as again:
        found = again.runtime.get(result.id).result()
    assert (found.status, found.exit_code, found.stderr, found.truncated) == ("completed", 4, "oops\n", True)
    assert found.stdout.startswith("1\n2\n") and found.stdout.endswith("100000\n")


@pytest.mark.parametrize("backend", ["shell", "container"])
def test_ctrl_c_stops_the_run(ws, backend):
    def interrupt(_):
        threading.Timer(0.05, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()

    with pytest.raises(KeyboardInterrupt):
        ws.run("echo up; sleep 100; echo late > f", backend=backend, on_output=interrupt)
    eventually(lambda: [step.status for step in ws.history.steps()] == ["cancelled"])
    assert ws.run("ls", backend=backend).stdout == ""


def test_a_forked_child_and_its_parent_both_go_on(ws):
    ws.run("echo parent > f", backend="shell")
    if (child := os.fork()) == 0:
        try:
            with workstead.open("acme/test") as own:
                own.run("echo child >> f", backend="shell")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert ws.run("cat f", backend="shell").stdout == "parent\nchild\n"


def test_closing_leaves_no_descriptor_or_process():
    def use():
        with workstead.open("tidy") as ws:
            ws.run("echo x > f", backend="shell")
            ws.run("cat; sleep 100 &", stdin="x")

    use()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(3):
        use()
    eventually(lambda: len(os.listdir("/proc/self/fd")) <= before)
    assert not container_processes()


@pytest.mark.parametrize("backend", ["shell", "container"])
def test_input_that_fails_is_never_taken_for_its_end(ws, backend):
    file = io.BytesIO(b"x")
    file.close()
    run = ws.runtime.exec("wc -c", stdin=file, backend=backend)
    with pytest.raises(ValueError, match="closed file"):
        run.result()
    assert ws.history.steps()[-1].status == "cancelled"


@pytest.mark.parametrize("backend", ["shell", "container"])
def test_a_callback_that_raises_stops_the_run_and_keeps_its_writes(ws, backend):
    with pytest.raises(workstead.BusyError, match="on_output"):
        ws.run("echo kept > f; echo up; sleep 100", backend=backend, on_output=lambda _: ws.close())
    assert ws.fs.read_text("f") == "kept\n"


def test_a_stream_opened_in_a_run_outlives_the_files_replacement():
    def swap(call):
        with call.fs.open("f") as old:
            call.fs.write_text("f", "new")
            return old.read()

    with workstead.open("swap", backends=[Shell(commands={"swap": swap})]) as ws:
        assert ws.run("echo old > f; swap").stdout == "old\n"
