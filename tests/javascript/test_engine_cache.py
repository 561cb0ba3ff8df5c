import os
import stat
import subprocess
import sys

import pytest

SCRIPT = "import workstead; print(workstead.open('a').run('export default 6 * 7', backend='javascript').value)"


@pytest.fixture
def run_in_new_process(tmp_path):
    def run():
        env = os.environ | {"HOME": str(tmp_path / "user"), "XDG_CACHE_HOME": str(tmp_path / "user" / "cache")}
        assert subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True).stdout == b"42\n"
        return list(tmp_path.glob("user/**/wasm/*"))

    return run


def test_the_compiled_engine_is_kept_privately_and_checked(run_in_new_process):
    [entry] = run_in_new_process()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (entry.parent, entry)] == [0o700, 0o600]
    first = entry.stat().st_ino
    assert run_in_new_process() == [entry] and entry.stat().st_ino == first

    damaged = entry.read_bytes()[:100_000] + bytes(1_000_000) + entry.read_bytes()[1_100_000:]
    entry.write_bytes(damaged)
    assert run_in_new_process() == [entry] and entry.read_bytes() != damaged

    entry.unlink()
    entry.parent.chmod(0o777)
    assert run_in_new_process() == []


def test_it_runs_with_nowhere_to_keep_it(run_in_new_process, tmp_path):
    (tmp_path / "user").write_text("a file, so that no folder can be made here")
    assert run_in_new_process() == []


def test_a_run_that_is_killed_does_not_stop_the_compiling(tmp_path):
    script = """
import fcntl, glob, os, sys, time, workstead

def is_compiling():
    for folder in glob.glob(sys.argv[1] + "/**/wasm", recursive=True):
        try:
            fcntl.flock(descriptor := os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)

with workstead.open("a") as ws:
    run = ws.runtime.exec("for (;;);", backend="javascript", timeout=60)
    while not is_compiling():
        time.sleep(0.01)
    time.sleep(0.2)
    run.kill(9)
    run.result()
while is_compiling():
    time.sleep(0.01)
"""
    env = os.environ | {"HOME": str(tmp_path / "user"), "XDG_CACHE_HOME": str(tmp_path / "user" / "cache")}
    subprocess.run([sys.executable, "-c", script, tmp_path / "user"], env=env, check=True, timeout=60)
    assert len(list(tmp_path.glob("user/**/wasm/*"))) == 1
