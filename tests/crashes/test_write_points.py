"""Kill the process at each call that changes the disk, fail each such call, and check the order of the syncs."""

import re
import subprocess
from pathlib import Path

import pytest

from crashes.observing import run_module
from crashes.scenarios import SCENARIOS


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "faults.so"
    source = Path(__file__).with_name("faults.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-o", library, source, "-ldl"], check=True)
    return str(library)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_kill_at_any_write_point_leaves_before_or_after(shim, tmp_path, scenario):
    assert int(run_module("sweep", tmp_path, scenario, "kill", LD_PRELOAD=shim)) >= 5


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_fault_at_any_write_point_is_reported_and_leaves_before_or_after(shim, tmp_path, scenario):
    points = run_module("sweep", tmp_path, scenario, "faults", LD_PRELOAD=shim).split()
    assert len(points) == 4 and all(map(int, points))


@pytest.mark.parametrize("scenario", [name for name in SCENARIOS if name != "gc"])
def test_nothing_is_published_or_acknowledged_before_it_is_synced(shim, tmp_path, scenario):
    trace = run_module("sweep", tmp_path, scenario, "trace", LD_PRELOAD=shim).splitlines()
    written, named = set(), set()  # the content, and the names, that a power cut could still lose
    syncs, trace = 0, trace[: trace.index("acknowledged\t\t")]
    for line in trace:
        call, path, old = line.split("\t")
        path = Path(path)
        if call == "sync":
            syncs += 1
            written.discard(path)
            named = {name for name in named if name.parent != path}
        elif call == "remove":
            written.discard(path)
            named.discard(path)
        elif call == "rename":
            named.discard(Path(old))
            assert not [unsynced for unsynced in written | named if unsynced.is_relative_to(old)], line
            assert not [name for name in named if name.parent.name == "layers"], line
            named.add(path)
        elif not _is_disposable(path) and (not path.name.endswith("-wal") or f"write\t{path}\t" in trace):
            (named if call == "create" else written).add(path)
    assert syncs
    # Its scratch databases never leave the workbench.
    assert not [unsynced for unsynced in written | named if not unsynced.is_relative_to(tmp_path / "root/home/work")]


def _is_disposable(path):
    # An audit log's head file may lag: the log itself, and the anchor in the database, are what is synced.
    return re.search(r"/acme/test/(directory|tmp)|\.lock$|-shm$|\.head$", str(path))


@pytest.mark.parametrize("mode", ["kill", "EIO", "ENOSPC"])
@pytest.mark.parametrize("scenario", ["leave", "return", "delete"])
def test_a_workspace_on_its_way_to_or_from_a_bucket_stays_whole_and_leaves_no_object(shim, tmp_path, scenario, mode):
    assert int(run_module("bucket_sweep", tmp_path, scenario, mode, LD_PRELOAD=shim)) >= 5


@pytest.mark.parametrize(
    ("scenario", "order"),
    [
        (
            "leave",
            ["sync .*db.gz", "sync .*/bucket", "rename .*archived.json", "sync .*/test", "remove .*test/workspace.db"],
        ),
        (
            "return",
            [
                "sync .*partial",
                "rename .*test/workspace.db",
                "sync .*/test",
                "remove .*archived.json",
                "remove .*db.gz",
            ],
        ),
    ],
)
def test_one_copy_is_synced_before_the_other_goes(shim, tmp_path, scenario, order):
    trace = run_module("bucket_sweep", tmp_path, scenario, "trace", LD_PRELOAD=shim).splitlines()
    calls = (" ".join(line.split("\t")[:2]) for line in trace)
    assert [step for step in order if not any(re.fullmatch(step, call) for call in calls)] == []
