"""Programs of our own, which run in the host's process over the job's files.

Each is a function from a `ProgramCall` to an `Answer`. Nothing can kill one, so its work must be bounded by the
size of what it reads, and its loops must call `check_alive`. That is why regular expressions stay in the engine.
"""

import importlib
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, cast

from workstead._runtime.job import UnforeseenError
from workstead.backends._shell.programs.call import Answer, ProgramCall, UncoveredError


class Entry(NamedTuple):
    function: str  # "module:name", imported on first use
    live: bool = False  # it also serves scripts that are not proved, in place of the engine's version


_HERE = __name__
PROGRAMS = {
    "[": Entry(f"{_HERE}.small:test"),
    "artifacts": Entry(f"{_HERE}.artifacts:run", live=True),
    "basename": Entry(f"{_HERE}.small:basename"),
    "cat": Entry(f"{_HERE}.streams:cat"),
    "chmod": Entry(f"{_HERE}.names:chmod"),
    "cp": Entry(f"{_HERE}.names:cp"),
    "curl": Entry(f"{_HERE}.curl:run", live=True),
    "diff": Entry(f"{_HERE}.diff:run", live=True),
    "dirname": Entry(f"{_HERE}.small:dirname"),
    "echo": Entry(f"{_HERE}.small:echo"),
    "false": Entry(f"{_HERE}.small:false"),
    "find": Entry(f"{_HERE}.find:run"),
    "git": Entry(f"{_HERE}.git:run", live=True),
    "head": Entry(f"{_HERE}.lines:head"),
    "http": Entry(f"{_HERE}.offline:decline", live=True),
    "ls": Entry(f"{_HERE}.ls:run", live=True),
    "mv": Entry(f"{_HERE}.names:mv"),
    "nl": Entry(f"{_HERE}.lines:nl"),
    "printf": Entry(f"{_HERE}.small:printf"),
    "pwd": Entry(f"{_HERE}.small:pwd"),
    "rm": Entry(f"{_HERE}.rm:run", live=True),
    "rmdir": Entry(f"{_HERE}.names:rmdir"),
    "sed": Entry(f"{_HERE}.sed:run", live=True),
    "tail": Entry(f"{_HERE}.lines:tail"),
    "tee": Entry(f"{_HERE}.streams:tee", live=True),
    "test": Entry(f"{_HERE}.small:test"),
    "touch": Entry(f"{_HERE}.touch:run", live=True),
    "tr": Entry(f"{_HERE}.streams:tr"),
    "true": Entry(f"{_HERE}.small:true"),
    "wc": Entry(f"{_HERE}.streams:wc"),
    "wget": Entry(f"{_HERE}.offline:decline", live=True),
}
# By its path, a command would otherwise be the engine's own.
PROGRAMS |= {f"{folder}/{name}": PROGRAMS[name] for folder in ("/bin", "/usr/bin") for name in ("curl", "http", "wget")}


@cache
def _loaded(function: str) -> Callable[[ProgramCall], Answer]:
    module, _, name = function.partition(":")
    return cast(Callable[[ProgramCall], Answer], getattr(importlib.import_module(module), name))


def run_program(call: ProgramCall) -> Answer:
    """Raises `UnforeseenError` if the call is exact, and otherwise only `UncoveredError`."""
    function = _loaded(PROGRAMS[call.name].function)
    try:
        return function(call)
    except UncoveredError:
        raise
    except (OSError, UnforeseenError) as error:
        cause = error.strerror if isinstance(error, OSError) else str(error)
        if call.exact:
            raise UnforeseenError(f"{call.name} cannot be sure of its answer ({cause})") from None
        subject = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
        return 1, b"", f"{call.name}: {subject}{cause}\n".encode(errors="surrogateescape")
