"""Decide, from its text alone, whether a script is one that the shell isolate runs exactly as bash does."""

from collections.abc import Collection, Mapping
from typing import NamedTuple


class Verdict(NamedTuple):
    obstacle: str | None  # the first thing in it that is not proved; None if all is
    programs: frozenset[str]  # the programs it names, as far as they can be told
    reads_input: bool  # whether it might read the run's standard input


def inspect(source: str, env: Mapping[str, str], custom: Collection[str] = ()) -> Verdict:
    """`env` holds the variables that the caller set. The `custom` commands count as proved."""
    return Verdict("no form is on the allow-list", frozenset(custom).intersection(source.split()), True)
