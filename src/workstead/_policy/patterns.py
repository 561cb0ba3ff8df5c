"""Which paths a list of patterns covers. A pattern covers what it matches, and everything beneath that."""

from collections.abc import Iterable, Sequence

from workstead._errors import InvalidArgumentError
from workstead._policy.globs import NameTest, expand, is_wild, name_test, split

_TREES = (("workspace",), ("home", "agent"))
_DIRECTORIES_REMEMBERED = 20_000

Tokens = list[str]
_States = frozenset[tuple[int, int]]  # which pattern, and how many of its names have matched
_COVERED: _States = frozenset({(-1, 0)})


def absolute_forms(pattern: str) -> list[list[Tokens]]:
    """Each thing that a pattern stands for, as the tokens of each name from the root."""
    if not pattern or pattern.startswith("!"):
        raise InvalidArgumentError(f"{pattern!r} is not a pattern. Name the paths to cover, as in 'spec/**'.")
    forms = []
    for tokens in expand("/home/agent" + pattern[1:] if pattern.partition("/")[0] == "~" else pattern):
        parts = split(tokens)
        names = [part for part in parts if part not in ([], ["."])]
        while names[-1:] == [["*", "*"]]:
            names.pop()
        if [".", "."] in names:
            raise InvalidArgumentError(f"The pattern {pattern!r} cannot contain '..'. Write the path out.")
        if tokens[0] == "/":
            if not any(tuple(map("".join, names[: len(tree)])) == tree for tree in _TREES):
                raise InvalidArgumentError(
                    f"The pattern {pattern!r} is outside /workspace and /home/agent. Leave out its first slash."
                )
            forms.append(names)
        elif parts[1:] in ([], [[]]) and parts[0] != ["."]:  # a bare name, as in .gitignore
            forms += [[*map(list, tree), ["*", "*"], *names] for tree in _TREES]
        else:
            forms.append([list(_TREES[0][0]), *names])
    return forms


def literal_start(form: Sequence[Tokens]) -> tuple[str, str]:
    """The path before a form's first wildcard, and the rest of it as a pattern."""
    count = next((at for at, name in enumerate(form) if any(map(is_wild, name))), len(form))
    start = "".join("/" + "".join(token[-1] for token in name) for name in form[:count])
    return start, "".join("/" + "".join(name) for name in form[count:])


class Patterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._tests: list[list[NameTest | None]] = [  # None is `**`
            [None if name == ["*", "*"] else name_test(name) for name in form]
            for pattern in patterns
            for form in absolute_forms(pattern)
        ]
        self._start = self._closed((number, 0) for number in range(len(self._tests)))
        self._directories: dict[bytes, _States] = {}

    def __bool__(self) -> bool:
        return bool(self._tests)

    def covers(self, path: bytes) -> bool:
        """`path` is absolute, with no links or dots in it."""
        folder, _, name = path.rpartition(b"/")
        return self._step(self._states_at(folder), name) is _COVERED

    def may_cover_beneath(self, directory: bytes) -> bool:
        return bool(self._states_at(directory))

    def leads_through(self, path: bytes) -> bool:
        """Whether a pattern has matched its way to here, which one that matches at any depth has not."""
        tree = b"/workspace" if path.startswith(b"/workspace") else b"/home/agent"
        return bool(self._states_at(path) - self._states_at(tree))

    def _states_at(self, directory: bytes) -> _States:
        if len(self._directories) > _DIRECTORIES_REMEMBERED:
            self._directories = {}
        known, unknown = self._directories, []
        while directory and directory not in known:
            unknown.append(directory)
            directory = directory.rpartition(b"/")[0]
        states = known.get(directory, self._start)
        for directory in reversed(unknown):
            states = known[directory] = self._step(states, directory.rpartition(b"/")[2])
        return states

    def _step(self, states: _States, name: bytes) -> _States:
        if not states or states is _COVERED:
            return states
        text, reached = name.decode("utf-8", "surrogateescape"), []
        for number, at in states:
            if (test := self._tests[number][at]) is None:
                reached.append((number, at))
            elif test(text):
                reached.append((number, at + 1))
        return self._closed(reached)

    def _closed(self, states: Iterable[tuple[int, int]]) -> _States:
        """`**` may match no name at all."""
        closed = set()
        for number, at in states:
            tests = self._tests[number]
            while at < len(tests) and tests[at] is None:
                closed.add((number, at))
                at += 1
            if at == len(tests):
                return _COVERED
            closed.add((number, at))
        return frozenset(closed)
