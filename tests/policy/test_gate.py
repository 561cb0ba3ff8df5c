import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import workstead
from deadlines import cut_short


class Gate:
    def __init__(self):
        self.seen = []
        self.decide = lambda event: None

    def __call__(self, event):
        self.seen.append(event)
        return self.decide(event)

    def files(self):
        return [(event.op, event.path) for event in self.seen if event.kind == "file"]


@pytest.fixture
def gate():
    return Gate()


@pytest.fixture
def ws(gate, backends):
    with workstead.open("acme/test", backends=backends, gate=gate, actor="agent-7") as workspace:
        yield workspace


def refusing(op, reason="not today"):
    return lambda event: reason if event.kind == "file" and event.op == op else None


def test_it_sees_the_run_and_each_change_once(ws, gate, run):
    ws.fs.write_text("old", "1")
    gate.seen.clear()
    result = run("rm old && echo 22 > new && echo 3 >> new")
    [started] = [event for event in gate.seen if event.kind == "run"]
    assert (started.run, started.backend, started.actor) == (result.id, result.backend, "agent-7")
    assert sorted(gate.files()) == [("delete", "/workspace/old"), ("write", "/workspace/new")]
    assert [event.size for event in gate.seen if event.kind == "file" and event.op == "write"] == [5]


def test_a_denied_change_saves_none_of_the_run(ws, gate, run, denials):
    ws.fs.write_text("old", "1")
    gate.decide = refusing("delete")
    result = run("cp old new && rm old")
    assert result.status == "refused" and "not today" in result.stderr
    assert ws.fs.listdir() == ["old"] and ("delete", "/workspace/old") in denials()
    assert "not today" in ws.tools.call("delete", {"path": "old"}).text
    with pytest.raises(PermissionError, match="not today"):
        ws.history.undo()


@pytest.mark.parametrize("source", ["cat a", "grep -r private .", "cp a b; cat b", "mv a b; cat b", "cat a | sort"])
def test_a_denied_read_is_not_retried_in_the_container(ws, gate, source):
    ws.fs.write_text("a", "private")
    gate.decide = lambda event: (
        "no" if event.kind == "file" and (event.op, event.path) == ("read", "/workspace/a") else None
    )
    result = ws.run(source)
    assert result.backend == "shell" and "private" not in result.stdout and "gate" in result.notices[0]
    assert gate.files().count(("read", "/workspace/a")) == 1


@pytest.mark.parametrize("answer", [False, "", 0, [], RuntimeError("/host/secret"), SystemExit(0), "path"])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_anything_but_yes_is_no(ws, gate, answer):
    def decide(event):
        if isinstance(answer, BaseException):
            raise answer
        return event.replace(cwd="/tmp") if answer == "path" else answer

    gate.decide = decide
    result = ws.run("touch a")
    assert result.status == "refused" and "/host" not in result.stderr
    gate.decide = lambda event: True
    assert ws.fs.listdir() == []


def test_it_can_keep_a_run_out_of_the_container_even_after_a_false_start(ws, gate):
    ws.fs.symlink("a", "link")
    gate.decide = lambda event: "isolates only" if event.kind == "run" and event.backend == "container" else None
    assert ws.run("echo hi").stdout == "hi\n"
    assert ws.runtime.route("cat link").backend == "shell"
    assert "isolates only" in ws.run("cat link").stderr


def test_a_rewritten_run_is_routed_and_recorded_as_it_ran(ws, gate):
    gate.decide = lambda event: event.replace(source=f"{event.source}; python -c 'print(2)'")
    result = ws.run("echo 1")
    assert (result.stdout, result.backend) == ("1\n2\n", "container") and "rewrote" in result.notices[0]
    assert ws.history.steps()[-1].target == "echo 1; python -c 'print(2)'"


@pytest.mark.parametrize("backend", [None, "shell", "container"])
def test_waiting_for_a_person_holds_nobody_else_up(ws, gate, backend):
    asked, approved = threading.Event(), threading.Event()

    def decide(event):
        if event.kind == "file" and event.path == "/workspace/slow":
            assert ws.fs.listdir() == []  # it may look around
            asked.set()
            return approved.wait(60)
        return None

    gate.decide = decide
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(lambda: ws.run("touch slow", backend=backend) if backend else ws.fs.write_text("slow", ""))
        assert asked.wait(30)
        quick = pool.submit(ws.fs.write_text, "quick", "")
        try:
            quick.result(20)
            assert ws.fs.listdir() == ["quick"]
        finally:
            approved.set()
        slow.result()
    assert ws.fs.listdir() == ["quick", "slow"]


def test_an_edit_that_was_overtaken_while_it_waited_does_not_overwrite(ws, gate):
    ws.fs.write_text("a", "one\n")
    gate.decide = lambda event: ws.fs.write_text("a", "one\ntwo\n") if event.op == "write" else None
    assert "meanwhile" in ws.tools.call("edit", {"path": "a", "edits": [{"old": "one", "new": "1"}]}).text
    assert ws.fs.read_text("a") == "one\ntwo\n"


@pytest.mark.parametrize("kind", ["run", "file"])
def test_a_gate_that_never_answers_cannot_outlast_the_timeout(ws, gate, run, kind):
    never = threading.Event()
    gate.decide = lambda event: never.wait(60) if event.kind == kind else None
    result = cut_short(run, "touch a", after=lambda _: any(event.kind == kind for event in gate.seen))
    never.set()
    assert result.status in ("timed_out", "refused") and "had not answered" in result.stderr
    assert ws.fs.listdir() == []


def test_a_run_that_timed_out_keeps_its_work_if_the_gate_is_merely_slow(ws, gate, run):
    gate.decide = lambda event: time.sleep(0.1) if event.kind == "file" else None
    assert cut_short(run, "echo work > a; echo written; sleep 60").status == "timed_out"
    assert ws.fs.read_text("a") == "work\n"


def test_a_run_behind_one_that_waits_still_times_out(ws, gate):
    asked, approved = threading.Event(), threading.Event()
    gate.decide = lambda event: asked.set() or approved.wait(60) if event.kind == "file" else None
    waiting = ws.runtime.exec("touch a", backend="container")
    assert asked.wait(30)
    assert ws.run("true", backend="container", timeout=0.2).status == "timed_out"
    approved.set()
    assert waiting.result().status == "completed"


def test_parallel_edits_take_turns(ws):
    ws.fs.write_text("a", "".join(f"<{n}>\n" for n in range(20)))
    with ThreadPoolExecutor(8) as pool:
        calls = [{"path": "a", "edits": [{"old": f"<{n}>", "new": "done"}]} for n in range(20)]
        assert not any(result.is_error for result in pool.map(lambda call: ws.tools.call("edit", call), calls))
    assert ws.fs.read_text("a") == "done\n" * 20


def test_a_diff_is_a_read(ws, gate):
    ws.fs.write_text("a", "private")
    gate.decide = refusing("read")
    with pytest.raises(PermissionError, match="not today"):
        ws.history.show()


def test_reopening_without_it_runs_nothing_until_that_is_cleared(ws):
    ws.fork("acme/fork").close()
    for name in ("acme/test", "acme/fork"):
        with workstead.open(name) as bare:
            for start in (bare.run, bare.runtime.exec):
                with pytest.raises(workstead.UnavailableError, match="clear_gate"):
                    start("true")
            assert bare.tools.call("write", {"path": "a", "content": ""}).is_error
            bare.policy.clear_gate()
            assert bare.run("true").exit_code == 0


def test_an_async_gate():
    async def gate(event):
        await asyncio.sleep(0)
        return "taken" if event.kind == "file" and await ws.fs.exists(event.path) else None

    async def main():
        nonlocal ws
        async with workstead.aio.open("acme/async", gate=gate) as ws:
            assert (await ws.run("echo 1 > a")).status == "completed"
            assert "taken" in (await ws.run("echo 2 > a")).stderr

    ws = None
    asyncio.run(main())
    with pytest.raises(workstead.InvalidArgumentError, match="aio"):
        workstead.open("acme/async", gate=gate)
