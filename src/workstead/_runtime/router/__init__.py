"""Decide, from its text alone, whether a script is one that the shell isolate runs exactly as bash does.

`parser` reads the script, `table` is the allow-list, and `proof` holds each command and pipeline to it, noting the
conditions on data that only running it can settle.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from workstead._runtime.router.environment import check_environment
from workstead._runtime.router.form import UnprovedError
from workstead._runtime.router.parser import parse
from workstead._runtime.router.proof import Proof


class Verdict(NamedTuple):
    obstacle: str | None  # the first thing in it that is not proved; None if all is
    programs: frozenset[str]  # the programs it names, as far as they can be told
    reads_input: bool  # whether it might read the run's standard input
    proof: Proof | None = None  # how to run it, if there is no obstacle


def inspect(source: str, env: Mapping[str, str], custom: Collection[str] = ()) -> Verdict:
    """`env` holds the variables that the caller set. The `custom` commands count as proved."""
    try:
        pipelines = parse(source)
    except UnprovedError as why:
        return Verdict(str(why), _custom_commands(source, custom), True)
    programs = frozenset(command.words[0] for _, commands in pipelines for command in commands)
    try:
        proof = Proof(pipelines, custom)
        check_environment(env)
    except UnprovedError as why:
        return Verdict(str(why), programs | _custom_commands(source, custom), True)
    return Verdict(None, frozenset(proof.programs()), proof.reads_input, proof)


def _custom_commands(source: str, custom: Collection[str]) -> frozenset[str]:
    if not any(name in source for name in custom):
        return frozenset()
    from workstead._runtime.router.skim import likely_programs

    return frozenset(custom).intersection(likely_programs(source))
