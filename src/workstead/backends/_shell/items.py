"""The commands that `xargs` and `find -exec` make of their items."""

from collections.abc import Iterator

from workstead._runtime.job import UnforeseenError
from workstead._runtime.router.form import Call
from workstead._runtime.router.launchers import ITEM

# Past 128 KiB they start another command, at a point that depends on the system.
_LONGEST_COMMAND = 120_000
_MOST_INPUT = 1_000_000


def for_xargs(call: Call, data: bytes) -> Iterator[list[str]]:
    if len(data) > _MOST_INPUT:
        raise UnforeseenError("xargs reads more than 1 MB")
    text = data.decode(errors="surrogateescape")
    if any(quote in text for quote in "'\"\\") or not text.replace("\n", "").replace("\t", "").isprintable():
        raise UnforeseenError("xargs reads quotes or unusual characters")
    if "-I" in call.flags:
        return _each(call.operands, [line.lstrip() for line in text.split("\n") if line.strip()])
    found = text.split()
    size = int(call.values("-n")[-1]) if "-n" in call.flags else len(found) + 1
    starts = range(0, len(found) or "-r" not in call.flags, size)
    return (_fitting([*call.operands, *found[start : start + size]]) for start in starts)


def for_find(call: Call, data: bytes) -> Iterator[list[str]]:
    found = data.decode().split("\n")[:-1]
    if call.values("-exec") == [";"]:
        return _each(call.launched, found)
    return iter([_fitting([*call.launched[:-1], *found])] if found else [])


def _each(command: list[str], found: list[str]) -> Iterator[list[str]]:
    for item in found:
        _fitting([item] * sum(word.count(ITEM) for word in command))
        yield _fitting([word.replace(ITEM, item) for word in command])


def _fitting(words: list[str]) -> list[str]:
    if sum(len(word.encode()) + 1 for word in words) > _LONGEST_COMMAND:
        raise UnforeseenError("it makes a very long command")
    return words
