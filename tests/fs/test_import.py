import io
import os
import random
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import pytest

from fs.machine import describe_workspace
from workstead import InvalidArgumentError

FILE, DIRECTORY, SYMLINK, HARD_LINK = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


def make_tar(path, *members):
    with tarfile.open(path, "w") as archive:
        for name, kind, text in members:
            header = tarfile.TarInfo(name)
            header.type, header.mode = kind, 0o755
            header.size, header.linkname = (len(text), "") if kind == FILE else (0, text)
            archive.addfile(header, io.BytesIO(text.encode()))
    return path


def make_zip(path, *names, system=3):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            member = zipfile.ZipInfo(name)
            member.create_system = system
            archive.writestr(member, "x")
    return path


@pytest.fixture(params=["/workspace", "/tmp"])
def tree(request):
    return request.param


@pytest.mark.parametrize(
    "members",
    [
        [("/absolute", FILE, "x")],
        [("../up", FILE, "x")],
        [("a/../../up", FILE, "x")],
        [("l", SYMLINK, ".."), ("l/through", FILE, "x")],
        [("planted/through", FILE, "x")],
        [("hard", HARD_LINK, "../kept")],
        [("hard", HARD_LINK, "/workspace/kept")],
        [("hard", HARD_LINK, "kept")],
        [("l", SYMLINK, "."), ("hard", HARD_LINK, "l/old")],
    ],
)
def test_an_escaping_tar_entry_refuses_everything(ws, tmp_path, tree, members):
    for name in ("old", "kept"):
        ws.fs.write_text(f"{tree}/{name}", "before")
    ws.fs.symlink("/home/agent", f"{tree}/planted")
    before = describe_workspace(ws.fs, tree)
    with pytest.raises(PermissionError) as caught:
        ws.fs.import_from(make_tar(tmp_path / "a.tar", ("old", FILE, "after"), *members), tree)
    assert caught.value.filename == members[-1][0]
    assert describe_workspace(ws.fs, tree) == before
    assert ws.fs.listdir("/home/agent") == []


@pytest.mark.parametrize("system", [0, 3])
@pytest.mark.parametrize("name", ["../up", "/absolute", "..\\up", "a\\..\\..\\up", "\\absolute", "C:\\drive"])
def test_an_escaping_zip_entry_refuses_everything(ws, tmp_path, tree, name, system):
    with pytest.raises(PermissionError) as caught:
        ws.fs.import_from(make_zip(tmp_path / "a.zip", "fine", name, system=system), f"{tree}/new/place")
    assert caught.value.filename == name
    assert ws.fs.listdir(tree) == []


def test_backslashes_separate_names_in_a_zip_from_windows(ws, tmp_path):
    ws.fs.import_from(make_zip(tmp_path / "A.ZIP", "docs\\é.txt", system=0))
    assert ws.fs.stat("docs/é.txt").mode == 0o644


@pytest.mark.parametrize(("checksummed", "name"), [(b"a_.txt", "a日.txt"), (b"since renamed", "a_.txt")])
def test_a_zip_from_windows_gives_the_unicode_name_that_it_stores_apart(ws, tmp_path, checksummed, name):
    field = struct.pack("<BI", 1, zlib.crc32(checksummed)) + "a日.txt".encode()
    member = zipfile.ZipInfo("a_.txt")
    member.create_system, member.extra = 0, struct.pack("<HH", 0x7075, len(field)) + field
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(member, "x")
    ws.fs.import_from(tmp_path / "a.zip")
    assert ws.fs.listdir() == [name]


def test_merging_replaces_links_and_keeps_the_rest(ws, tmp_path, tree):
    for name in ("d/kept", "d/old", "target/f"):
        ws.fs.write_text(f"{tree}/{name}", "before")
    ws.fs.symlink("target/f", f"{tree}/to-file")
    ws.fs.symlink("target", f"{tree}/to-directory")
    members = [("./d/old", FILE, "1"), ("d/old", FILE, "2"), ("to-file", FILE, "3"), ("to-directory", DIRECTORY, "")]
    ws.fs.import_from(make_tar(tmp_path / "a.tar", *members, ("to-directory/f", FILE, "4")), tree)
    names = ("d/kept", "d/old", "to-file", "to-directory/f", "target/f")
    assert [ws.fs.read_text(f"{tree}/{name}") for name in names] == ["before", "2", "3", "4", "before"]


def test_a_file_does_not_replace_a_full_directory(ws, tmp_path, tree):
    ws.fs.write_text(f"{tree}/z/kept", "x")
    with pytest.raises(IsADirectoryError):
        ws.fs.import_from(make_tar(tmp_path / "a.tar", ("a", FILE, "x"), ("z", FILE, "x")), tree)
    assert ws.fs.glob("**", tree) == [f"{tree}/z", f"{tree}/z/kept"]


@pytest.mark.parametrize(("path", "lands"), [(".", "a.whl"), ("new/", "new/a.whl"), ("new/b", "new/b")])
def test_a_single_file_is_not_unpacked(ws, tmp_path, path, lands):
    source = make_zip(tmp_path / "real", "inner")
    (tmp_path / "a.whl").symlink_to(source)
    ws.fs.import_from(tmp_path / "a.whl", path)
    assert ws.fs.read_bytes(lands) == source.read_bytes()
    assert ws.fs.stat(lands).mtime_ns == source.stat().st_mtime_ns


@pytest.mark.parametrize("ending", [".tar", ".tar.gz", ".tar.bz2", ".tar.xz", ".zip"])
def test_damage_is_never_silent(ws, tmp_path, ending):
    for name in "abc":
        ws.fs.write_bytes(f"from/{name}", random.Random(name).randbytes(512))
        ws.fs.utime(f"from/{name}", 0)
    ws.fs.export_to(archive := tmp_path / f"a{ending}", "from")
    whole = archive.read_bytes()
    if ending == ".tar":  # it checks its headers only, and pads its end
        damaged = [whole[:size] for size in (0, 100, 600, 1024, 1100, 3072)]
        damaged += [whole[:1024] + filler * 512 + whole[1536:] for filler in (b"\0", b"x")]
    else:
        damaged = [whole[:size] for size in (0, 5, len(whole) // 2, len(whole) - 4)]
        damaged += [whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]]
    for data in damaged:
        archive.write_bytes(data)
        with pytest.raises(InvalidArgumentError, match="cannot be read as an archive"):
            ws.fs.import_from(archive, "to")
    assert ws.fs.listdir() == ["from"]


def test_an_encrypted_zip_is_named_as_such(ws, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("f", "x")
        archive.getinfo("f").flag_bits |= 1
    with pytest.raises(InvalidArgumentError, match="it is encrypted"):
        ws.fs.import_from(tmp_path / "a.zip")


def test_special_files_are_left_out_with_a_warning(ws, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    os.mkfifo(folder / "pipe")
    for source in (folder, make_tar(tmp_path / "a.tar", ("pipe", tarfile.FIFOTYPE, ""))):
        with pytest.warns(UserWarning, match="Left out: pipe"):
            ws.fs.import_from(source)
    with pytest.raises(InvalidArgumentError, match="FIFO"):
        ws.fs.import_from(folder / "pipe")
    with pytest.raises(FileNotFoundError, match="missing"):
        ws.fs.import_from(folder / "missing")
    assert ws.fs.listdir() == []


def test_the_home_is_left_out(ws, tmp_path, home):
    (tmp_path / "f").write_text("x")
    with pytest.warns(UserWarning, match="own storage"):
        ws.fs.import_from(tmp_path)
    assert ws.fs.listdir() == ["f"]
    with pytest.raises(InvalidArgumentError, match="own storage"):
        ws.fs.import_from(home / "workspaces/acme/test/workspace.db")


def test_others_may_write_during_an_import(ws, tmp_path):
    seen = []

    def progress(*so_far):
        seen.append(so_far)
        ws.fs.write_text("d/meanwhile", "x")

    ws.fs.import_from(make_tar(tmp_path / "a.tar", ("d/a", FILE, "12"), ("d/b", FILE, "345")), progress=progress)
    assert ws.fs.glob("**") == ["d", "d/a", "d/b", "d/meanwhile"]
    assert seen[-1] == (2, 5)


def test_memory_does_not_grow_with_a_file(tmp_path):
    script = """
import os, tracemalloc, workstead
with workstead.open("big", backends=[]) as ws:
    tracemalloc.start()
    with ws.fs.open("f", "wb") as file:
        for _ in range(48):
            file.write(os.urandom(1 << 20))
    for name in ("folder", "a.tar"):
        ws.fs.export_to(name, "f")
        ws.fs.import_from(name, "back-" + name)
    print(tracemalloc.get_traced_memory()[1])
"""
    assert int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) < 24 << 20
