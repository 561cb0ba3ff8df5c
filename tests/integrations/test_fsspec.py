import gzip
import shutil
import tracemalloc
from contextlib import closing

import fsspec
import pandas
import pytest
from fsspec.tests import abstract

import workstead
from workstead import Mount

ROOT = "workstead://acme/test"


class Fixtures(abstract.AbstractFixtures):
    @pytest.fixture
    def fs(self):
        return fsspec.filesystem("workstead")

    @pytest.fixture
    def fs_path(self, ws):
        return f"{ws.name}/files"


class TestCopy(abstract.AbstractCopyTests, Fixtures):
    pass


class TestGet(abstract.AbstractGetTests, Fixtures):
    pass


class TestPut(abstract.AbstractPutTests, Fixtures):
    pass


class TestOpen(abstract.AbstractOpenTests, Fixtures):
    pass


class TestPipe(abstract.AbstractPipeTests, Fixtures):
    pass


@pytest.fixture
def fs():
    return fsspec.filesystem("workstead")


def test_every_abstract_class_is_run():
    ours = {base for cls in Fixtures.__subclasses__() for base in cls.__bases__}
    assert {getattr(abstract, name) for name in dir(abstract) if name.endswith("Tests")} <= ours


@pytest.mark.parametrize("name", ["t.csv", "deep/売上 1.csv.gz", "/home/agent/t.csv.zip", "/tmp/t.csv"])
def test_pandas_writes_and_reads_without_a_container(ws, name):
    table = pandas.DataFrame({"city": ["Zürich", "東京"], "total": [1, 2]})
    table.to_csv(f"{ROOT}/{name}", index=False)
    assert ws.fs.stat(name).is_file
    assert pandas.read_csv(f"{ROOT}/{name}").equals(table)
    assert ws.usage().container_seconds == 0


def test_reading_a_mistyped_name_creates_nothing(fs):
    for read in (fs.cat_file, fs.ls, fs.info, fs.rm, pandas.read_csv, lambda url: fs.cp(url, "acme/other/a")):
        with pytest.raises(FileNotFoundError, match="no workspace acme/tset"):
            read("workstead://acme/tset/a.csv")
    assert not fs.exists("acme/tset") and fs.glob("acme/tset/*") == []
    with pytest.raises(IsADirectoryError, match="project/name/path"):
        pandas.DataFrame().to_csv("workstead://acme/a.csv")
    with pytest.raises(FileNotFoundError):
        fsspec.filesystem("workstead", create=False).pipe_file("acme/tset/a", b"")
    assert workstead.Home().list() == []


def test_a_workspace_is_open_only_while_one_of_its_files_is(fs):
    fs.pipe({"acme/test/a.csv": b"a\n1\n", "acme/test/b/c": b""})
    assert len(pandas.read_csv(f"{ROOT}/a.csv")) == 1 and len(fs.find(ROOT)) == 2
    with fs.open(f"{ROOT}/a.csv"), pytest.raises(workstead.BusyError):
        workstead.Home().delete("acme/test")
    workstead.Home().delete("acme/test")
    assert not fs.exists(ROOT)


def test_a_tree_costs_one_opening(fs, monkeypatch, tmp_path):
    fs.pipe({f"acme/test/{n}/file": b"x" for n in range(5)})
    opened, real = [], workstead.open
    monkeypatch.setattr(workstead, "open", lambda name, **options: opened.append(name) or real(name, **options))
    fs.get(ROOT, str(tmp_path / "out"), recursive=True)
    assert opened == ["acme/test"] and (tmp_path / "out/4/file").read_bytes() == b"x"


@pytest.mark.parametrize("mode", ["wb", "w", "ab"])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_failed_write_in_a_transaction_leaves_the_old_file(fs, mode, compression):
    fs.pipe_file(f"{ROOT}/a", b"old")
    with pytest.raises(KeyError), fs.transaction, fs.open(f"{ROOT}/a", mode, compression=compression) as file:
        file.write(b"new" if "b" in mode else "new")
        raise KeyError
    del file
    assert fs.cat_file(f"{ROOT}/a") == b"old"
    workstead.Home().delete("acme/test")


@pytest.mark.parametrize("compression", [None, "gzip", "bz2", "zip"])
@pytest.mark.parametrize("text", ["new", "new" * 100_000], ids=["buffered", "flushed"])
def test_a_failed_block_of_text_leaves_the_old_file(fs, compression, text):
    fs.pipe_file(f"{ROOT}/a", b"old")
    with pytest.raises(KeyError), fs.open(f"{ROOT}/a", "w", compression=compression) as file:
        file.write(text)
        raise KeyError
    assert file.closed and fs.cat_file(f"{ROOT}/a") == b"old"
    workstead.Home().delete("acme/test")


def test_an_unknown_encoding_leaves_the_old_file(fs):
    fs.pipe_file(f"{ROOT}/a", b"old")
    with pytest.raises(LookupError):
        fs.open(f"{ROOT}/a", "w", encoding="utf-9")
    assert fs.cat_file(f"{ROOT}/a") == b"old"
    workstead.Home().delete("acme/test")


def test_a_failed_block_drops_a_binary_file_but_close_always_saves(ws, fs):
    with pytest.raises(KeyError), fs.open(f"{ROOT}/dropped", "wb") as one, closing(fs.open(f"{ROOT}/log", "wb")) as log:
        one.write(b"half")
        log.write(b"so far")
        raise KeyError
    assert fs.cat(f"{ROOT}/*") == {"acme/test/log": b"so far"}


def test_a_table_that_fails_half_way_in_a_transaction_leaves_the_old_file(ws, fs):
    class Unprintable:
        def __str__(self):
            raise KeyError

    ws.fs.write_text("t.csv", "old")
    with pytest.raises(KeyError), fs.transaction:
        pandas.DataFrame({"a": [1, 2, Unprintable()]}).to_csv(f"{ROOT}/t.csv", chunksize=1)
    assert ws.fs.read_text("t.csv") == "old"


def test_what_is_written_about_an_error_is_saved(ws, fs):
    log = fs.open(f"{ROOT}/log", "w")
    try:
        raise KeyError
    except KeyError:
        log.write("failed")
        log.close()
        with fs.open(f"{ROOT}/report.gz", "w", compression="infer") as report:
            report.write("failed")
    assert ws.fs.read_bytes("log") == gzip.decompress(ws.fs.read_bytes("report.gz")) == b"failed"


def test_policy_binds_and_its_error_reaches_the_caller(ws):
    ws.fs.write_text("t.csv", "old")
    ws.policy.set(max_file_bytes=100)
    with pytest.raises(OSError, match="100"):
        pandas.DataFrame({"a": range(1000)}).to_csv(f"{ROOT}/t.csv")
    with pytest.raises(PermissionError, match="outside /workspace"):
        pandas.read_csv(f"{ROOT}//usr/t.csv")
    assert ws.fs.read_text("t.csv") == "old"


def test_a_transaction_holds_writes_back(ws, fs):
    with pytest.raises(KeyError), fs.transaction:
        fs.pipe_file(f"{ROOT}/dropped", b"")
        raise KeyError
    with fs.transaction:
        pandas.DataFrame({"a": [1]}).to_csv(f"{ROOT}/kept")
        assert ws.fs.listdir() == []
    assert ws.fs.listdir() == ["kept"]


def test_streams_are_not_held_in_memory(fs):
    fs.touch(f"{ROOT}/warm")
    tracemalloc.start()
    try:
        with fsspec.open(f"{ROOT}/big", "wb") as file:
            for number in range(96):
                file.write(bytes([number]) * 2**20)
        fs.cp(f"{ROOT}/big", "acme/other/big")
        with fsspec.open("workstead://acme/other/big") as file:
            assert sum(map(len, iter(lambda: file.read(2**20), b""))) == 96 * 2**20
        assert tracemalloc.get_traced_memory()[1] < 32 * 2**20
    finally:
        tracemalloc.stop()
    assert fs.cat_file(f"{ROOT}/big", -(2**20) - 1, -(2**20) + 1) == bytes([94, 95])


def test_the_top_lists_projects_and_workspaces_and_removes_none(fs):
    fs.pipe({"acme/one/a.csv": b"1", "acme/two/a.csv": b"2", "beta/one/b": b""})
    assert fs.ls("", detail=False) == ["acme", "beta"]
    assert fs.cat("workstead://acme/*/a.csv") == {"acme/one/a.csv": b"1", "acme/two/a.csv": b"2"}
    for path in ("acme", "acme/one"):
        with pytest.raises(OSError, match="workstead delete"):
            fs.rm(path, recursive=True)
    assert fs.exists("acme/one/a.csv")


def test_links_to_directories_are_not_walked(ws, fs):
    ws.fs.write_text("keep/a", "a")
    ws.fs.mkdir("tree")
    for target, name in ((".", "loop"), ("../keep", "out"), ("../keep/a", "file"), ("gone", "dangling")):
        ws.fs.symlink(target, f"tree/{name}")
    assert len(fs.find(f"{ROOT}/tree")) == 4
    fs.cp(f"{ROOT}/tree", f"{ROOT}/copy", recursive=True)
    assert (ws.fs.readlink("copy/loop"), ws.fs.read_text("copy/file")) == (".", "a")
    fs.cp(f"{ROOT}/tree/out", f"{ROOT}/named", recursive=True)
    assert ws.fs.stat("named", follow_symlinks=False).is_dir and ws.fs.listdir("named") == ["a"]
    fs.rm(f"{ROOT}/tree/out", recursive=True)
    fs.rm(f"{ROOT}/copy", recursive=True)
    assert ws.fs.read_text("keep/a") == "a"


def test_a_folder_that_cannot_be_listed_is_not_taken_for_an_empty_one(fs, home, tmp_path):
    (source := tmp_path / "source").mkdir()
    workstead.open("acme/test", mounts={"deep/data": source}).close()
    shutil.rmtree(next(home.rglob("mounts")))
    source.rmdir()
    with pytest.raises(OSError, match="mount"):
        fs.find(ROOT)


def test_a_copy_to_a_workspace_that_may_not_be_created_fails(ws):
    ws.fs.write_text("a/b", "")
    with pytest.raises(FileNotFoundError):
        fsspec.filesystem("workstead", create=False).cp(f"{ROOT}/a", "acme/tset/a", recursive=True)


def test_moving(ws, fs):
    ws.fs.write_text("a/file", "x")
    ws.fs.chmod("a/file", 0o755)
    for source in (f"{ROOT}/a", f"{ROOT}/a*"):
        with pytest.raises(OSError, match="Invalid argument"):
            fs.mv(source, f"{ROOT}/a/inside", recursive=True)
    fs.mv(f"{ROOT}/a", f"{ROOT}/b/", recursive=True)
    assert fs.find(ROOT) == ["acme/test/b/a/file"]
    fs.mv(f"{ROOT}/b", "acme/other/c", recursive=True)
    assert fs.find("acme") == ["acme/other/c/a/file"] and fs.info("acme/other/c/a/file")["mode"] == 0o755


@pytest.mark.parametrize("there", ["acme/test", "acme/other"])
def test_moving_several_things_loses_none(fs, there):
    fs.pipe({f"{ROOT}/d/a": b"1", f"{ROOT}/d/deep/a": b"2", f"{ROOT}/e/a": b"3"})
    before = fs.cat(fs.find("acme"))
    with pytest.raises(workstead.InvalidArgumentError, match="maxdepth"):
        fs.mv(f"{ROOT}/d", f"{there}/new", recursive=True, maxdepth=1)
    with pytest.raises(FileExistsError):
        fs.mv(f"{ROOT}/*/a", f"{there}/new/")
    with pytest.raises(OSError, match="Invalid argument"):
        fs.mv(f"{ROOT}/d*", f"{ROOT}//workspace/d/deep/", recursive=True)
    assert fs.cat(fs.find("acme")) == before
    fs.mv([f"{ROOT}/d"], [f"{there}/x"], recursive=True)
    fs.mv([f"{ROOT}/e"], f"{there}/x", recursive=True)
    assert fs.cat(fs.find("acme")) == {f"{there}/x/a": b"1", f"{there}/x/deep/a": b"2", f"{there}/x/e/a": b"3"}


def test_options_and_open_workspaces(tmp_path):
    with pytest.raises(workstead.InvalidArgumentError, match="no option 'hoem'"):
        fsspec.filesystem("workstead", hoem="x")
    for home in ("first", "second"):
        with workstead.open("acme/test", home=tmp_path / home) as ws:
            fsspec.filesystem("workstead", workspace=ws).pipe_file(f"{ROOT}/a", home.encode())
            assert ws.fs.read_text("a") == home
            assert not fsspec.filesystem("workstead", workspace=ws).exists("acme/other")
        assert fsspec.filesystem("workstead", home=tmp_path / home).cat(f"{ROOT}/a") == home.encode()


def test_one_workspace_imports_from_another_or_from_itself(ws):
    ws.fs.write_text("data/run.sh", "echo hi")
    ws.fs.chmod("data/run.sh", 0o755)
    ws.fs.symlink("run.sh", "data/link")
    with workstead.open("acme/other") as other:
        for importer in (other, ws):
            importer.fs.import_from(f"{ROOT}/data", "in")
            assert (importer.fs.stat("in/run.sh").mode, importer.fs.readlink("in/link")) == (0o755, "run.sh")


def test_a_source_is_in_the_home_of_the_workspace_that_names_it(fs, tmp_path):
    fs.pipe_file(f"{ROOT}/a", b"default")
    fsspec.filesystem("workstead", home=tmp_path / "own").pipe_file(f"{ROOT}/a", b"own")
    with workstead.open("acme/other", home=tmp_path / "own", mounts={"data": ROOT}) as other:
        other.fs.import_from(f"{ROOT}/a")
        assert other.fs.read_text("a") == other.fs.read_text("data/a") == "own"


def test_a_second_slash_is_absolute_in_trees_and_globs(ws, fs):
    ws.fs.write_text("a/b/c.txt", "x")
    fs.cp(f"{ROOT}/a", f"{ROOT}//home/agent/", recursive=True)
    assert fs.glob(f"{ROOT}//home/agent/**/*.txt") == ["acme/test//home/agent/a/b/c.txt"]
    assert ws.fs.read_text("/home/agent/a/b/c.txt") == "x"


def test_one_workspace_mounts_another(fs):
    fs.pipe({f"{ROOT}/a": b"one", f"{ROOT}/b": b"one"})
    with workstead.open("acme/other", mounts={"data": ROOT}) as other:
        assert other.run("cat data/a").stdout == "one"
        fs.pipe_file(f"{ROOT}/b", b"two")
        with pytest.raises(OSError, match="changed"):
            other.fs.read_text("data/b")
        workstead.Home().delete("acme/test")
    with pytest.raises(workstead.UnavailableError, match="nothing there"):
        workstead.open("acme/third", mounts={"data": ROOT})
    assert workstead.Home().list() == ["acme/other"]


@pytest.mark.timeout(30)
@pytest.mark.parametrize("copy", [False, True])
def test_a_workspace_that_mounts_itself_sees_itself_as_it_was(fs, copy):
    fs.pipe_file(f"{ROOT}/a", b"one")
    with workstead.open("acme/test", mounts={"self": Mount(ROOT, copy=copy)}) as ws:
        assert ws.fs.read_text("self/a") == "one"


@pytest.mark.timeout(30)
def test_mounts_that_lead_in_a_circle_fail_and_do_not_hang(fs, home):
    fs.pipe({f"{ROOT}/a": b"one", "acme/other/b": b"two"})
    workstead.open("acme/test", mounts={"other": "workstead://acme/other"}).close()
    workstead.open("acme/other", mounts={"test": ROOT}).close()
    for cache in list(home.rglob("mounts")):
        shutil.rmtree(cache)
    with workstead.open("acme/test") as ws, pytest.raises(OSError):
        ws.fs.read_text("other/b")
