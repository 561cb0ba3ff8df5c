"""The forms of find: tests of names and types, joined in the usual ways, and a final `-exec`."""

from collections.abc import Callable
from itertools import takewhile

from workstead._runtime.router.form import Call, is_count, is_glob, shown
from workstead._runtime.router.launchers import ITEM, inherit_for_items

DEPTHS = ("-maxdepth", "-mindepth")
TESTS: dict[str, Callable[[str], bool]] = {
    "-name": lambda pattern: is_glob(pattern) and "/" not in pattern,
    "-iname": lambda pattern: is_glob(pattern) and "/" not in pattern and pattern.isascii(),
    "-path": lambda pattern: is_glob(pattern) and not pattern.endswith("/"),
    "-type": lambda kind: kind in ("d", "f"),
}
_MOST_WORDS = 100


def check_find(call: Call) -> None:
    if len(call.operands) > _MOST_WORDS:
        raise call.unproved("with so many arguments")
    if "-exec" in call.operands:
        _check_exec(call)
    call.paths, words = split_roots(call.operands)
    while len(words) > 1 and words[0] in DEPTHS and is_count(words[1]):
        del words[:2]
    call.walks = True
    open_groups, wants_test = 0, bool(words)
    rest = iter(words)
    for word in rest:
        if word in TESTS:
            if not TESTS[word](value := next(rest, "")):
                raise call.unproved(f"{word} {shown(value)}")
            wants_test = False
        elif word in ("!", "-not", "("):
            open_groups += word == "("
            wants_test = True
        elif word in ("-o", "-a") and not wants_test:
            wants_test = True
        elif word == ")" and open_groups and not wants_test:
            open_groups -= 1
        else:
            raise call.unproved(f"with {shown(word)} there")
    if open_groups or wants_test:
        raise call.unproved("with an unfinished expression")


def split_roots(words: list[str]) -> tuple[list[str], list[str]]:
    """The places to search, and the words after them."""
    roots = list(takewhile(lambda word: not word.startswith(("-", "!", "(", ")", ",")), words))
    return roots, words[len(roots) :]


def _check_exec(call: Call) -> None:
    """Leave the search in the operands, and the word that ends the command as the value of the option."""
    index = call.operands.index("-exec")
    search, (*command, end) = call.operands[:index], call.operands[index:]
    del command[:1]
    is_batch = end == "+" and command[-1:] == [ITEM] and not any(ITEM in word for word in command[:-1])
    if not command or not (is_batch or end == ";") or ";" in command or "+" in command:
        raise call.unproved("with anything after its -exec")
    depth = 0
    for word in search:
        depth += (word == "(") - (word == ")")
        if word == "-o" and not depth:
            raise call.unproved("-exec after -o")
    call.operands, call.options = search, [("-exec", end)]
    call.launched, call.check_launched = command, _check_executed


def _check_executed(call: Call, inner: Call) -> None:
    """The search is finished before the first command starts, which must make no difference."""
    inherit_for_items(call, inner)
    words = call.operands
    only_files = any(
        words[index : index + 2] == ["-type", "f"]
        and words[:index].count("(") == words[:index].count(")")
        and not {"!", "-not"}.intersection(words[index - 1 : index])
        for index in range(len(words))
    )
    in_place = inner.program in ("chmod", "rm", "sed") and inner.paths == [ITEM]
    if inner.changes and not (only_files and in_place and len(call.paths) < 2):
        raise call.unproved(f"-exec {inner.program} on anything but the files of one tree")
