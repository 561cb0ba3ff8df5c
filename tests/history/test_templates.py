import os
import zipfile

import pytest

import workstead
from helpers import folder_of, stored_tree
from workstead._store.freeze import MOST_LAYERS
from workstead.backends import Container, Shell


def layer_sizes(home):
    return sorted(path.stat().st_size for path in home.glob("layers/*.db"))


def test_a_template_carries_installed_packages(ws):
    with ws.fs.open("/tmp/greet-1-py3-none-any.whl", "wb") as file, zipfile.ZipFile(file, "w") as wheel:
        wheel.writestr("greet.py", "print('hello')")
        wheel.writestr("greet-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1\n")
        wheel.writestr("greet-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greet-1.dist-info/RECORD", "")
    installed = ws.run("pip install --user --no-index /tmp/*.whl")
    assert installed.exit_code == 0, installed.stderr
    ws.save_template("base")
    with workstead.open("acme/new", template="base") as new:
        assert (new.history.steps(), new.fs.listdir("/tmp")) == ([], [])
        assert new.run("python -m greet").stdout == "hello\n"


def test_settings_come_along_but_not_a_ttl(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a").write_text("mounted")
    backends, mounts = [Shell(id="look", read_only=True), Container()], {"/workspace/data": tmp_path / "data"}
    with workstead.open("origin", backends=backends, mounts=mounts, ttl=0) as ws:
        ws.save_template("base")
        ws.fork("fork").close()
    workstead.open("started", template="base").close()
    assert workstead.Home().gc().workspaces_deleted == ["default/origin"]
    for name in ("fork", "started"):
        with workstead.open(name, create=False) as ws:
            assert ws.run("cat data/a", backend="look").stdout == "mounted"
            assert ws.run("echo x > f", backend="look").exit_code != 0


def test_templates_belong_to_a_project(ws):
    ws.save_template("base")
    assert (workstead.Home().templates(), workstead.Home().templates("other")) == (["acme/base"], [])
    with pytest.raises(workstead.NotFoundError, match="other has no template base"):
        workstead.open("other/new", template="base")
    with pytest.raises(workstead.InvalidArgumentError, match="belong to a project"):
        workstead.open("other/new", template="acme/base")
    with pytest.raises(workstead.InvalidArgumentError, match="belong to a project"):
        ws.save_template("other/base")
    assert workstead.Home().list() == ["acme/test"]


def test_what_exists_is_left_alone(ws):
    ws.fs.write_text("f", "first")
    ws.save_template("base")
    workstead.open("acme/early", template="base").close()
    ws.fs.write_text("f", "second")
    ws.save_template("base")
    with pytest.raises(workstead.InvalidArgumentError, match="exists already"):
        ws.fork("acme/early")
    workstead.Home().gc()
    for name, text in (("early", "first"), ("late", "second")):
        with workstead.open(f"acme/{name}", template="base") as started:
            assert started.fs.read_text("f") == text


def test_content_is_written_once_however_long_the_chain(ws, home):
    ws.fs.write_bytes("blob", os.urandom(2 << 20))
    for number in range(3 * MOST_LAYERS):
        ws.fs.write_text(f"f{number}", "x")
        with ws:
            expected, ws = stored_tree(ws), ws.fork(f"acme/fork-{number}")
        assert stored_tree(ws) == expected and len(ws._ledger.store.layers) <= MOST_LAYERS + 1
    with ws:
        sizes = layer_sizes(home)
        ws.fork("acme/unchanged").close()
    assert layer_sizes(home) == sizes and sizes[-2] < 128 << 10 < 2 << 20 < sizes[-1]
    assert (folder_of(home, "acme/unchanged") / "workspace.db").stat().st_size <= 128 << 10


def test_a_fork_changes_nothing_of_its_origin(ws):
    ws.run("mkdir d; echo 1 > d/f; ln d/f hard", backend="container")
    before = stored_tree(ws)
    with ws.fork("acme/fork") as fork:
        assert fork.run("echo 2 >> hard; mv d e; cat e/f", backend="container").stdout == "1\n2\n"
        assert stored_tree(ws) == before
        ws.fs.remove("d", recursive=True)
        fork.history.undo()
        assert stored_tree(fork) == before


def test_a_lost_layer_is_refused_by_name(ws, home):
    ws.save_template("base")
    ws.fork("acme/fork").close()
    next(home.glob("layers/*.db")).unlink()
    with pytest.raises(workstead.FormatError, match=r"acme/fork .* missing"):
        workstead.open("acme/fork")
    with pytest.raises(workstead.FormatError, match="acme/base has lost"):
        workstead.open("acme/new", template="base")
    ws.save_template("base")
    workstead.open("acme/new", template="base").close()


@pytest.mark.parametrize("is_collected", [False, True])
def test_a_fork_can_start_at_an_earlier_point(ws, is_collected):
    ws.run("mkdir d; echo base > d/kept; echo base > gone; ln d/kept twin")
    with ws.fork("acme/child") as child:
        step, then = child.run("echo longer >> twin; rm gone; echo 1 > new"), stored_tree(child)
        size = child.usage().stored_bytes
        child.run("rm -r d; echo again > gone; echo 22222 > new")
        child.fork("acme/later").close()  # its layer is of a later point, so it cannot be built on
        child.history.snapshot("then", at=step.id)
        if is_collected:
            workstead.Home().gc(keep_steps=0, keep_seconds=0)
        with child.fork("acme/earlier", at="then" if is_collected else step.id) as earlier:
            assert (stored_tree(earlier), earlier.usage().stored_bytes) == (then, size)
        with child.fork("acme/present") as present:
            assert stored_tree(present) == stored_tree(child)
        with pytest.raises(workstead.NotFoundError, match="no snapshot or step 'never'"):
            child.fork("acme/nowhere", at="never")
    assert workstead.Home().fsck("acme/earlier") == []
    assert "acme/nowhere" not in workstead.Home().list()
