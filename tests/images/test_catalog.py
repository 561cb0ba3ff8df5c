"""Pulling from this machine, listing and deleting."""

import gzip
import json
import lzma
import os
import pty
import shutil
import stat
import subprocess
import tarfile
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest

import workstead
from helpers import PROGRAM, cli
from images.sources import HERE, entry, file_of, for_platforms, index, layout, leftovers, manifest, skopeo
from workstead._images import Images


@pytest.mark.parametrize("packed", [bytes, gzip.compress, lzma.compress])
@pytest.mark.parametrize("kind", ["docker-archive", "oci-archive"])
def test_an_archive_is_known_by_its_content(home, tmp_path, kind, packed):
    skopeo("copy", f"oci:{layout(tmp_path / 'layout')}", f"{kind}:{tmp_path}/saved")
    (archive := tmp_path / "at 12:30 ü").mkdir()
    (archive := archive / "Tools.tar.gz").write_bytes(packed((tmp_path / "saved").read_bytes()))
    digest = workstead.Home().pull_image(str(archive))
    assert [(image.digest, image.names) for image in workstead.Home().images()] == [(digest, ("tools",))]
    assert file_of(home, "tools:latest") == b"one"
    assert Images(home).unpacked(digest).env == {"GREETING": "a=b ü"}
    assert leftovers(home) == [digest]


def test_layers_in_zstd(home, tmp_path):
    skopeo("copy", "--dest-compress-format=zstd", f"oci:{layout(tmp_path / 'a')}", f"oci:{tmp_path}/b")
    assert file_of(home, workstead.Home().pull_image(tmp_path / "b")) == b"one"


def test_one_of_several_images_must_be_chosen(home, tmp_path):
    named = "org.opencontainers.image.ref.name"
    folder = tmp_path / "both"
    index(folder, *(manifest(folder, name.encode()) | {"annotations": {named: name}} for name in "ab"))
    with pytest.raises(workstead.InvalidArgumentError, match="several images"):
        workstead.Home().pull_image(folder)
    assert file_of(home, workstead.Home().pull_image(f"oci:{folder}:b")) == b"b"


def test_only_this_machines_platform_is_taken(home, tmp_path):
    for wrong in (layout(tmp_path / "a", architecture="mips"), for_platforms(tmp_path / "b", "mips")):
        with pytest.raises(workstead.InvalidArgumentError, match=f"linux/{HERE}"):
            workstead.Home().pull_image(wrong)
    assert leftovers(home) == []
    assert file_of(home, workstead.Home().pull_image(for_platforms(tmp_path / "c", "mips", HERE))) == HERE.encode()


def test_what_is_not_an_image_leaves_nothing(home, tmp_path):
    skopeo("copy", f"oci:{layout(tmp_path / 'altered')}", f"docker-archive:{tmp_path}/whole.tar")
    (tmp_path / "short.tgz").write_bytes(gzip.compress((tmp_path / "whole.tar").read_bytes())[:300])
    (tmp_path / "empty").touch()
    tarfile.open(tmp_path / "files.tar", "w").close()
    (layer,) = (path for path in tmp_path.glob("altered/blobs/*/*") if path.read_bytes().startswith(b"\x1f\x8b"))
    layer.write_bytes(gzip.compress(gzip.decompress(layer.read_bytes()).replace(b"one", b"two")))
    for name in ("short.tgz", "empty", "files.tar", "altered", "altered/blobs"):
        with pytest.raises(workstead.FormatError, match=name):
            workstead.Home().pull_image(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        workstead.Home().pull_image(f"{tmp_path}/absent")
    assert leftovers(home) == []


def test_nothing_unpacked_gives_a_privilege_and_all_can_be_read(home, tmp_path):
    (outside := tmp_path / "outside").touch(0o600)
    entries = [
        entry("su", b"x", mode=0o6711),
        entry("closed", type=tarfile.DIRTYPE, mode=0, uid=7),
        entry("closed/shadow", b"x", mode=0, uid=7),
        entry("null", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
        entry("fifo", type=tarfile.FIFOTYPE),
        entry("link", type=tarfile.SYMTYPE, linkname=str(outside)),
    ]
    root = Images(home).unpacked(workstead.Home().pull_image(layout(tmp_path / "odd", entries=entries))).root
    assert {path.name: stat.filemode(path.lstat().st_mode) for path in root.rglob("*")} == {
        **dict.fromkeys(("marker", "shadow", "null"), "-rw-r--r--"),
        "su": "-rwxr-xr-x",
        "closed": "drwxr-xr-x",
        "link": "lrwxrwxrwx",
    }
    assert {path.lstat().st_uid for path in root.rglob("*")} == {os.geteuid()}
    assert stat.S_IMODE(outside.stat().st_mode) == 0o600


def test_pulls_at_once_share_one_image_which_goes_with_its_last_name(home, tmp_path):
    source, catalog = layout(tmp_path / "source"), workstead.Home()
    with ThreadPoolExecutor() as pool:
        (digest,) = set(pool.map(lambda name: catalog.pull_image(source, name=name), "abc"))
    assert [image.names for image in catalog.images()] == [("a", "b", "c")]
    catalog.delete_image("a")
    assert [image.names for image in catalog.images()] == [("b", "c")]
    assert leftovers(home) == [digest]
    catalog.delete_image(digest)
    assert leftovers(home) == []
    with pytest.raises(workstead.NotFoundError, match="no image b"):
        catalog.delete_image("b")


def test_a_crash_leaves_no_image_and_the_next_pull_clears_up(home, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    (tools / "umoci").write_text(f'#!/bin/sh\n{shutil.which("umoci")} "$@"\nkill -9 $PPID\n')
    (tools / "umoci").chmod(0o755)
    source = layout(tmp_path / "source")
    assert cli("image", "pull", source, env=os.environ | {"PATH": f"{tools}:{os.environ['PATH']}"}).returncode == -9
    assert workstead.Home().images() == [] != leftovers(home)
    digest = workstead.Home().pull_image(source)
    assert leftovers(home) == [digest]


def test_a_missing_tool_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(workstead.UnavailableError, match="apt install skopeo umoci"):
        workstead.Home().pull_image(layout(tmp_path / "source"))
    with pytest.raises(workstead.UnavailableError, match="apt install buildah umoci"):
        workstead.Home().build_image("tiny", tmp_path)


@pytest.mark.parametrize("name", ["", "Tiny", "../up", "-x", "a b", "sha256:12", f"a@sha256:{'0' * 64}", 7])
def test_a_bad_name_is_refused(tmp_path, name):
    with pytest.raises(workstead.InvalidArgumentError, match="name"):
        workstead.Home().pull_image(layout(tmp_path / "source"), name=name)


def test_the_command_line(tmp_path):
    assert cli("image", "list").stdout == b""
    pulled = cli("image", "pull", "--name", "tiny", layout(tmp_path / "source"))
    assert (pulled.returncode, pulled.stderr) == (0, b"")
    (listed,) = json.loads(cli("image", "list", "--json").stdout)
    assert (listed["digest"], listed["names"]) == (pulled.stdout.decode().strip(), ["tiny"])
    assert cli("image", "list").stdout.endswith(b" MB  tiny\n")
    assert b"image build NAME CONTEXT" in cli("image", "build", "tiny").stderr
    assert b"only for" in cli("image", "delete", "tiny", "--plain-http").stderr
    assert cli("image", "delete", "tiny").returncode == 0
    assert cli("image", "delete", "tiny").returncode == 1


def test_progress_goes_to_a_terminal_and_never_to_stdout(tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        command = [PROGRAM, "image", "pull", layout(tmp_path / "source")]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, check=True)
        assert b"Copying blob" in screen.read(1 << 16)
    assert done.stdout.decode() == f"{workstead.Home().images()[0].digest}\n"
