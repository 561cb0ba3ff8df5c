"""Run one git command line."""

import importlib
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from dulwich.errors import ApplyDeltaError, FileFormatException

from workstead._errors import GitError
from workstead._fs.paths import to_text
from workstead._git.call import Call
from workstead._git.forms import Arguments
from workstead._git.settings import require_plain_environment

_MODULES = {
    "branch": ("branch",),
    "commit": ("commit",),
    "diff": ("diff",),
    "log": ("log", "show", "rev-parse"),
    "network": ("clone", "fetch", "pull", "push"),
    "reset": ("reset",),
    "setup": ("init", "config", "remote"),
    "staging": ("add", "rm"),
    "status": ("status", "ls-files"),
    "switching": ("checkout", "switch", "restore"),
}

# What the parsers raise on bytes that are not what git wrote.
_DAMAGE = (AssertionError, IndexError, KeyError, ValueError, OverflowError, struct.error, zlib.error)


def run(call: Call, arguments: Arguments) -> int:
    """Raises `GitError` where git would fail with a message. The caller must then drop what it staged."""
    module = next(name for name, commands in _MODULES.items() if arguments.command in commands)
    command = getattr(importlib.import_module(f"workstead._git.commands.{module}"), arguments.command.replace("-", "_"))
    with session(call, arguments):
        exit_code: int = command(call, arguments) or 0
    return exit_code


@contextmanager
def session(call: Call, arguments: Arguments, *, enter: bool = True) -> Iterator[None]:
    """`enter` follows `-C`, which a continued call has done already."""
    require_plain_environment(call)
    call.settings, call.quiet = arguments.settings, "--quiet" in arguments
    for directory in (".", *filter(None, arguments.directories if enter else ())):
        spot = call.view.starting_at(call.cwd).locate(directory)
        if not spot.node.is_dir:
            raise GitError(f"cannot change to '{to_text(spot.path)}': Not a directory")
        call.cwd = spot.path
    try:
        yield
    except (*_DAMAGE, ApplyDeltaError, FileFormatException) as error:
        raise GitError(f"the repository is damaged ({type(error).__name__}). `git fsck` says more") from error
    finally:
        if repo := call.__dict__.get("repo"):
            repo.objects.close()
