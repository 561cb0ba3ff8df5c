"""Hold a parsed script to the allow-list, and restate it so that little rests on the engine's own parser.

Every word is quoted anew. Pipes, here-documents and discarded errors become files that the worker holds, so that
it sees all that each program reads and complains of, and can give the run up when the data is beyond the proof.
"""

from collections.abc import Collection

from workstead._runtime.router.form import Call, UnprovedError, Watch, shown
from workstead._runtime.router.options import read_call, spell
from workstead._runtime.router.parser import Command, Pipeline
from workstead._runtime.router.paths import HELD, check_path, is_plain, last_name
from workstead._runtime.router.table import PROGRAMS

# The worker's guard knows these two by name.
_KNOWN_ERRORS = f"{HELD}errors"  # takes only messages that are known to be GNU's, and drops them
_NO_ERRORS = f"{HELD}silence"  # takes nothing at all

_STREAMS = {"<": 0, "<<": 0, "<<-": 0, "<<<": 0, ">": 1, ">>": 1, "1>": 1, "1>>": 1, "2>": 2, "2>>": 2, "2>&": 2}
_WHITE_SPACE = str.maketrans("\t\n", "  ")


class Proof:
    """Raises `UnprovedError` unless every part of the script is on the allow-list.

    Attributes:
        script: what the engine runs.
        held: the first content of each held file.
        watches: what must be true of a held file when it is read; under "", of every other file.
        directories: last names that must not turn out to be anything else.
    """

    def __init__(self, pipelines: list[Pipeline], custom: Collection[str]) -> None:
        self.reads_input = False
        self.held: dict[str, str] = {}
        self.watches: dict[str, list[Watch]] = {}
        self.directories: set[str] = set()
        self._custom = custom
        self._moved = False
        self._exact_errors: set[str] = set()
        self._inexact_errors: set[str] = set()
        self.script = "".join(
            (f" {joint} " if index else "") + self._pipeline(commands)
            for index, (joint, commands) in enumerate(pipelines)
        )

    @property
    def errors(self) -> set[str]:
        """The only lines that the engine may write to standard error."""
        return self._exact_errors - self._inexact_errors

    def _pipeline(self, commands: list[Command]) -> str:
        """No program on the list writes without end, so each can finish before the next begins."""
        calls = [self._call(command.words) for command in commands]
        piped = len(calls) > 1
        steps: list[str] = []
        read: list[str] = []
        pipe = None
        for call, command in zip(calls, commands, strict=True):
            source, target, errors = self._streams(command)
            if piped and (call.changes or (target and call is not calls[-1])):
                raise UnprovedError("it changes something in the middle of a pipeline")
            read += call.paths
            if source:
                read.append(source)
            elif call.reads_input:
                self.reads_input |= pipe is None
                source = pipe or self._hold("")
            if call.watch:
                key = source if source and call.reads_input and source.startswith(HELD) else ""
                self.watches.setdefault(key, []).append(call.watch)
            if call is not calls[-1]:
                pipe = self._hold("")
                target = (">", pipe)
            elif target and not target[1].startswith(HELD):
                _check_target(target[1], read, calls)
            step = [_quoted(word) for word in spell(call)]
            step += ["<", _quoted(source)] if source else []
            step += [target[0], _quoted(target[1])] if target else []
            step += ["2>", errors] if errors else []
            steps.append(" ".join(step))
        return f"{{ {'; '.join(steps)}; }}" if piped else steps[0]

    def _call(self, words: list[str]) -> Call:
        name = words[0]
        if name in self._custom:
            call = Call(name, [], words[1:])
            call.reads_input = True
            return call
        if name not in PROGRAMS:
            raise UnprovedError(f"{shown(name)} is not on the allow-list")
        if not "".join(words).translate(_WHITE_SPACE).isprintable():
            raise UnprovedError(f"an argument of {name} has control characters")
        call = read_call(name, PROGRAMS[name], words[1:])
        PROGRAMS[name].check(call)
        for path in call.paths:
            check_path(path)
            if call.needs_directories or path.endswith("/"):
                self.directories.add(last_name(path))
            if call.when_missing and is_plain(path):
                errors = self._inexact_errors if call.stops_when_missing else self._exact_errors
                errors.add(f"{name}: {call.when_missing.format(path)}: No such file or directory")
            if name == "rm" and "-r" in call.flags and self._moved and (path[0] == "/" or ".." in path):
                raise UnprovedError("it might remove its own working directory")
        self._moved |= name == "cd"
        return call

    def _streams(self, command: Command) -> tuple[str | None, tuple[str, str] | None, str | None]:
        """The file for its input, the operator and file for its output, and the file for its errors."""
        source = target = errors = None
        seen = set()
        for operator, text in command.redirections:
            stream = _STREAMS.get(operator)
            if stream is None or (stream == 2 and text != ("1" if operator == "2>&" else "/dev/null")):
                raise UnprovedError(f"the redirection {shown(operator + text)} is not on the allow-list")
            if stream in seen:
                raise UnprovedError("it redirects one stream twice")
            seen.add(stream)
            if stream == 2:
                errors = _NO_ERRORS if operator == "2>&" else _KNOWN_ERRORS
            elif operator.startswith("<<"):
                source = self._hold(text + "\n" if operator == "<<<" else text)
            elif stream == 0:
                source = self._file(text)
            else:
                target = (operator.removeprefix("1"), self._file(text))
        if source and target and not source.startswith(HELD) and command.redirections[0][0] != "<":
            raise UnprovedError("it opens its output before its input")
        return source, target, errors

    def _file(self, path: str) -> str:
        if path == "/dev/null":
            return self._hold("")
        check_path(path)
        if path.endswith("/") or last_name(path) in (".", ".."):
            raise UnprovedError(f"it redirects to or from the directory {shown(path)}")
        return path

    def _hold(self, content: str) -> str:
        path = f"{HELD}{len(self.held)}"
        self.held[path] = content
        return path


def _check_target(target: str, read: list[str], calls: list[Call]) -> None:
    """Bash opens the file before the programs start, and they would notice."""
    if any(call.walks or call.changes for call in calls):
        raise UnprovedError(f"it writes {shown(target)} while it lists or changes files")
    if last_name(target) in map(last_name, read):
        raise UnprovedError(f"it may both read and write {shown(target)}")


def _quoted(word: str) -> str:
    return "'" + word.replace("'", "'\\''") + "'"
