import e2b
import pytest
from e2b import Sandbox

from helpers import cli
from serving import serving

from .conftest import name_of


def snapshots(**options):
    pages, found = Sandbox.list_snapshots(**options), []
    while pages.has_next:
        found += pages.next_items()
    return found


def test_forks_have_its_files_and_variables_and_lives_of_their_own(create):
    sandbox = create(envs={"A": "given"}, metadata={"m": "1"})
    sandbox.commands.run("python3 -c 'print(1)' > ~/a")
    first, second = sandbox.fork(count=2, timeout=900)
    first.files.write("a", "2\n")
    assert [each.files.read("a") for each in (sandbox, first, second)] == ["1\n", "2\n", "1\n"]
    sandbox.kill()
    assert second.commands.run("echo $A $E2B_SANDBOX_ID").stdout == f"given {second.sandbox_id}\n"
    assert ((info := second.get_info()).metadata, round((info.end_at - info.started_at).total_seconds())) == (
        {"m": "1"},
        900,
    )
    assert len({each._envd_access_token for each in (sandbox, first, second)}) == 3
    with pytest.raises(e2b.SandboxNotFoundException):
        sandbox.fork()


@pytest.mark.parametrize("tail", ["sleep 100", "sleep 100 > /dev/null 2>&1 &"])
def test_processes_are_left_out_of_a_copy_only_if_that_is_asked_for(sandbox, create, tail):
    running = sandbox.commands.run(f"echo so far > a; echo up; {tail}", background=True)
    running.wait() if tail.endswith("&") else next(iter(running))
    for call in (sandbox.fork, sandbox.create_snapshot):
        with pytest.raises(e2b.SandboxException, match="does not support copying a sandbox's processes"):
            call()
    assert create(sandbox.create_snapshot(mode="filesystem").snapshot_id).files.read("a") == "so far\n"


def test_snapshots_are_listed_replaced_and_deleted(create, admin, project):
    sandbox, other = create(envs={"A": "kept", "B": "kept"}), create()
    unnamed = other.create_snapshot()
    for content in ("first ", "second "):
        sandbox.files.write("a", content)
        named = sandbox.create_snapshot(name="ready")
    assert named.names == [named.snapshot_id] == [f"{project}/ready:default"]
    assert create("ready", envs={"B": "own"}).commands.run("cat a; echo $A $B").stdout == "second kept own\n"
    assert snapshots(limit=1) == [named, unnamed]
    assert (snapshots(name="ready"), snapshots(sandbox_id=other.sandbox_id)) == ([named], [unnamed])
    assert [Sandbox.delete_snapshot(unnamed.snapshot_id) for _ in range(2)] == [True, False]
    for name in ("ready:v2", "others/ready", "../ready"):
        with pytest.raises(e2b.SandboxException, match="A snapshot's name"):
            sandbox.create_snapshot(name=name)
    admin.open(name_of(other)).save_template("ready")
    assert (snapshots(), create("ready").commands.run("echo $A").stdout) == ([], "\n")


def test_a_backup_has_sandboxes_and_snapshots(sandbox, server, key, point_at, tmp_path):
    sandbox.files.write("a", "kept")
    snapshot = sandbox.create_snapshot()
    sandbox.pause()
    assert cli("backup", tmp_path / "backup", "--home", server.home).returncode == 0
    with serving(tmp_path / "backup") as restored:
        point_at(restored, key)
        assert (Sandbox.get_info(sandbox.sandbox_id).state, snapshots()) == ("paused", [snapshot])
        assert Sandbox.connect(sandbox.sandbox_id).commands.run("cat /home/user/a").stdout == "kept"
