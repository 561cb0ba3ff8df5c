"""Building from a Dockerfile."""

import shutil

import pytest

import workstead
from helpers import cli
from images.sources import file_of, layout, leftovers
from workstead._images import Images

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


def test_a_failed_build_shows_why_and_leaves_the_name_alone(home, context, tmp_path):
    digest = workstead.Home().pull_image(layout(tmp_path / "tiny"))
    with pytest.raises(FileNotFoundError, match="Dockerfile"):
        workstead.Home().build_image("tiny", context)
    (context / "Dockerfile").write_text(BASE + "RUN echo $((6 * 7)) reasons >&2; exit 3\n")
    with pytest.raises(workstead.Error, match="42 reasons"):
        workstead.Home().build_image("tiny", context)
    assert leftovers(home) == [digest] == [Images(home).resolve("tiny")]
