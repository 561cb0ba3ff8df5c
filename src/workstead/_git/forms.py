"""The git commands and options that exist here. The router reads this, so it imports nothing slow."""

from collections.abc import Sequence

from workstead._errors import GitError

_DIFF = "-p|-u|--patch -s|--no-patch --stat --shortstat --numstat --name-only --name-status -U|--unified= --no-renames"
_PRETTY = "--oneline --format|--pretty= --no-color --no-decorate"

# Spellings are joined by `|`, and the last is the option's name. `=` takes a value; `?` takes one only if attached.
FORMS = {
    "add": "-A|--all -u|--update -f|--force",
    "branch": "--show-current -a|--all -r|--remotes -l|--list -d|--delete -D -m|--move",
    "checkout": "-b= -q|--quiet",
    "clone": "-b|--branch= --depth= -q|--quiet",
    "commit": "-m|--message= -a|--all --amend --no-edit --allow-empty -n|--no-verify -q|--quiet",
    "config": "--global --local --get --unset -l|--list",
    "diff": f"{_DIFF} --staged|--cached --exit-code --quiet --no-color --no-ext-diff",
    "fetch": "-p|--prune -q|--quiet",
    "init": "-b|--initial-branch= -q|--quiet",
    "log": f"{_DIFF} {_PRETTY} -n|--max-count= --all --reverse --no-merges --first-parent",
    "ls-files": "-c|--cached -o|--others -m|--modified -d|--deleted -s|--stage --exclude-standard -z",
    "pull": "--ff-only -q|--quiet",
    "push": "-u|--set-upstream -f|--force -d|--delete -q|--quiet",
    "remote": "-v|--verbose",
    "reset": "--soft --mixed --hard -q|--quiet",
    "restore": "-S|--staged -W|--worktree -s|--source=",
    "rev-parse": "--short? --abbrev-ref --verify --show-toplevel --show-prefix --git-dir --is-inside-work-tree",
    "rm": "-r --cached -f|--force -q|--quiet",
    "show": f"{_DIFF} {_PRETTY}",
    "status": "-s|--short --porcelain -b|--branch -u|--untracked-files?",
    "switch": "-c|--create= -q|--quiet",
}
READING_COMMANDS = frozenset({"diff", "log", "ls-files", "rev-parse", "show", "status"})
NETWORK_COMMANDS = frozenset({"clone", "fetch", "pull", "push"})
ARTIFACT_SCHEME = "artifact://"

# Also the container's /etc/gitconfig.
SYSTEM_CONFIG = "[user]\nname = agent\nemail = agent@workstead.invalid\n[init]\ndefaultBranch = main\n"


class UnsupportedError(GitError):
    """Real git could do this, and we cannot."""


class Arguments:
    """A command line, parsed. Raises `UnsupportedError` for anything that is not in `FORMS`."""

    def __init__(self, argv: Sequence[str]) -> None:
        self.directories: list[str] = []  # -C
        self.settings: list[str] = []  # -c
        self.options: list[tuple[str, str | None]] = []
        self.operands: list[str] = []
        self.after_dashes: list[str] | None = None
        self.options_follow_operands = False
        waiting = list(reversed(argv))
        while waiting and waiting[-1].startswith("-"):
            if (option := waiting.pop()) in ("-C", "-c") and waiting:
                (self.directories if option == "-C" else self.settings).append(waiting.pop())
            elif option not in ("--no-pager", "-P"):
                raise UnsupportedError(f"git {_shown(option)} is not supported")
        self.command = waiting.pop() if waiting else ""
        self.words = waiting[::-1]  # after the command
        if self.command not in FORMS:
            raise UnsupportedError(f"git {_shown(self.command) or 'with no command'} is not supported")
        while waiting:
            if (word := waiting.pop()) == "--":
                self.after_dashes, waiting = waiting[::-1], []
            elif word.startswith("-") and word != "-":
                self.options_follow_operands |= bool(self.operands)
                self._read_option(word, waiting)
            else:
                self.operands.append(word)

    def __contains__(self, name: str) -> bool:
        return any(option == name for option, _ in self.options)

    def values(self, name: str) -> list[str]:
        return [value for option, value in self.options if option == name and value is not None]

    def value(self, name: str) -> str | None:
        return next(reversed(self.values(name)), None)

    def count(self, name: str) -> int | None:
        if (text := self.value(name)) is not None and not (text.isascii() and text.isdigit() and len(text) < 10):
            raise UnsupportedError(f"{name} takes a number from 0, not {_shown(text)}")
        return None if text is None else int(text)

    @property
    def names(self) -> list[str]:
        """The operands on both sides of `--`, for a command to which that makes no difference."""
        return [*self.operands, *(self.after_dashes or ())]

    def one_of(self, *names: str) -> str | None:
        given = sorted({option for option, _ in self.options if option in names})
        if len(given) > 1:
            raise UnsupportedError(f"git {self.command} with both {given[0]} and {given[1]} is not supported")
        return given[0] if given else None

    def _read_option(self, word: str, waiting: list[str]) -> None:
        if word[1:].isdigit() and self.command == "log":
            word = f"--max-count={word[1:]}"
        while True:
            is_long = word.startswith("--")
            spelling, equals, attached = word.partition("=") if is_long else (word[:2], word[2:], word[2:])
            name, kind = self._known(spelling)
            # git reads the options of diff and log by hand, and takes neither bundles nor a detached value for these.
            strict = self.command in ("diff", "log", "show") and name != "--max-count"
            if (is_long and equals and not kind) or (strict and bool(kind) != bool(equals)):
                raise UnsupportedError(f"git {self.command} {_shown(word)} is not supported")
            if kind == "=" and not equals and not waiting:
                raise UnsupportedError(f"git {self.command} {spelling} needs a value")
            self.options.append((name, attached if kind and equals else waiting.pop() if kind == "=" else None))
            if kind or not equals:
                return
            word = f"-{attached}"

    def _known(self, spelling: str) -> tuple[str, str]:
        for entry in FORMS[self.command].split():
            if spelling in (spellings := entry.rstrip("=?").split("|")):
                return spellings[-1], entry[-1] if entry[-1] in "=?" else ""
        raise UnsupportedError(f"git {self.command} {_shown(spelling)} is not supported")


def _shown(word: str) -> str:
    return word[:40] if word.isprintable() else repr(word[:40])
