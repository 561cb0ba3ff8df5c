import itertools
import os
import select
import shutil

import pytest

import workstead
from crashes.observing import assert_container_agrees
from helpers import eventually
from workstead.backends import Container

SERVER = """
    ws.fs.write_text("page", "served")
    ws.run("python3 -m http.server 8000 --bind 127.0.0.1 >/dev/null 2>&1 &")
    say("serving")
    input()
    ws.close()
    say("closed")
"""
FETCH = "curl -sS --retry 20 --retry-connrefused --retry-delay 1 http://127.0.0.1:8000/page"
SLEEPER = """
    run = ws.runtime.exec("echo 1 > partial; echo; sleep 987", backend="container")
    next(iter(run))
    say(run.id)
    input()
"""


@pytest.fixture
def owner(peer):
    started = peer(SERVER, actor="owner")
    assert started.hear() == "serving"
    return started


def waiting_run(ws, before="true", after="true"):
    run = ws.runtime.exec(f"{before}; echo; read; {after}", backend="container", stdin=workstead.PIPE)
    next(iter(run))
    return run


def sleepers(ws):
    return ws.run("grep -lxa 98[7] -z /proc/[0-9]*/cmdline", backend="container").stdout.split()


def test_a_guest_runs_in_the_owners_container_on_its_own_terms(owner):
    with workstead.open("acme/test", actor="guest") as ws:
        assert ws.run(FETCH).stdout == "served"

        run = ws.runtime.exec('echo "$WORD"; read line; echo "$line" > typed', env={"WORD": "hi"}, stdin=workstead.PIPE)
        assert next(iter(run)) == ("stdout", b"hi\n")
        run.write("there\n")
        assert run.result().changes == [("/workspace/typed", "added")]
        assert ws.fs.read_text("typed") == "there\n"
        assert (ws.history.steps()[-1].id, ws.history.steps()[-1].actor) == (run.id, "guest")

        assert ws.run("sleep 987", timeout=0.3).status == "timed_out"
        run = waiting_run(ws)
        run.kill("SIGTERM")
        assert run.result().status == "cancelled"
        assert sleepers(ws) == []
        assert ws.run(FETCH).stdout == "served"


def test_a_read_only_guest_cannot_write_through_an_owner_that_can(owner):
    with workstead.open("acme/test", backends=[Container(read_only=True)]) as ws:
        result = ws.run("cat page; echo x > page")
        assert (result.stdout, result.changes) == ("served", []) and "Read-only" in result.stderr


def test_a_killed_guests_run_ends_and_reads_as_lost(owner, peer, ws):
    guest = peer(SLEEPER)
    id = guest.hear()
    assert sleepers(ws)
    guest.kill()
    assert ws.runtime.get(id).result().status == "lost"
    eventually(lambda: not sleepers(ws))
    assert [step.status for step in ws.history.steps() if step.id == id] == ["lost"]
    assert ws.run(FETCH).stdout == "served"
    assert_container_agrees(ws)


def test_when_the_owner_is_killed_its_guests_run_is_lost_and_the_guest_takes_over(owner, ws):
    run = waiting_run(ws, "echo 1 > partial")
    owner.kill()
    result = run.result()
    assert (result.status, result.changes) == ("lost", []) and result.exit_code
    assert [step.status for step in ws.history.steps() if step.id == run.id] == ["lost"]
    assert ws.fs.listdir() == ["page"]
    assert_container_agrees(ws)


def test_an_owner_killed_while_its_container_starts_leaves_nothing_behind(ws, peer, tmp_path):
    slow = tmp_path / "bin/bwrap"
    slow.parent.mkdir()
    slow.write_text(f'#!/bin/bash\nexec 200>{tmp_path}/alive\nread <{tmp_path}/go\nexec {shutil.which("bwrap")} "$@"\n')
    slow.chmod(0o755)
    for name in ("alive", "go"):
        os.mkfifo(tmp_path / name)
    starter = peer(f"import os; os.environ['PATH'] = {str(slow.parent)!r}; ws.run('true', backend='container')")
    with open(tmp_path / "alive") as alive:
        starter.kill()
        assert ws.run("true", backend="container", timeout=30).status == "completed"
        assert select.select([alive], [], [], 30)[0], "some process of the orphaned container lives on"


def test_an_owner_that_closes_lets_its_guests_run_finish(owner, ws):
    run = waiting_run(ws, after="echo 1 > finished")
    owner.tell()
    with pytest.raises(TimeoutError):
        run.result(0.3)
    run.write("\n")
    assert (run.result().status, run.result().changes) == ("completed", [("/workspace/finished", "added")])
    assert owner.hear() == "closed"
    assert_container_agrees(ws)


def test_two_handles_in_one_process_share_a_container_under_a_home_of_any_length(tmp_path):
    home = tmp_path / ("long" * 50)
    with workstead.open("acme/test", home=home) as first, workstead.open("acme/test", home=home) as second:
        first.run("sleep 987 &", backend="container")
        assert eventually(lambda: sleepers(second))
        second.run("echo 1 > file", backend="container")
        assert first.run("cat file").stdout == "1\n"


@pytest.mark.parametrize("places", [["auto"] * 4, ["container"] * 4, ["auto", "shell", "container", "container"]])
def test_racing_appends_are_never_lost_silently(ws, peer, places):
    racers = [
        peer(f"""
            say("ready")
            input()
            results = [ws.run(f"echo {number}-{{n}} >> log", backend={backend!r}) for n in range(25)]
            say(*{{(result.status, result.exit_code) for result in results}})
        """)
        for number, backend in enumerate(places)
    ]
    assert all(racer.hear() == "ready" for racer in racers)
    for racer in racers:
        racer.tell()
    assert [racer.hear() for racer in racers] == ["('completed', 0)"] * 4
    lines = ws.fs.read_text("log").split()
    assert len(lines) == len(set(lines))
    missing = {f"{number}-{n}" for number in range(4) for n in range(25)} - set(lines)
    if "shell" in places:  # asked for by name, it does not join the container, so the two can conflict
        for earlier, step in itertools.pairwise(ws.history.steps()):
            if any("Conflict" in notice for notice in step.notices):
                missing -= set(ws.history.at(earlier.id).read_text("log").split())
    assert not missing
    assert_container_agrees(ws)


def test_a_conflict_is_reported_and_the_losing_version_kept(ws, peer):
    ws.fs.write_text("file", "base\n")
    run = waiting_run(ws, "echo container > file")
    assert peer("ws.fs.write_text('file', 'peer'); say(ws.history.steps()[-1].id)").hear() == (
        loser := ws.history.steps()[-1].id
    )
    run.write("\n")
    [notice] = run.result().notices
    assert "Conflict" in notice and "/workspace/file" in notice
    assert ws.fs.read_text("file") == "container\n"
    assert ws.history.at(loser).read_text("file") == "peer"
    assert_container_agrees(ws)
