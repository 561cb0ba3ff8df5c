"""Hold a parsed script to the allow-list.

The engine never sees the script. It is run one command at a time, each to its end, so what is proved here is that
each command is on the list, and that bash's running those of a pipeline together could make no difference.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from workstead._runtime.router.environment import check_environment
from workstead._runtime.router.form import Call, UnprovedError, shown
from workstead._runtime.router.options import read_call
from workstead._runtime.router.parser import Command, Pipeline, Wildcard, parse
from workstead._runtime.router.paths import check_path, last_name
from workstead._runtime.router.table import PROGRAMS

NOWHERE = "/dev/null"

_STREAMS = {"<": 0, "<<": 0, "<<-": 0, "<<<": 0, ">": 1, ">>": 1, "1>": 1, "1>>": 1, "2>": 2, "2>>": 2, "2>&": 2}
_WHITE_SPACE = str.maketrans("\t\n", "  ")
_DEEPEST = 4
_LONGEST_PIPELINE = 32


class Step:
    """A proved command, and where its streams lead."""

    def __init__(self, command: Command, custom: Collection[str], depth: int) -> None:
        self.words = command.words
        self.call = prove_call(command.words, custom, depth)
        self.env = command.assignments
        if self.env:
            check_environment(self.env)
        self.document: str | None = None
        self.source: str | None = None
        self.target: str | None = None
        self.appends = False
        # "onward" is where its output would have gone, had a later redirection not sent that elsewhere.
        self.errors: Literal["shown", "dropped", "with output", "onward"] = "shown"
        seen = set()
        for index, (operator, text) in enumerate(command.redirections):
            stream = _STREAMS.get(operator)
            if stream is None or (stream == 2 and text != ("1" if operator == "2>&" else NOWHERE)):
                raise UnprovedError(f"the redirection {shown(operator + text)} is not on the allow-list")
            if stream in seen:
                raise UnprovedError("it redirects one stream twice")
            seen.add(stream)
            if stream == 2:
                self.errors = "dropped" if text == NOWHERE else "with output"
            elif operator.startswith("<<"):
                self.document = text + "\n" if operator == "<<<" else text
            elif stream == 0:
                self.source = _file(text)
            else:
                self.target, self.appends = _file(text), operator.endswith(">>")
                self.errors = "onward" if ["2>&", "1"] in command.redirections[:index] else self.errors

    @property
    def takes_input(self) -> bool:
        """Whether it reads the input that it inherits."""
        return self.call.reads_input and self.source is None and self.document is None


class Proof:
    """Raises `UnprovedError` unless every part of the script is on the allow-list."""

    def __init__(self, pipelines: list[Pipeline], custom: Collection[str] = (), depth: int = 0) -> None:
        self.pipelines: list[tuple[str, list[Step]]] = []
        for joint, commands in pipelines:
            steps = [Step(command, custom, depth) for command in commands]
            check_pipeline(steps, [step.call for step in steps])
            self.pipelines.append((joint, steps))
        self.reads_input = any(steps[0].takes_input for _, steps in self.pipelines)

    @property
    def writes(self) -> bool:
        steps = (step for _, pipeline in self.pipelines for step in pipeline)
        return any(
            step.target not in (None, NOWHERE) or step.call.writes or (step.call.changes and step.call.program != "cd")
            for step in steps
        )

    def programs(self) -> Iterator[str]:
        for _, steps in self.pipelines:
            for step in steps:
                yield from step.call.programs


def prove_call(words: Sequence[str], custom: Collection[str] = (), depth: int = 0) -> Call:
    name = words[0]
    if name in custom:
        call = Call(name, [], list(words[1:]))
        call.reads_input = True
        return call
    if name not in PROGRAMS or isinstance(name, Wildcard):
        raise UnprovedError(f"{shown(name)} is not on the allow-list")
    program = PROGRAMS[name]
    if not program.ours and not "".join(words).translate(_WHITE_SPACE).isprintable():
        raise UnprovedError(f"an argument of {name} has control characters")
    call = read_call(name, program, list(words[1:]))
    program.check(call)
    for path in call.paths:
        check_path(path)
    if call.launched or call.script is not None:
        _see_through(call, custom, depth)
    return call


def _see_through(call: Call, custom: Collection[str], depth: int) -> None:
    if depth >= _DEEPEST:
        raise call.unproved("within so many other programs")
    if call.script is not None:
        proof = Proof(parse(call.script), custom, depth + 1)
        if proof.reads_input:
            raise call.unproved("-c with a script that reads its input")
        call.programs += proof.programs()
        call.walks = call.changes = True
        return
    inner = prove_call(call.launched, custom, depth + 1)
    if inner.program in PROGRAMS and PROGRAMS[inner.program].builtin:
        raise call.unproved(f"running {inner.program}")
    call.programs += inner.programs
    call.check_launched(call, inner)


def check_pipeline(steps: list[Step], calls: list[Call]) -> None:
    """With wildcards, this is checked again once they are expanded."""
    if not any(step.target for step in steps) and not any(call.writes or call.changes for call in calls):
        return
    written = [path for step, call in zip(steps, calls, strict=True) for path in (step.target, *call.writes) if path]
    written = [path for path in written if path != NOWHERE]
    read = [path for step, call in zip(steps, calls, strict=True) for path in (step.source, *call.reads) if path]
    used = set(map(last_name, read))
    for path in written:
        if last_name(path) in used:
            raise UnprovedError(f"it may both read and write {shown(path)}, or write it twice")
        used.add(last_name(path))
    if written and any(call.reads_unnamed for call in calls):
        raise UnprovedError(f"it writes {shown(written[0])} while it reads files that it does not name")
    if len(steps) > _LONGEST_PIPELINE:
        raise UnprovedError("a very long pipeline changes files")
    if len(steps) > 1:
        _check_races(steps, calls)


def is_heard(steps: list[Step], calls: list[Call], index: int) -> bool:
    """Whether all that a command prints is read. If not, it may be killed as it prints, with its work half done."""
    later = range(index + 1, len(steps))
    return all(steps[other].takes_input and not calls[other].stops_early for other in later)


def _check_races(steps: list[Step], calls: list[Call]) -> None:
    listing = [
        call.walks or call.changes or any(isinstance(word, Wildcard) for word in step.words)
        for step, call in zip(steps, calls, strict=True)
    ]
    looking = [
        lists or call.paths or call.reads_unnamed or step.source or step.target not in (None, NOWHERE)
        for lists, step, call in zip(listing, steps, calls, strict=True)
    ]
    for index, (step, call) in enumerate(zip(steps, calls, strict=True)):
        if (call.writes or step.target not in (None, NOWHERE)) and any(listing[:index] + listing[index + 1 :]):
            raise UnprovedError("a pipeline writes a file while it lists or changes files")
        heard = is_heard(steps, calls, index)
        waited = call.waits_for_input and all(other.takes_input for other in steps[1 : index + 1])
        waited = waited and not any(earlier.stops_early for earlier in calls[:index])
        alone = not any(looking[index + 1 :]) and (waited or not any(looking[:index]))
        if (
            (step.target and step is not steps[-1])
            or (call.changes and not alone)
            or ((call.changes or call.writes) and not heard)
        ):
            raise UnprovedError("it changes something in the middle of a pipeline")


def _file(path: str) -> str:
    if isinstance(path, Wildcard):
        raise UnprovedError("it redirects to or from a wildcard")
    if path != NOWHERE:
        check_path(path)
        if path.endswith("/") or last_name(path) in (".", ".."):
            raise UnprovedError(f"it redirects to or from the directory {shown(path)}")
    return path
