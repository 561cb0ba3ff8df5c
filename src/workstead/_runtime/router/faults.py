"""The forms that the engine is known to get silently wrong. With no container to take them, `auto` refuses them."""

import re
from collections.abc import Callable, Collection

from workstead._runtime.router.skim import likely_commands

_LONGEST_RANGE = 10_000
_RANGE = re.compile(r"\{(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})\}")
_QUOTED = re.compile(r"""\\.|'[^']*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)


def _has(words: list[str], letter: str, long: str) -> bool:
    return any(word == long or (re.fullmatch(r"-[A-Za-z]+", word) and letter in word) for word in words)


def _excludes_a_directory(words: list[str]) -> bool:
    names = re.findall(r"""(?:^| )(?:-g|--i?glob)[ =]?['"\\]?!(\S+)""", " ".join(words))
    return any("*" not in name and "." not in name[1:] for name in names)


# For each program, a test of its arguments as they were written, and what the engine then does.
_FAULTS: dict[str, tuple[Callable[[list[str]], object], str]] = {
    "grep": (
        lambda words: (
            _has(words, "P", "--perl-regexp")
            and _has(words, "z", "--null-data")
            and _has(words, "o", "--only-matching")
        ),
        "grep -Pzo does not always find what GNU's does",
    ),
    "ln": (lambda words: not _has(words, "s", "--symbolic"), "ln without -s makes a symbolic link, not a hard one"),
    "printf": (
        lambda words: re.search(r"\\x0{1,2}(?![0-9a-fA-F])", " ".join(words)),
        r"printf drops the byte \x00",
    ),
    "rg": (_excludes_a_directory, "rg -g '!dir' does not leave the directory out"),
}


def known_fault(source: str, custom: Collection[str] = ()) -> str | None:
    for words in likely_commands(source):
        program = words[0].strip("'\"\\")
        if program in _FAULTS and program not in custom and _FAULTS[program][0](words[1:]):
            return _FAULTS[program][1]
        for word in words:
            for first, last in _RANGE.findall(_QUOTED.sub(" ", word)) if "{" in word else ():
                if abs(int(last) - int(first)) >= _LONGEST_RANGE:
                    return f"a range in braces of more than {_LONGEST_RANGE:,} numbers is not expanded"
    return None
