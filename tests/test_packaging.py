"""What users install, tried where the checkout cannot help. pip fetches the dependencies from its index."""

import json
import os
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

import workstead

ROOT = Path(__file__).parent.parent

MAIN_JOB = """
import importlib.resources, sys
import workstead

assert workstead.__file__.startswith(sys.prefix), workstead.__file__
assert importlib.resources.files(workstead).joinpath("py.typed").is_file()
with workstead.open("acme/installed") as ws:
    ws.fs.write_text("sum.py", "open('answer.txt', 'w').write(str(6 * 7))")
    for command in ("python sum.py && echo ran", "cat answer.txt"):
        result = ws.run(command)
        print(result.backend, result.stdout.strip(), result.stderr)
    assert "42" in ws.tools.call("read", {"path": "answer.txt"}).text
    assert ws.run("export default Buffer.from('ab').length", backend="javascript").value == 2
    try:
        print(ws.run("6 * 7", backend="python").value)
    except workstead.UnavailableError as error:
        print("needs" * ("[python]" in str(error)), "extra")
"""

WITHOUT_CONTAINER = """
import json
import workstead, workstead.aio

with workstead.open("acme/laptop") as ws:
    ws.fs.write_text("note.txt", "hello\\n")
    result = ws.run("tr a-z A-Z < note.txt > loud.txt; cat note.txt")
    try:
        ws.run("touch ran", backend="container")
    except workstead.UnavailableError as error:
        print(json.dumps([result.backend, result.stdout, ws.fs.read_text("loud.txt"), ws.fs.listdir("."), str(error)]))
"""

POSE_AS_MACOS = """
import os, select, sys, sysconfig

sysconfig.get_config_vars()  # these are found by the platform's name
sys.platform = "darwin"
for linux_only in ("O_PATH", "O_TMPFILE", "eventfd", "fdatasync", "memfd_create", "pidfd_open", "pipe2"):
    vars(os).pop(linux_only, None)
del select.epoll
"""


def output_of(*command, cwd, **env):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
    done = subprocess.run(command, cwd=cwd, env=inherited | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    """Built by way of the sdist, so that a file missing from either shows."""
    output_of(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    [built] = folder.glob("*.whl")
    return built


def git_url(folder):
    settings = {"GIT_CONFIG_GLOBAL": os.devnull}
    output_of("git", "init", "--bare", cwd=folder, **settings)
    git = ["git", f"--git-dir={folder}", f"--work-tree={ROOT}", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    output_of(*git, "add", "--all", cwd=ROOT, **settings)
    output_of(*git, "commit", "--message", "The working tree", cwd=ROOT, **settings)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_it_installs_and_works_outside_the_checkout(package, tmp_path, tmp_path_factory):
    requirement = package(tmp_path_factory.mktemp("package"))
    venv.create(tmp_path / "venv", symlinks=True)
    python, command_line = tmp_path / "venv/bin/python", tmp_path / "venv/bin/workstead"
    pip = [sys.executable, "-m", "pip", "--python", python]
    output_of(*pip, "install", "--constraint", ROOT / "constraints.txt", requirement, cwd=tmp_path)

    assert output_of(python, "-c", MAIN_JOB, cwd=tmp_path).split() == [
        "container",
        "ran",
        "shell",
        "42",
        "needs",
        "extra",
    ]
    output_of(*pip, "install", "--constraint", ROOT / "constraints.txt", "workstead[python]", cwd=tmp_path)
    assert output_of(python, "-c", MAIN_JOB, cwd=tmp_path).split()[-1] == "42"
    assert output_of(command_line, "exec", "acme/installed", "cat answer.txt", cwd=tmp_path) == "42"
    assert "acme/installed" in output_of(command_line, "list", cwd=tmp_path)
    [installed] = tmp_path.glob("venv/lib/*/site-packages/workstead/_server/console")
    assert sorted(os.listdir(installed)) == sorted(os.listdir(ROOT / "src/workstead/_server/console"))


def test_the_extra_all_includes_every_other():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    ours = [requirement for requirement in map(Requirement, extras["all"]) if requirement.name == "workstead"]

    assert {extra for requirement in ours for extra in requirement.extras} == set(extras) - {"all"}


def test_every_dependency_is_pinned_to_a_plain_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    pins = {canonicalize_name(name): Version(pinned) for name, pinned in pins.items()}

    for wanted in (Requirement(line) for group in groups for line in group):
        if wanted.name != "workstead" and (wanted.marker is None or wanted.marker.evaluate()):
            pinned = pins.get(canonicalize_name(wanted.name))
            assert pinned and pinned in wanted.specifier, f"{wanted} is not pinned. Run `make constraints`."


def test_the_package_and_its_metadata_agree_on_the_version():
    assert workstead.__version__ == version("workstead")


@pytest.mark.parametrize(
    ("prelude", "remedy"),
    [("", "apt install bubblewrap"), (POSE_AS_MACOS, "Linux virtual machine")],
    ids=["linux", "macos"],
)
def test_files_and_the_shell_need_no_bubblewrap(prelude, remedy, tmp_path):
    printed = output_of(sys.executable, "-c", prelude + WITHOUT_CONTAINER, cwd=tmp_path, PATH=str(tmp_path))

    *answers, refusal = json.loads(printed)
    assert answers == ["shell", "hello\n", "HELLO\n", ["loud.txt", "note.txt"]]
    assert remedy in refusal
