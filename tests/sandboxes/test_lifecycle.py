import time
from datetime import UTC, datetime, timedelta

import e2b
import pytest
from e2b import Sandbox, SandboxQuery, SandboxState

import workstead
from helpers import container_processes, eventually
from serving import serving

from .conftest import name_of

COUNTING = "for n in $(seq 100000); do echo $n > count.new; mv count.new count; sleep 0.01; done"


def ids(**options):
    pages, found = Sandbox.list(**options), []
    while pages.has_next:
        found += [each.sandbox_id for each in pages.next_items()]
    return found


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(UTC)).total_seconds()


def test_a_sandbox_is_a_workspace_with_history(sandbox, admin, project):
    sandbox.files.write("a.txt", "hello")
    sandbox.commands.run("rm a.txt")
    assert name_of(sandbox).startswith(f"{project}/")
    with admin.open(name_of(sandbox), create=False) as ws:
        step = ws.history.steps()[-1]
        assert (step.target, step.actor, step.backend) == ("rm a.txt", "product", "shell")
        ws.history.undo()
    assert sandbox.files.read("a.txt") == "hello"


def test_it_starts_from_the_projects_template(create, admin, project):
    with admin.open(f"{project}/setup") as ws:
        ws.fs.write_text("repo/README", "from the template")
        ws.save_template("tools")
        assert create().files.list(".") == []
        ws.save_template("base")
    assert create("tools").commands.run("cat ~/repo/README").stdout == "from the template"
    assert create().files.exists("repo/README")
    with pytest.raises(e2b.SandboxException, match=r"404.*no template 'code-interpreter-v1'"):
        create("code-interpreter-v1")


def test_info(create):
    info = create(timeout=600, metadata={"user": "7"}, cpu_count=1, memory_mb=256).get_info()
    assert (info.template_id, info.metadata, info.state) == ("base", {"user": "7"}, SandboxState.RUNNING)
    assert (info.cpu_count, info.memory_mb, info.end_at - info.started_at) == (
        1,
        256,
        pytest.approx(timedelta(minutes=10), abs=timedelta(seconds=1)),
    )
    assert info.lifecycle == {"on_timeout": "kill", "auto_resume": False, "paused_retention": None}


def test_its_size_binds_its_container(create):
    with pytest.raises(e2b.CommandExitException):
        create(memory_mb=64).commands.run("python3 -c 'x = b\"x\" * (300 << 20)'")


def test_listing_filters_orders_and_pages(create):
    odd = {"a&b=c %41": "é+/ ?"}
    made = [create(metadata={"n": str(n % 2)} | odd) for n in range(5)]
    made[1].pause()
    made[4].kill()
    first, paused, third, fourth = (each.sandbox_id for each in made[:4])
    assert ids(limit=3) == [fourth, third, paused, first]
    assert ids(limit=1, order="asc") == [first, paused, third, fourth]
    assert ids(query=SandboxQuery(metadata={"n": "0"} | odd)) == [third, first]
    assert ids(query=SandboxQuery(state=[SandboxState.PAUSED])) == [paused]
    assert ids(query=SandboxQuery(started_after=made[2].get_info().started_at - timedelta(microseconds=1))) == [
        fourth,
        third,
    ]
    assert ids(query=SandboxQuery(template="other")) == []


def test_connecting_only_lengthens_its_life_and_set_timeout_replaces_it(create):
    sandbox = create(timeout=1000)
    Sandbox.connect(sandbox.sandbox_id, timeout=10)
    assert seconds_left(sandbox) > 900
    Sandbox.connect(sandbox.sandbox_id, timeout=2000)
    assert seconds_left(sandbox) > 1900
    sandbox.set_timeout(100)
    assert 0 < seconds_left(sandbox) <= 100


def test_a_killed_sandbox_is_gone_but_its_work_can_be_seen(sandbox, admin, server):
    running = sandbox.commands.run("echo saved > f; echo up; sleep 100", background=True)
    assert next(iter(running))[0] == "up\n"
    assert (sandbox.kill(), sandbox.kill(), sandbox.is_running()) == (True, False, False)
    with pytest.raises(e2b.SandboxNotRunningException, match="was killed or reached its end of life"):
        running.wait()
    for call in (sandbox.get_info, sandbox.pause, sandbox.connect):
        with pytest.raises(e2b.SandboxNotFoundException):
            call()
    with pytest.raises(e2b.SandboxNotRunningException):
        sandbox.files.exists("f")
    assert admin.open(name_of(sandbox), create=False).fs.read_text("f") == "saved\n"


def test_a_timeout_kills_or_pauses_with_no_request(create, server):
    killed, paused = create(), create(lifecycle={"on_timeout": "pause"})
    for sandbox in (killed, paused):
        sandbox.files.write("a", "kept")
        sandbox.set_timeout(1)
    eventually(
        lambda: (
            [(each.sandbox_id, each.state) for each in Sandbox.list().next_items()] == [(paused.sandbox_id, "paused")]
        )
    )
    assert not paused.is_running()
    assert paused.connect().files.read("a") == "kept"


def test_auto_resume(create):
    sandbox = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    sandbox.pause()
    assert sandbox.commands.run("echo awake").stdout == "awake\n"
    assert sandbox.get_info().state == SandboxState.RUNNING


def test_paused_retention(sandbox, server):
    sandbox.set_paused_retention(3600)
    sandbox.pause()
    assert (info := sandbox.get_info()).paused_expires_at - info.end_at == pytest.approx(
        timedelta(hours=1), abs=timedelta(seconds=1)
    )
    path = f"/sandboxes/{sandbox.sandbox_id}/paused-retention"
    assert server.http.put(path, json={"pausedRetentionSeconds": 0}).status_code == 204
    eventually(lambda: not ids())


@pytest.mark.parametrize("in_background", ["{}", "({}) > /dev/null 2>&1 &"])
def test_a_pause_holds_processes_still_and_they_go_on_afterwards(sandbox, admin, in_background):
    sandbox.commands.run(in_background.format(COUNTING), background=True)
    eventually(lambda: sandbox.files.exists("count"))
    assert (sandbox.pause(), sandbox.pause(), sandbox.is_running()) == (True, False, False)
    with admin.open(name_of(sandbox)) as ws:
        count = ws.fs.read_text("count")
        time.sleep(0.6)  # past the container's own sleep
        ws.history.checkpoint()
        assert ws.fs.read_text("count") == count
    again = Sandbox.connect(sandbox.sandbox_id)
    eventually(lambda: int(again.files.read("count")) > int(count))


def test_a_pause_catches_a_command_that_is_still_starting(sandbox, admin):
    """It is stopped once it has a process, so it gets a moment's start."""
    running = sandbox.commands.run("sleep 1; until [ -e /tmp/go ]; do sleep 0.01; done; touch late", background=True)
    sandbox.pause()
    (ws := admin.open(name_of(sandbox))).fs.write_text("/tmp/go", "")
    time.sleep(2)
    assert not ws.fs.exists("late")
    sandbox.connect()
    assert (running.wait().exit_code, sandbox.files.exists("late")) == (0, True)


@pytest.mark.parametrize(("pausing", "resuming"), [({"mode": "filesystem"}, {}), ({}, {"on_resume": "reboot"})])
def test_processes_can_be_left_behind(sandbox, pausing, resuming):
    sandbox.commands.run(COUNTING, background=True)
    eventually(lambda: sandbox.files.exists("count"))
    sandbox.pause(**pausing)
    sandbox.connect(**resuming)
    assert (sandbox.commands.list(), sandbox.files.exists("count")) == ([], True)


def test_a_retry_makes_no_second_sandbox(create):
    assert create(idempotency_key="once").sandbox_id == create(idempotency_key="once").sandbox_id
    with pytest.raises(e2b.SandboxException, match="another sandbox"):
        create(idempotency_key="once", timeout=7)
    assert len(ids()) == 1


def test_a_sandbox_gets_nothing_from_a_deleted_one_of_its_name(create, admin):
    former = create(idempotency_key="again", envs={"A": "old"})
    admin.delete(name_of(former), force=True)
    assert create(idempotency_key="again", envs={"A": "new"}).commands.run("echo $A").stdout == "new\n"
    with pytest.raises(e2b.AuthenticationException):
        former.files.list(".")


def test_a_refused_creation_leaves_nothing(create, admin, project):
    for options in ({"memory_mb": 1}, {"network": {"allow_out": ["10.0.0.0/8"]}}, {"envs": {"a=b": "c"}}):
        with pytest.raises(e2b.SandboxException, match=r"^40[03]"):
            create(**options)
    assert admin.list(project) == []


def test_sandboxes_outlast_a_crash_and_the_killed_are_deleted_in_time(home, point_at):
    with serving(home) as first:
        point_at(first, first.token)
        running, paused, killed = Sandbox.create(envs={"A": "1"}), Sandbox.create(), Sandbox.create(envs={"S": "hush"})
        running.commands.run("python3 -c 'print(1)' > out")
        paused.pause()
        eventually(lambda: not container_processes(first.process.pid))  # idle is free, though it is "running"
        killed.kill()
        expiring = Sandbox.create(timeout=2)
        first.process.kill()
    assert not any(b"hush" in path.read_bytes() for path in (home / "sandboxes/default").iterdir())
    with serving(home, "--keep-killed", 0) as second:
        point_at(second, second.token)
        assert Sandbox.get_info(paused.sandbox_id).state == SandboxState.PAUSED
        assert Sandbox.connect(running.sandbox_id).commands.run("cat out; echo $A").stdout == "1\n1\n"
        eventually(lambda: workstead.Home(home).list() == sorted(map(name_of, (running, paused))))
        assert not Sandbox.kill(expiring.sandbox_id)
        assert Sandbox.kill(paused.sandbox_id) and workstead.Home(home).list() == [name_of(running)]
        assert len(list((home / "sandboxes/default").iterdir())) == 1


def test_deleting_its_workspace_ends_it(sandbox, admin):
    admin.delete(name_of(sandbox), force=True)
    assert (ids(), sandbox.is_running(), sandbox.kill()) == ([], False, False)


@pytest.mark.parametrize(
    "call",
    [
        lambda sandbox: sandbox.get_metrics(),
        lambda sandbox: Sandbox.create(mcp={"exa": {}}),
        lambda sandbox: Sandbox.create(volume_mounts={"/data": "volume"}),
        lambda sandbox: e2b.Template.exists("x"),
        lambda sandbox: e2b.Volume.list(),
        lambda sandbox: sandbox.commands.run("id", user="root"),
        lambda sandbox: sandbox.files.read("a", user="root"),
        lambda sandbox: sandbox.files.list(".", user="root"),
        lambda sandbox: sandbox.files.write("a", "", metadata={"k": "v"}),
        lambda sandbox: sandbox.update_network({"rules": {"example.com": [{"transform": {"headers": {"a": "b"}}}]}}),
    ],
)
def test_what_is_not_supported_says_so(sandbox, call):
    with pytest.raises(Exception, match="Workstead does not support"):
        call(sandbox)


def test_an_option_from_a_newer_sdk_is_not_ignored(server):
    answer = server.http.post("/v2/sandboxes", json={"templateID": "base", "gpu": True})
    assert (answer.status_code, answer.json()["message"][:42]) == (501, "Workstead does not support the option gpu.")


def test_a_ports_host_leads_nowhere(sandbox):
    assert sandbox.get_host(3000).endswith(".use-workstead-expose.invalid")
