"""The words in which the allow-list is written."""

from collections.abc import Callable, Mapping

# What the engine needs of the data that a program reads. The worker's guard holds a run to them.
TEXT = "text"  # UTF-8, with no NUL
ASCII = "ascii"
NO_CR = "no-cr"
FINAL_NEWLINE = "final-newline"
PLAIN_SPACES = "plain-spaces"  # no form feeds or vertical tabs
WHOLE_NUMBERS = "whole-numbers"  # each line starts with a small one, perhaps after spaces

# Needs; the strings without one of which a line cannot affect the answer, if known; whether their case is ignored.
Watch = tuple[tuple[str, ...], tuple[str, ...] | None, bool]


class UnprovedError(Exception):
    """The message says what in the script is not on the allow-list."""


class Call:
    """One use of a program. Its entry's `check` reads the first three attributes, and fills in the rest."""

    def __init__(self, program: str, options: list[tuple[str, str]], operands: list[str]) -> None:
        self.program = program
        self.options = options  # in order, each under the name that the entry gives it, with its value or ""
        self.operands = operands
        self.flags = {name for name, _ in options}
        self.paths: list[str] = []  # the operands that name files
        self.writes: list[str] = []  # those of them that it only writes, opening them as it starts
        self.reads_input = False
        self.reads_unnamed = False  # it reads the content of files that are not among its paths
        self.stops_early = False  # it may end before its input does
        self.waits_for_input = False  # it does nothing until its input has ended
        self.watch: Watch | None = None  # covers its files, or else its input
        self.walks = False  # it lists directories
        self.changes = False  # it changes files, or the working directory
        self.needs_directories = False  # its paths must not be anything else
        self.when_missing: str | None = None  # what the engine says of a missing path, where GNU says the same
        self.stops_when_missing = False  # after saying so, it does not carry on as GNU does
        self.launched: list[str] = []  # the command that it runs
        self.check_launched: Callable[[Call, Call], None] = _nothing_launched  # given this call and that one
        self.script: str | None = None  # the script that it runs
        self.env: dict[str, str] = {}  # what it sets for either
        self.programs = [program]  # with all that it runs

    @property
    def reads(self) -> list[str]:
        return [] if self.writes else self.paths

    def values(self, name: str) -> list[str]:
        return [value for option, value in self.options if option == name]

    def read_files(self, *needs: str) -> None:
        """The operands are files to read, and with none it reads its input."""
        self.paths = self.operands
        self.reads_input = not self.operands
        self.watch = (needs, None, False) if needs else None

    def unproved(self, what: str) -> UnprovedError:
        return UnprovedError(f"{self.program} {what} is not on the allow-list")


def _nothing_launched(call: Call, inner: Call) -> None:
    raise call.unproved(f"running {inner.program}")


class Program:
    """An entry of the allow-list.

    Args:
        check: raises `UnprovedError` for what the other arguments cannot rule out, and describes the call.
        flags: the options that take no value, between spaces. None hands every argument to `check` as an operand.
        valued: the options that take one, each with a test of it.
        aliases: other spellings. "-NUM" stands for a dash and a number.
        forms: for the manual, what `check` takes besides the options.
        ours: it runs in the host's process, from backends/_shell, and not in the engine. It then answers for its own
            error messages and for what it needs of the data.
        builtin: it is bash's own, and a program of the same name may differ.
    """

    def __init__(
        self,
        check: Callable[[Call], None],
        flags: str | None = "",
        valued: Mapping[str, Callable[[str], object]] | None = None,
        aliases: Mapping[str, str] | None = None,
        *,
        forms: str = "",
        ours: bool = False,
        builtin: bool = False,
    ) -> None:
        self.forms = forms
        self.ours = ours
        self.builtin = builtin
        self.check = check
        self.takes_options = flags is not None
        self.flags = frozenset((flags or "").split())
        self.valued = valued or {}
        self.aliases = aliases or {}


def is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 10 and (text == "0" or text[0] != "0")


def is_positive(text: str) -> bool:
    return is_count(text) and text != "0"


def is_glob(text: str) -> bool:
    """A pattern whose only wildcard is `*`."""
    return text != "" and text.isprintable() and not any(special in text for special in "?[]\\")


def shown(text: str) -> str:
    """A piece of the script, fit for a one-line reason."""
    text = text if len(text) <= 40 else text[:40] + "..."
    return text if text.isprintable() and text else repr(text)
