import json
import os
import time
from pathlib import Path

import pytest

import workstead
from helpers import cli, container_processes, eventually
from workstead.backends import Container
from workstead.backends._container import cgroups, limits

HOG = "python3 -c 'x = b\"x\" * (1 << 30)'"


def limited(**options):
    return workstead.open("limited", backends=[Container(**{"sleep_after": 30} | options)])


def said(result):
    return " ".join(result.notices)


@pytest.fixture
def no_cgroups(monkeypatch):
    monkeypatch.setattr(cgroups, "own_parents", dict)


def test_a_hog_dies_alone_and_is_named():
    with limited(memory=128 << 20) as ws:
        ws.run("sleep 600 & echo $! > /tmp/pid")
        result = ws.run(HOG)
        assert result.exit_code == 137 and "Out of memory" in said(result) and "128 MiB" in said(result)
        assert ws.runtime.get(result.id).result().notices == result.notices
        after = ws.run("kill -0 $(cat /tmp/pid) && echo ok")
        assert (after.stdout, after.notices) == ("ok\n", [])


def test_a_kill_is_named_to_a_guest_of_the_container():
    with limited(memory=64 << 20) as ws:
        ws.run("true")
        assert "Out of memory" in " ".join(json.loads(cli("exec", "--json", "limited", HOG).stdout)["notices"])


def test_process_1_outlives_hogs_that_are_each_smaller_than_it():
    with limited(memory=48 << 20) as ws:
        ws.run("true")
        before = container_processes()
        small = "(printf -v x '%500000s' ''; sleep 600; :) &"
        result = ws.run(f"for i in $(seq 100); do {small} done; wait -n; kill -9 0", timeout=60)
        assert "Out of memory" in said(result)
        assert ws.run("echo ok").stdout == "ok\n" and before.keys() <= container_processes().keys()


def test_a_kill_in_the_background_is_named_in_the_next_result():
    with limited(memory=64 << 20, sleep_after=0) as ws:
        ws.run(f"(until [ -e go ]; do sleep 0.02; done; {HOG}) &")
        ws.fs.write_text("go", "")
        eventually(lambda: not container_processes())
        assert "In the background: Out of memory" in said(ws.run("true"))


def test_files_larger_than_memory_can_be_written():
    with limited(memory=48 << 20) as ws:
        result = ws.run("head -c 100M /dev/zero > /tmp/large && wc -c < /tmp/large")
        assert (result.stdout, result.notices) == (f"{100 << 20}\n", [])


def test_dev_is_bounded():
    with limited(memory=64 << 20) as ws:
        assert "Read-only" in ws.run("echo > /dev/file").stderr
        assert "No space" in ws.run("head -c 40M /dev/zero > /dev/shm/file").stderr
        assert ws.run("rm /dev/shm/file; python3 -c 'import multiprocessing as m; m.Lock()'").exit_code == 0


def test_the_process_limit_is_named():
    with limited(pids=20) as ws:
        threads = "import threading as t, time\nwhile True: t.Thread(target=time.sleep, args=[9], daemon=True).start()"
        result = ws.run(f"python3 -c '{threads}'")
        assert result.exit_code != 0 and "process limit of 20" in said(result)
        assert ws.run("true").notices == []


def test_a_run_that_goes_on_forking_dies_alone():
    with limited(pids=40) as ws:
        ws.run("sleep 600 & echo $! > /tmp/pid")
        result = ws.run("for i in $(seq 200); do sleep 600 & done; wait", timeout=60)
        assert result.exit_code == 137 and "had the most was killed" in said(result)
        assert ws.run("kill -0 $(cat /tmp/pid) && /bin/echo ok").stdout == "ok\n"


def test_a_full_container_makes_room_for_the_next_command():
    with limited(pids=40) as ws:
        ws.run("sleep 600 & echo $! > /tmp/pid")
        assert ws.run("for i in {1..38}; do sleep 600 & done").notices == []
        result = ws.run("kill -0 $(cat /tmp/pid) && /bin/echo ok | cat")
        assert result.stdout == "ok\n" and "had the most was killed" in said(result)


def test_a_run_may_use_all_the_processes_that_it_was_given():
    with limited(pids=8) as ws:
        result = ws.run("for i in {1..7}; do sleep 1.5 & done; wait")
        assert (result.exit_code, result.notices) == (0, [])


def test_its_processes_are_in_a_group_with_that_ration_of_cpu_time():
    with limited(cpus=0.2) as ws:
        ws.run("sleep 600 &")
        [group] = [
            folder
            for folder in cgroups.own_parents()["cpu"].folder.glob("workstead-*")
            if any(f"/{folder.name}\n" in Path(f"/proc/{pid}/cgroup").read_text() for pid in container_processes())
        ]
        quota = next(path for path in (group / "cpu.cfs_quota_us", group / "cpu.max") if path.exists())
        assert quota.read_text().split()[0] == "20000"


def test_without_cgroups_rlimits_stand_in_and_say_so(no_cgroups):
    with limited(memory=256 << 20, cpus=1) as ws:
        result = ws.run(HOG)
        assert "MemoryError" in result.stderr and "by rlimit" in said(result) and "by affinity" in said(result)
        assert ws.run("nproc; ulimit -v; ulimit -d unlimited || echo held").stdout == "1\nunlimited\nheld\n"
    with limited() as ws:
        result = ws.run("ulimit -d unlimited")
        assert (result.exit_code, result.notices) == (0, [])


def test_a_program_that_fails_at_the_default_rlimit_is_told_how_to_lift_it(no_cgroups):
    reserve = (
        'python3 -c \'import mmap, os; size = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE * 5 // 8; '
        "mmap.mmap(-1, size, mmap.MAP_PRIVATE)'"
    )
    with limited() as ws:
        assert "memory limit" in said(result := ws.run(reserve)) and "`ulimit -d unlimited;`" in said(result)
        assert ws.run(f"ulimit -d unlimited; {reserve}").exit_code == 0
        assert ws.run("echo MemoryError >&2").notices == ws.run("false").notices == []


def test_a_limit_that_cannot_be_enforced_is_refused(no_cgroups, monkeypatch):
    monkeypatch.setattr(limits, "_kernel", lambda: (5, 4))
    with limited(pids=50) as ws, pytest.raises(workstead.UnavailableError, match="pids=50 cannot be enforced"):
        ws.run("true")
    assert not container_processes()


def test_limits_are_stored():
    limited(memory=64 << 20).close()
    with workstead.open("limited") as ws:
        assert "64 MiB" in said(ws.run(HOG))


@pytest.mark.parametrize(
    "options",
    [{"memory": 512}, {"memory": "1G"}, {"cpus": 0}, {"cpus": float("nan")}, {"pids": True}, {"max_idle": None}],
)
def test_bad_limits_are_refused_by_name(options):
    with pytest.raises(workstead.InvalidArgumentError, match=next(iter(options))):
        Container(**options)


def test_doctor_says_which_limits_are_in_force():
    details = {finding["part"]: finding["detail"] for finding in json.loads(cli("doctor", "--json").stdout)}
    assert all("by cgroup" in details[name] for name in ("memory", "cpus", "pids")) and "GiB" in details["/tmp"]


def version_2(tmp_path, members):
    folder = tmp_path / "cgroup fs/app.scope"
    folder.mkdir(parents=True)
    files = {"controllers": "cpu io memory pids", "subtree_control": "", "type": "domain", "procs": members}
    for name, text in files.items():
        (folder / f"cgroup.{name}").write_text(f"{text}\n")
    point = str(folder.parent).replace(" ", r"\040")
    return folder, cgroups.find_parents("0::/app.scope\n", f"30 20 0:26 / {point} rw shared:4 - cgroup2 cgroup2 rw\n")


def test_version_2_steps_into_a_leaf_and_sets_its_files(tmp_path):
    folder, parents = version_2(tmp_path, os.getpid())
    assert (folder / "workstead-host/cgroup.procs").read_text() == str(os.getpid())
    assert (folder / "cgroup.subtree_control").read_text() == "+memory +cpu +pids"
    groups = cgroups.Groups(parents)
    [door], [group] = groups.make(1 << 28, 1.5, 99), groups.folders
    assert door == group / "cgroup.procs" and group.parent == folder
    assert {path.name: path.read_text() for path in group.iterdir()} == {
        "memory.max": "268435456",
        "memory.swap.max": "0",
        "cpu.max": "150000 100000",
        "pids.max": "99",
    }
    (group / "memory.events").write_text("low 0\nmax 7\noom 3\noom_kill 2\noom_group_kill 0\n")
    (group / "pids.events").write_text("max 5\n")
    assert (groups.memory_kills(), groups.refused_forks()) == (2, 5)
    groups.confirm()  # nothing has joined
    assert groups.versions == {}


def test_version_2_leaves_a_shared_group_alone(tmp_path):
    folder, parents = version_2(tmp_path, f"{os.getpid()}\n{os.getppid()}")
    assert parents == {} and not (folder / "workstead-host").exists()
    assert (folder / "cgroup.subtree_control").read_text() == "\n"


def test_groups_that_a_dead_owner_left_are_swept(tmp_path):
    names = [f"workstead-{int(time.time()) - age}-0123456789ab" for age in (3600, 0)]
    for name in [*names, "other"]:
        (tmp_path / name).mkdir()
    parents = cgroups.find_parents(
        "8:pids:/docker/a\n", f"30 20 0:26 /docker/a {tmp_path} rw - cgroup cgroup rw,pids\n"
    )
    assert parents == {"pids": (tmp_path, 1)} and sorted(os.listdir(tmp_path)) == ["other", names[1]]
