"""Building from a Dockerfile."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import workstead
from helpers import PROGRAM, cli, eventually
from images.sources import file_of, layout, leftovers
from workstead._images import Images
from workstead._images.bases import bases_among

BASE = """FROM scratch
COPY busybox /bin/busybox
RUN ["/bin/busybox", "--install", "-s", "/bin"]
"""


@pytest.fixture
def context(tmp_path):
    (folder := tmp_path / "my context: ü").mkdir()
    shutil.copy(shutil.which("busybox"), folder)
    return folder


def test_a_dockerfile_from_windows_with_another_name_and_arguments(home, context):
    text = BASE + "ARG WORD\nRUN echo \\\n  $WORD > /marker\nCOPY . /all\nENV FLAVOUR=$WORD"
    (context / "other.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (context / ".dockerignore").write_text("secret\n", encoding="utf-8-sig", newline="\r\n")
    (context / "secret").touch()
    built = cli("image", "build", "-f", "other.txt", "tiny", "--build-arg", "WORD=a,b=c ü", context)
    assert (built.returncode, built.stderr) == (0, b"")
    image = Images(home).unpacked("tiny")
    assert file_of(home, "tiny").decode() == "a,b=c ü\n"
    assert image.env["FLAVOUR"] == "a,b=c ü"
    assert sorted(path.name for path in image.root.glob("all/*")) == [".dockerignore", "busybox", "other.txt"]
    assert leftovers(home) == [image.digest] == built.stdout.decode().split()


def test_from_an_image_of_the_home_which_itself_is_never_copied(context, tmp_path):
    home = workstead.Home(context / "a, home")
    home.pull_image(layout(tmp_path / "base"), name="localhost/acme/base:1")
    home.pull_image(layout(tmp_path / "extra", b"two"))
    (context / "Dockerfile").write_text("ARG BASE\nFROM $BASE\nCOPY --from=extra /marker /second\nCOPY . /all\n")
    digest = home.build_image("derived", context, args={"BASE": "localhost/acme/base:1"})
    home.delete_image("localhost/acme/base:1")
    assert [file_of(home.path, "derived", path) for path in ("marker", "second")] == [b"one", b"two"]
    assert not (Images(home.path).unpacked("derived").root / "all/a, home").exists()
    assert workstead.Home().pull_image(Images(home.path).folder(digest) / "oci", name="moved") == digest


@pytest.mark.parametrize(
    ("dockerfile", "given"),
    [
        ("FROM tools:1\nWORKDIR /srv/acme\nLABEL base=acme/tools:1\nARG VENDOR=acme", []),
        ("from --platform=linux/amd64 \\\n# FROM base\n  acme/tools:1 as tools\nFROM tools", ["acme/tools:1"]),
        ("FROM base:latest\nRUN --mount=type=bind,from=os:12,target=/x true", ["base", "docker.io/library/os:12"]),
        ('FROM scratch\nCOPY --chown=1 --from="base" / /', ["base"]),
        ("ARG VENDOR=acme\nFROM ${VENDOR}/tools:$VERSION", ["acme/tools:1"]),
        ("ARG VERSION=1\nFROM tools:$VERSION\nWORKDIR /acme", []),
    ],
)
def test_a_build_is_given_only_the_images_that_it_asks_for(dockerfile, given):
    """Not by building, which would look for the others in a registry."""
    assert bases_among(["acme/tools:1", "base", "docker.io/library/os:12"], dockerfile, []) == given


def test_an_image_is_never_taken_for_one_whose_name_ends_alike(context, tmp_path):
    home = workstead.Home()
    home.pull_image(layout(tmp_path / "theirs", b"theirs"), name="acme/tools")
    (context / "Dockerfile").write_text("FROM acme/tools\nCOPY --from=tools /marker /second\n")
    with pytest.raises(workstead.InvalidArgumentError, match="would take acme/tools"):
        home.build_image("both", context)
    home.pull_image(layout(tmp_path / "tools", b"plain"))
    home.build_image("both", context)
    assert [file_of(home.path, "both", path) for path in ("marker", "second")] == [b"theirs", b"plain"]


def test_a_build_ends_with_its_owner(home, context):
    word = os.urandom(8).hex().encode()

    def is_running():
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if word in path.read_bytes():
                    return True
        return False

    (context / "Dockerfile").write_text(BASE + f"RUN sleep 90; echo {word.decode()}\n")
    with subprocess.Popen([PROGRAM, "image", "build", "slow", context]) as owner:
        eventually(is_running)
        owner.kill()
    eventually(lambda: not is_running())
    eventually(lambda: (workstead.Home().gc(), leftovers(home))[1] == [])  # buildah itself ends a moment later


def test_a_failed_build_shows_why_and_leaves_the_name_alone(home, context, tmp_path):
    digest = workstead.Home().pull_image(layout(tmp_path / "tiny"))
    with pytest.raises(FileNotFoundError, match="Dockerfile"):
        workstead.Home().build_image("tiny", context)
    (context / "Dockerfile").write_text(BASE + "RUN echo $((6 * 7)) reasons >&2; exit 3\n")
    with pytest.raises(workstead.Error, match="42 reasons"):
        workstead.Home().build_image("tiny", context)
    assert leftovers(home) == [digest] == [Images(home).resolve("tiny")]
