"""The forms that the engine is known to get silently wrong. With no container to take them, `auto` refuses them."""

import re
from collections.abc import Callable, Collection
from itertools import combinations

from workstead._runtime.router.skim import likely_commands

_LONGEST_RANGE = 10_000
_RANGE = re.compile(r"\{(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})\}")
_QUOTED = re.compile(r"""\\.|'[^']*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)


def _has(words: list[str], letter: str, long: str) -> bool:
    return any(word == long or (re.fullmatch(r"-[A-Za-z]+", word) and letter in word) for word in words)


def _excludes_a_directory(words: list[str]) -> bool:
    names = re.findall(r"""(?:^| )(?:-g|--i?glob)[ =]?['"\\]?!(\S+)""", " ".join(words))
    return any("*" not in name and "." not in name[1:] for name in names)


def _makes_a_hard_link(words: list[str]) -> bool:
    return any(not word.startswith("-") for word in words) and not _has(words, "s", "--symbolic")


def _prefers_a_shorter_match(words: list[str]) -> bool:
    """Whether, in an `s` command, an alternative begins with an earlier one."""
    for pattern in re.findall(r"\bs/((?:[^/\\]|\\.){0,1000}+)/", " ".join(words)[:100_000]):
        for group in re.split(r"\\?[()]", pattern):
            choices = re.split(r"\\?\|", group)
            if any(
                later != first and later.startswith(first) for first, later in combinations(choices[:50], 2) if first
            ):
                return True
    return False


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
    "ln": (_makes_a_hard_link, "ln without -s makes a symbolic link, not a hard one"),
    "printf": (
        lambda words: re.search(r"\\x0{1,2}(?![0-9a-fA-F])", "".join(words[:1])),
        r"printf drops the byte \x00",
    ),
    "rg": (_excludes_a_directory, "rg -g '!dir' does not leave the directory out"),
    "sed": (_prefers_a_shorter_match, "sed takes the first alternative that matches, where GNU's takes the longest"),
}


def known_fault(source: str, custom: Collection[str] = ()) -> str | None:
    for words in likely_commands(source):
        program = words[0].strip("'\"\\").rpartition("/")[2]
        if program in _FAULTS and program not in custom and _FAULTS[program][0](words[1:]):
            return _FAULTS[program][1]
        for word in words:
            for first, last in _RANGE.findall(_QUOTED.sub(" ", word)) if "{" in word else ():
                if abs(int(last) - int(first)) >= _LONGEST_RANGE:
                    return f"a range in braces of more than {_LONGEST_RANGE:,} numbers is not expanded"
    return None
