"""Images without root, and what `doctor` says of them."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

import workstead
from helpers import cli
from images.sources import entry, layout
from workstead._images import build

SCRIPT = """
import os, pathlib
if os.geteuid() == 0:
    os.setgroups([]); os.setgid(65534); os.setuid(65534)
os.umask(0o077)
import workstead
from workstead._images.build import lacks_ids

def said(image, source):
    with workstead.open("user", backends=[workstead.backends.Container(image=image)]) as ws:
        return ws.run(source).stdout

def build(name, dockerfile):
    pathlib.Path("context/Dockerfile").write_text(dockerfile)
    home.build_image(name, "context")

home = workstead.Home()
home.pull_image("./locked")
assert said("locked", "echo $(</closed/shadow)") == "hush\\n"
build("copied", "FROM locked\\nCOPY busybox /bin/busybox\\nENV WORD=built")
assert said("copied", "busybox cat /closed/shadow; echo $WORD") == "hushbuilt\\n"
try:
    build("ran", 'FROM scratch\\nCOPY busybox /bin/\\nRUN ["/bin/busybox", "touch", "/ran"]')
except workstead.UnavailableError as error:
    assert lacks_ids() and "subordinate ids" in str(error), error
else:
    assert not lacks_ids() and said("ran", "echo /ran*") == "/ran\\n"
home.delete("user")
for image in home.images():
    home.delete_image(image.digest)
assert home.images() == [] and not list(home.path.glob("work/*/"))
"""


def test_pull_build_run_and_delete():
    """Permission bits bind such a user, who also cannot give a file to another."""
    closed = [entry("closed", type=tarfile.DIRTYPE, mode=0), entry("closed/shadow", b"hush", mode=0, uid=7, gid=42)]
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        # Root's own Python and checkout may be closed to other users, so use the system's and a copy.
        shutil.copytree(Path(workstead.__file__).parent, folder / "workstead")
        layout(folder / "locked", entries=closed)
        (folder / "context").mkdir()
        shutil.copy(shutil.which("busybox"), folder / "context")
        if is_root := os.geteuid() == 0:
            subprocess.run(["chown", "-R", "65534:65534", folder], check=True)
        env = {"PATH": os.defpath, "HOME": name, "WORKSTEAD_HOME": f"{name}/home"}
        command = ["/usr/bin/python3" if is_root else sys.executable, "-B", "-c", SCRIPT]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize(("owners", "lacks"), [(("nobody", "65534"), False), (("nobody", "other"), True)])
def test_subordinate_ids_are_looked_for_in_both_tables(tmp_path, monkeypatch, owners, lacks):
    for name, owner in zip("ug", owners, strict=True):
        (tmp_path / name).write_text(f"first:100000:65536\n{owner}:200000:65536")
    monkeypatch.setattr(build, "_ID_TABLES", (tmp_path / "u", tmp_path / "g"))
    monkeypatch.setattr(shutil, "which", str)
    monkeypatch.setattr(os, "geteuid", lambda: 65534)
    assert build.lacks_ids() == lacks


def test_doctor_names_all_there_is_to_install_at_once(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    details = {finding["part"]: finding["detail"] for finding in json.loads(cli("doctor", "--json").stdout)}
    wanted = {"container": "bubblewrap", "gvisor": "runsc", "pull": "skopeo", "build": "buildah"}
    assert all(program in details[part] for part, program in wanted.items())
