"""Commands that move files in and out, and look at them."""

import os
import posixpath
import shutil
import stat
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, cast

from workstead._cli.command import (
    JSON,
    NAME,
    argument,
    command,
    print_json,
    printable,
    progress_line,
    say,
    working,
    workspace,
)
from workstead._errors import InvalidArgumentError, UnavailableError
from workstead._fs.files import Stat

if TYPE_CHECKING:
    from workstead._remote.files import RemoteFiles

_PATH = argument("path", metavar="PATH", nargs="?", default=".", help="in the workspace (default: /workspace)")
_TYPE_LETTERS = {"file": "-", "directory": "d", "symlink": "l", "other": "?"}


@command(
    "import",
    "bring a folder, an archive or a file into a workspace",
    NAME,
    argument(
        "source",
        metavar="SOURCE",
        help="a folder, a .tar, .tar.gz or .zip, any other file, an fsspec URL of one, or a git URL",
    ),
    _PATH,
)
def import_(options: Namespace) -> None:
    if options.source.startswith(("git@", "ssh://", "git://")):
        raise InvalidArgumentError("Only HTTP URLs are cloned. Give one, or clone it with git and import the folder.")
    with workspace(options, create=True) as ws, _plain_warnings(), progress_line("Imported") as progress:
        if _is_git_url(options.source):
            with working("Cloning"):
                ws.git.clone(options.source, options.path)
        else:
            ws.fs.import_from(options.source, options.path, progress=progress)


def _is_git_url(source: str) -> bool:
    """Any web address that does not name an archive."""
    from workstead._fs.transfer.entries import archive_kind

    is_web = source.startswith(("http://", "https://"))
    return is_web and not archive_kind(os.fsencode(source.partition("?")[0]))


@command(
    "export",
    "write a workspace's files to a folder or an archive",
    NAME,
    argument("destination", metavar="DESTINATION", help="a folder, or a name that ends in .tar, .tar.gz or .zip"),
    _PATH,
)
def export(options: Namespace) -> None:
    if options.destination == "-":
        raise InvalidArgumentError("export does not write to standard output. Name a folder or an archive, or use cat.")
    with workspace(options) as ws, _plain_warnings(), progress_line("Exported") as progress:
        ws.fs.export_to(options.destination, options.path, progress=progress)


@command("ls", "list a directory", NAME, _PATH, argument("-l", action="store_true", help="with details"), JSON)
def ls(options: Namespace) -> None:
    with workspace(options) as ws:
        folder = options.path if ws.fs.exists(options.path) and ws.fs.stat(options.path).is_dir else ""
        if folder and options.client:
            entries = cast("RemoteFiles", ws.fs)._entries(folder)
        else:
            names = ws.fs.listdir(folder) if folder else [options.path]
            entries = {name: ws.fs.stat(posixpath.join(folder, name), follow_symlinks=False) for name in names}
        links = [name for name, entry in entries.items() if entry.is_symlink and (options.l or options.json)]
        targets = {name: ws.fs.readlink(posixpath.join(folder, name)) for name in links}
    if options.json:
        print_json([{"name": name, **asdict(entry), "target": targets.get(name)} for name, entry in entries.items()])
        return
    for name, entry in entries.items():
        print(printable(_long_line(name, entry, targets.get(name)) if options.l else name))


@command("cat", "print files", NAME, argument("paths", metavar="PATH", nargs="+"))
def cat(options: Namespace) -> None:
    with workspace(options) as ws:
        for path in options.paths:
            with ws.fs.open(path, "rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)


@command(
    "put",
    "write one file from standard input or from the host",
    NAME,
    argument("path", metavar="PATH", help="in the workspace; its parents are made"),
    argument("source", metavar="FILE", nargs="?", default="-", help="default: standard input"),
)
def put(options: Namespace) -> None:
    if options.source != "-" and os.path.isdir(options.source):
        raise InvalidArgumentError(f"{options.source} is a folder, and put takes one file. Use `workstead import`.")
    if options.path.endswith("/"):
        raise InvalidArgumentError(f"{options.path} names a folder. End it with the name that the file should have.")
    with (
        nullcontext(sys.stdin.buffer) if options.source == "-" else open(options.source, "rb") as source,
        workspace(options, create=True) as ws,
    ):
        with ws.fs.open(options.path, "wb") as file:
            shutil.copyfileobj(source, file)
        if options.source != "-" and (executable := os.fstat(source.fileno()).st_mode & 0o111):
            ws.fs.chmod(options.path, ws.fs.stat(options.path).mode | executable)


@command(
    "publish",
    "print a signed, expiring link to a file as it is now",
    NAME,
    argument("path", metavar="PATH", help="in the workspace"),
    argument("--expires", metavar="S", type=float, default=3600, help="seconds, up to a week (default: 3600)"),
)
def publish(options: Namespace) -> None:
    if not (options.client or os.environ.get("WORKSTEAD_PUBLISH_TO")):
        raise UnavailableError(
            "A link needs something to serve it. Give --server, or set $WORKSTEAD_PUBLISH_TO to s3://BUCKET/PREFIX."
        )
    with workspace(options) as ws, working("Publishing"):
        link = ws.publish(options.path, options.expires)
    print(link)


def _long_line(name: str, entry: Stat, target: str | None) -> str:
    mode = _TYPE_LETTERS[entry.kind] + stat.filemode(entry.mode)[1:]
    changed = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.mtime))
    return f"{mode} {entry.size:>11} {changed} {name}" + (f" -> {target}" if target else "")


@contextmanager
def _plain_warnings() -> Iterator[None]:
    with warnings.catch_warnings(record=True, action="always") as raised:
        yield
    for warning in raised:
        say(str(warning.message))
