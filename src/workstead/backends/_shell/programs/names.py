"""`mv`, `cp`, `rmdir` and `chmod`, in the forms that the router proves. Every failure is left to GNU to word."""

import posixpath
import stat
from collections.abc import Iterator

from workstead._fs import operations
from workstead._fs.paths import is_within
from workstead._fs.volume import Spot
from workstead._runtime.job import UnforeseenError
from workstead.backends._shell.file_calls import require_ordinary
from workstead.backends._shell.programs.call import Answer, ProgramCall

_UNMASKED = 0o755  # the umask is 022 on every backend
_BITS = {"u": 0o700, "g": 0o070, "o": 0o007, "a": 0o777, "r": 0o444, "w": 0o222, "x": 0o111}


def mv(call: ProgramCall) -> Answer:
    _, operands = call.options("f")
    for source, target in _pairs(call, operands):
        _require_elsewhere(call, source)
        if source.path.split(b"/")[1] != target.path.split(b"/")[1]:
            raise UnforeseenError("it moves between file systems")
        if target.found is not None and target.found.is_dir:
            raise UnforeseenError("it replaces a directory")
        operations.rename(call.view, source.given, target.given)
    return 0, b"", b""


def cp(call: ProgramCall) -> Answer:
    options, operands = call.options("r")
    for source, target in _pairs(call, operands):
        if source.node.is_dir and "-r" not in options:
            raise UnforeseenError("it copies a directory without -r")
        operations.copy(call.view, source.given, target.given)
        if target.found is None:
            copy = call.view.locate(target.path)
            for spot in [copy, *(call.view.descendants(copy) if copy.node.is_dir else ())]:
                call.check_alive()
                if not spot.node.is_link:
                    require_ordinary(spot)
                    call.view.set_mode(spot, spot.node.mode & _UNMASKED)
    return 0, b"", b""


def rmdir(call: ProgramCall) -> Answer:
    for path in call.args:
        spot = call.locate(path)
        _require_elsewhere(call, spot)
        if not spot.node.is_dir:
            raise UnforeseenError(f"{path} is not a directory")
        operations.remove(call.view, path)
    return 0, b"", b""


def chmod(call: ProgramCall) -> Answer:
    change, *paths = call.args
    for path in paths:
        spot = call.locate(path)
        mode = int(change, 8) if change.isdigit() else _changed(stat.S_IMODE(spot.node.mode), change)
        if spot.node.is_dir and mode & 0o700 != 0o700:
            raise UnforeseenError("it shuts the owner out of a directory")
        if mode != stat.S_IMODE(spot.node.mode):
            call.view.set_mode(spot, mode)
    return 0, b"", b""


def _changed(mode: int, change: str) -> int:
    who, _, what = change.replace("-", "+").partition("+")
    bits = sum({_BITS[letter] for letter in what})
    if "a" not in who:
        bits &= sum({_BITS[letter] for letter in who}) or _UNMASKED
    return mode | bits if "+" in change else mode & ~bits


def _pairs(call: ProgramCall, operands: list[str]) -> Iterator[tuple[Spot, Spot]]:
    *sources, destination = operands
    node = call.locate(destination).found
    is_folder = node is not None and node.is_dir
    names = [posixpath.basename(path.rstrip("/")) for path in sources]
    if len(set(names)) < len(names) or (len(names) > 1 and not is_folder):
        raise UnforeseenError("several files would get one name")
    for path, name in zip(sources, names, strict=True):
        call.check_alive()
        source = call.locate(path)
        target = call.locate(posixpath.join(destination, name) if is_folder else destination)
        if target.found is not None and (target.found.ino == source.node.ino or target.found.links > 1):
            raise UnforeseenError("its target is its source, or has several names")
        yield source, target


def _require_elsewhere(call: ProgramCall, spot: Spot) -> None:
    if is_within(call.cwd.encode(), spot.path):
        raise UnforeseenError("it takes away its own working directory")
