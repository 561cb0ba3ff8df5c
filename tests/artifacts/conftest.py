import os
import subprocess

import pytest

import workstead


def git(folder, *arguments):
    """Real git."""
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", "-C", folder, *arguments], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def subjects(folder, revision="HEAD"):
    """Newest first, once `git fsck` has passed."""
    git(folder, "fsck", "--full", "--strict")
    return git(folder, "log", "--format=%s", revision).split("\n")


def push_text(ws, text, folder="out", **options):
    ws.fs.write_text(f"{folder}/file", text)
    return ws.artifacts.push("site", folder, message=text, **options)


def shell(ws, script, backend="auto"):
    result = ws.run(script, backend=backend)
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.fixture
def site(ws, home):
    """Where the empty artifact `site` is stored."""
    ws.artifacts.create("site")
    return home / "artifacts/acme/site"


@pytest.fixture
def other():
    with workstead.open("acme/other") as workspace:
        yield workspace
