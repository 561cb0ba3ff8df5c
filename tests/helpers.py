"""What several test modules share."""

import glob
import os
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from workstead.backends import Container, Shell

PROGRAM = str(Path(sys.executable).with_name("workstead"))
ON_FUSE = [Shell(), Container(channel="fuse")]

on_both_channels = pytest.mark.parametrize("backends", [None, ON_FUSE], ids=["directory", "fuse"])
on_fuse = pytest.mark.parametrize("backends", [ON_FUSE], ids=["fuse"])


def cli(*arguments, **options):
    options = options or {"stdin": subprocess.DEVNULL}
    return subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, timeout=120, **options)


def eventually(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "it never came true"
        time.sleep(0.01)
    return value


def descendants(pid=None):
    """The command line of each live process beneath this one, by pid."""
    found, waiting = {}, [pid or os.getpid()]
    while waiting:
        for listing in glob.glob(f"/proc/{waiting.pop()}/task/*/children"):  # pathlib's raises if one ends meanwhile
            try:
                for child in map(int, Path(listing).read_text().split()):
                    found[child] = Path(f"/proc/{child}/cmdline").read_text()
                    waiting.append(child)
            except OSError:
                continue
    return found


def container_processes(pid=None):
    return {child: line for child, line in descendants(pid).items() if "supervisor.py" in line}


def stored_tree(ws, top="/workspace"):
    """Each path beneath `top`, with its kind, mode, link count and content."""
    found = {}
    for folder, directories, files in ws.fs.walk(top):
        for name in directories + files:
            path = f"{folder}/{name}"
            entry = ws.fs.stat(path, follow_symlinks=False)
            content = ws.fs.read_bytes(path) if entry.is_file else ws.fs.readlink(path) if entry.is_symlink else None
            found[path[len(top) + 1 :]] = (entry.kind, entry.mode, entry.links, content)
    return found


def real_tree(top):
    """The same for a real directory."""
    found = {}
    for folder, directories, files in os.walk(top):
        for name in directories + files:
            path = Path(folder, name)
            status = path.lstat()
            if path.is_symlink():
                entry = ("symlink", 0o777, status.st_nlink, os.readlink(path))
            elif path.is_dir():
                entry = ("directory", stat.S_IMODE(status.st_mode), 1, None)
            else:
                entry = ("file", stat.S_IMODE(status.st_mode), status.st_nlink, path.read_bytes())
            found[str(path.relative_to(top))] = entry
    return found


def folder_of(home, name="acme/test"):
    return home / "workspaces" / name
