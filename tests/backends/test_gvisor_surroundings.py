"""The rest of a workspace under gVisor: its rules, mounts, images and meters."""

import workstead
from backends.test_gvisor import backends, said, succeed  # noqa: F401
from images.systems import busybox_files, layer, pull
from workstead.backends import Container


def test_read_only_and_hidden_paths_hold(ws):
    ws.fs.mkdir("spec")
    ws.fs.write_text("spec/rules", "kept")
    ws.fs.write_text(".env", "TOKEN")
    ws.policy.set(read_only=["spec/**"], hidden=[".env"])
    result = ws.run("cat .env spec/rules; echo changed > spec/rules")
    assert (result.stdout, "Read-only" in result.stderr, ws.fs.read_text("spec/rules")) == ("kept", True, "kept")


def test_a_mount_is_there_and_cannot_be_changed(backends, tmp_path):  # noqa: F811
    (tmp_path / "source").mkdir()
    (tmp_path / "source/a").write_text("alpha")
    with workstead.open("mounted", backends=backends, mounts={"in/data": tmp_path / "source"}) as ws:
        commands = ("echo x > in/data/a", "rm in/data/a", "mv in moved", "ln in/data/a hard", "chmod 777 in/data/a")
        assert [command for command in commands if ws.run(command).exit_code == 0] == []
        assert succeed(ws, "cp in/data/a in/copy; mv in/copy out; cat in/data/a") == "alpha"
        assert (ws.fs.read_text("out"), ws.fs.listdir("in")) == ("alpha", ["data"])


def test_deleted_files_that_are_held_open_count_towards_the_quota(ws):
    ws.policy.set(max_total_bytes=4 << 20)
    # Well past the quota: the watchdog allows 16 MiB over it, and looks only once in each 16 MiB.
    result = ws.run("for i in {1..40}; do exec {fd}> f; rm f; head -c 3M /dev/zero >&$fd; done; sleep 30", timeout=20)
    assert result.status != "timed_out" and "max_total_bytes" in said(result)


def test_an_image_with_neither_python_nor_bash_runs(home):
    pull(home, "small", [layer(busybox_files())])
    with workstead.open("image", backends=[Container(isolation="gvisor", image="small")]) as ws:
        assert succeed(ws, "test ! -e /usr/bin/python3 && echo ${BASH_VERSION:+bash} > f; ls") == "f\n"
        assert ws.fs.read_text("f") == "bash\n"


def test_its_time_is_metered(ws):
    succeed(ws, "python3 -c 'import time\nwhile time.process_time() < 1: pass'")
    ws.close()
    with workstead.open(ws.name) as again:
        used = again.usage()
    assert used.cpu_seconds > 0.2 and used.container_seconds > 0.2
