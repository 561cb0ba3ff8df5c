"""`find`, in the forms that the router proves. It lists in order of name."""

import fnmatch
import re
import sys
from collections.abc import Callable

from workstead._fs.volume import Spot
from workstead._runtime.job import UnforeseenError
from workstead._runtime.router.find import DEPTHS, split_roots
from workstead._runtime.router.paths import last_name
from workstead._worker.guard import LOOKALIKES
from workstead.backends._shell.programs.call import Answer, ProgramCall

_Test = Callable[[bytes, bytes, int], object]  # given a path as it is printed, its last name, and its mode
_KINDS = {"d": 0o04, "f": 0o10}


def run(call: ProgramCall) -> Answer:
    roots, words = split_roots(call.args)
    depths = {"-mindepth": 0, "-maxdepth": sys.maxsize}
    while words and words[0] in DEPTHS:
        depths[words[0]] = int(words[1])
        del words[:2]
    test = _either(words[::-1]) if words else lambda path, name, mode: True
    output, errors = bytearray(), b""
    for root in roots or ["."]:
        try:
            mode = (top := call.locate(root)).node.mode
        except OSError as error:
            errors += call.complaint("\N{LEFT SINGLE QUOTATION MARK}{}\N{RIGHT SINGLE QUOTATION MARK}", root, error)
            continue
        _require_plain(call, top.given)
        found = _beneath(call, top, test, depths["-mindepth"], depths["-maxdepth"]) if top.node.is_dir else []
        found.sort(key=lambda path: path.replace(b"/", b"\0"))
        if depths["-mindepth"] == 0 and test(top.given, last_name(root).encode(), mode):
            found.insert(0, top.given)
        output += b"\n".join([*found, b""])
        call.check_output(len(output))
    return int(bool(errors)), bytes(output), errors


def _beneath(call: ProgramCall, top: Spot, test: _Test, least: int, most: int) -> list[bytes]:
    found, level, depth, size = [], [top], 0, 0
    while level and (depth := depth + 1) <= most:
        folders, level = level, []
        for folder, listing in zip(folders, call.view.listings(folders), strict=True):
            call.check_alive()
            _require_plain(call, names := b"/".join(listing))
            prefix = folder.given.removesuffix(b"/") + b"/"
            call.check_output(size := size + len(names) + len(prefix) * len(listing))
            for name, node in listing.items():
                if depth >= least and test(path := prefix + name, name, node.mode):
                    found.append(path)
                if node.mode >> 12 == _KINDS["d"]:
                    level.append(call.view.enter(folder, name, node))
    return found


def _require_plain(call: ProgramCall, names: bytes) -> None:
    if not names.decode(errors="surrogateescape").isprintable():
        raise UnforeseenError("a file name holds control characters or bytes that are not UTF-8")
    if "-iname" in call.args and any(odd in names for odd in LOOKALIKES):
        raise UnforeseenError("a file name has a letter with unusual cases")


def _either(words: list[str]) -> _Test:
    """This and the next two take an expression off the end of `words`, which are in reverse."""
    first = _both(words)
    if words[-1:] != ["-o"]:
        return first
    words.pop()
    rest = _either(words)
    return lambda path, name, mode: first(path, name, mode) or rest(path, name, mode)


def _both(words: list[str]) -> _Test:
    first = _one(words)
    if not words or words[-1] in ("-o", ")"):
        return first
    if words[-1] == "-a":
        words.pop()
    rest = _both(words)
    return lambda path, name, mode: first(path, name, mode) and rest(path, name, mode)


def _one(words: list[str]) -> _Test:
    word = words.pop()
    if word in ("!", "-not"):
        inner = _one(words)
        return lambda path, name, mode: not inner(path, name, mode)
    if word == "(":
        inner = _either(words)
        words.pop()
        return inner
    if word == "-type":
        kind = _KINDS[words.pop()]
        return lambda path, name, mode: mode >> 12 == kind
    # The only wildcard is `*`, which fnmatch translates so that it never backtracks far.
    matches = re.compile(fnmatch.translate(words.pop()).encode(), re.IGNORECASE if word == "-iname" else 0).match
    return (lambda path, name, mode: matches(path)) if word == "-path" else lambda path, name, mode: matches(name)
