import errno
import io
import os
import shutil
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import workstead
from helpers import folder_of, stored_tree
from workstead import Mount


def mounting(source, **options):
    return workstead.open("acme/test", mounts={"data": source}, **options)


def test_links_stay_links(source, tmp_path):
    (tmp_path / "private").write_text("of the host")
    (source / "to-file").symlink_to(tmp_path / "private")
    (source / "to-folder").symlink_to("..")
    with mounting(source) as ws:
        assert ws.fs.read_text("data/link") == "alpha\n"
        assert ws.fs.readlink("data/to-file") == str(tmp_path / "private")
        assert ws.fs.listdir("data/to-folder") == ["data"]
        for backend in ("shell", "container", "auto"):
            result = ws.run("cat data/to-file data/to-folder/private", backend=backend)
            assert (result.exit_code, result.stdout) == (1, "")


def test_odd_names_and_empty_folders(tmp_path):
    names = ["a b", "-n", "*[x]?", "a::b", "new\nline", "名前", "back\\slash", os.fsdecode(b"\xff"), "x" * 255, "~"]
    (folder := tmp_path / "odd::name?x=1 *").mkdir()
    (folder / "empty").mkdir()
    for name in names:
        (folder / name).write_bytes(os.fsencode(name))
    mounting(folder).close()
    with workstead.open("acme/test") as ws:
        assert ws.fs.listdir("data") == sorted([*names, "empty"])
        assert [ws.fs.read_bytes(f"data/{name}") for name in names] == [*map(os.fsencode, names)]
        assert ws.run("find data -mindepth 1 -printf x", backend="container").stdout == "x" * (len(names) + 1)


def test_special_files_are_left_out_with_a_warning(source):
    os.mkfifo(source / "pipe")
    with pytest.warns(UserWarning, match="pipe"), mounting(source) as ws:
        assert not ws.fs.exists("data/pipe")


@pytest.mark.parametrize("prefix", ["", "file://", "local://"])
def test_a_relative_path_holds_from_any_directory(source, monkeypatch, prefix):
    monkeypatch.chdir(source.parent)
    mounting(f"{prefix}source").close()
    monkeypatch.chdir("/")
    with workstead.open("acme/test") as ws:
        assert ws.fs.read_text("data/sub/b.csv") == "beta\n"


def test_a_source_that_contains_the_home_leaves_it_out(source, tmp_path):
    with pytest.warns(UserWarning, match="own storage"), mounting(tmp_path) as ws:
        assert ws.fs.listdir("data") == ["source"]
        assert ws.run("ls data", backend="container").stdout == "source\n"


@pytest.mark.parametrize("inner", ["", "workspaces", "workspaces/acme/other", "layers", "templates"])
@pytest.mark.parametrize("form", ["{}", "local://{}", "simplecache::file://{}"])
def test_the_home_cannot_be_mounted(home, tmp_path, inner, form):
    with workstead.open("acme/other") as other:
        other.save_template("base")
    (tmp_path / "alias").symlink_to(home)
    with pytest.raises(workstead.InvalidArgumentError):
        mounting(form.format(tmp_path / "alias" / inner))
    assert workstead.Home().list() == ["acme/other"]


def test_importing_the_home_brings_no_workspace_or_template(ws, home):
    ws.fs.write_text("a", "private")
    ws.save_template("base")
    with pytest.warns(UserWarning, match="own storage"):
        ws.fs.import_from(f"local://{home}", "copy")
    assert ws.fs.listdir("copy") == []
    with pytest.raises(workstead.InvalidArgumentError, match="own storage"):
        ws.fs.import_from(f"zip://::{folder_of(home)}/workspace.db")


@pytest.mark.parametrize("change", ["longer", "same size", "removed", "link", "parent link", "fifo"])
def test_a_file_that_changed_after_listing_is_an_error(source, tmp_path, change):
    file = source / "sub/b.csv"
    os.utime(file, (1, 1))
    shutil.copytree(source / "sub", tmp_path / "private")
    with mounting(source) as ws:
        file.unlink()
        if change in ("longer", "same size"):
            file.write_text("BETA\n" * (2 if change == "longer" else 1))
        elif change == "link":
            file.symlink_to(tmp_path / "private/b.csv")
        elif change == "parent link":
            shutil.rmtree(source / "sub")
            (source / "sub").symlink_to(tmp_path / "private")
        elif change == "fifo":
            os.mkfifo(file)
        with pytest.raises(OSError, match="changed at its source") as raised:
            ws.fs.grep("beta")
        assert raised.value.errno == errno.EIO


def test_a_new_version_lists_again(source):
    mounting(source).close()
    (source / "new").touch()
    with mounting(source) as ws:
        assert not ws.fs.exists("data/new")
    with mounting(Mount(source, version="2")) as ws:
        assert ws.fs.exists("data/new")


@pytest.mark.parametrize(("name", "message"), [("missing", "cannot be reached"), ("a.txt", "is a file")])
def test_what_is_not_a_folder_is_refused(source, name, message):
    with pytest.raises(workstead.UnavailableError, match=message):
        mounting(source / name)
    assert workstead.Home().list() == []


def test_a_zip(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("top/a.txt", "alpha")
        archive.writestr("top/deep/b.txt", "beta")
        archive.mkdir("top/empty")
    monkeypatch.chdir(tmp_path)
    workstead.open("acme/test", mounts={"all": "zip://::data.zip", "top": "zip://top::data.zip"}).close()
    monkeypatch.chdir("/")
    with workstead.open("acme/test") as ws:
        assert ws.fs.listdir("top") == ws.fs.listdir("all/top") == ["a.txt", "deep", "empty"]
        assert ws.run("cat all/top/a.txt top/deep/b.txt", backend="container").stdout == "alphabeta"


def test_a_source_with_one_handle_is_read_by_one_thread_at_a_time(tmp_path):
    contents = {f"{number}.bin": bytes([number]) * 300_000 for number in range(40)}
    with tarfile.open(tmp_path / "data.tar", "w") as archive:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    with mounting(f"tar://::{tmp_path}/data.tar") as ws, ThreadPoolExecutor(8) as pool:
        assert [*pool.map(lambda name: ws.fs.read_bytes(f"data/{name}"), contents)] == [*contents.values()]


def test_memory(tmp_path):
    memory, top = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.pipe(f"{top}/sub/a", b"alpha")
    memory.mkdir(f"{top}/empty")
    with mounting(top) as ws:
        ws.fs.import_from(top, "copy")
        assert stored_tree(ws, "data") == stored_tree(ws, "copy")
        assert ws.fs.glob("**", "data") == ["data/empty", "data/sub", "data/sub/a"]
    memory.rm(top, recursive=True)


def test_a_subfolder_that_cannot_be_listed_is_not_an_empty_one():
    class Guarded(MemoryFileSystem):
        protocol, store, pseudo_dirs = "guarded", {}, [""]
        find = fsspec.AbstractFileSystem.find

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("guarded://"))

        def ls(self, path, **options):
            if path.endswith("locked"):
                raise PermissionError(path)
            return super().ls(path, **options)

    fsspec.register_implementation("guarded", Guarded, clobber=True)
    Guarded().pipe("/top/sub/locked/a", b"alpha")
    with pytest.raises(workstead.UnavailableError, match="locked"):
        mounting("guarded://top")
