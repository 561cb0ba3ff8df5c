"""Commits as log and show print them."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.repository import Repository
from workstead._git.storage.objects import COMMIT
from workstead._git.text import encoded

_SPACE = b" \t\r\n"
_PLACEHOLDER = re.compile(rb"%([ac].|x[0-9a-fA-F]{2}|.|$)", re.DOTALL)
_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


class Person(NamedTuple):
    name: bytes
    email: bytes
    seconds: int
    zone: str

    @classmethod
    def parse(cls, line: bytes) -> "Person":
        if not (parts := re.fullmatch(rb"([^<>]*[^<>\s]) <([^<>]*)> (\d{1,11}) ((?!-0000)[+-]\d{4})", line)):
            raise UnsupportedError("a commit's author or committer is written in an unusual way")
        return cls(parts[1], parts[2], int(parts[3]), parts[4].decode())

    @property
    def who(self) -> bytes:
        return b"%s <%s>" % (self.name, self.email)

    def date(self, style: str = "d") -> bytes:
        """By the letter of its placeholder. Not `strftime`'s names, which follow the host's locale."""
        offset = timedelta(hours=int(self.zone[1:3]), minutes=int(self.zone[3:])) * int(self.zone[0] + "1")
        at = datetime.fromtimestamp(self.seconds, UTC) + offset
        return {
            "d": f"{_DAYS[at.weekday()]} {_MONTHS[at.month - 1]} {at.day} {at:%H:%M:%S %Y} {self.zone}",
            "i": f"{at:%Y-%m-%d %H:%M:%S} {self.zone}",
            "s": f"{at:%Y-%m-%d}",
            "t": str(self.seconds),
        }[style].encode()


class Described:
    def __init__(self, repo: Repository, sha: bytes) -> None:
        header, _, self.message = repo.objects.content(sha, COMMIT).partition(b"\n\n")
        fields = dict(line.partition(b" ")[::2] for line in reversed(header.split(b"\n")))
        if b"encoding" in fields or b"\0" in self.message:
            repo.call.doubt("a commit's message is in another encoding")
        self.sha, self.tree, self.parents = sha, fields[b"tree"], repo.parents(sha)
        self.author_line = fields[b"author"]
        self.author, self.committer = Person.parse(fields[b"author"]), Person.parse(fields[b"committer"])
        first, self.body = _paragraph(self.message)
        self.subject = b" ".join(line.rstrip(_SPACE) for line in first)


def _paragraph(message: bytes) -> tuple[list[bytes], bytes]:
    """The first paragraph's lines, and all that follows the blank lines after it."""
    lines = message.split(b"\n")
    filled = [bool(line.strip(_SPACE)) for line in lines] + [False]
    start = filled.index(True) if any(filled) else len(lines)
    end = filled.index(False, start)
    rest = next((at for at in range(end, len(lines)) if filled[at]), len(lines))
    return lines[start:end], b"\n".join(lines[rest:])


class Pretty:
    """Attributes:
    separated: a blank line or a newline goes between commits, rather than one after each.
    is_oneline: the built-in one-line format, after which changes follow with no gap.
    """

    def __init__(self, repo: Repository, arguments: Arguments) -> None:
        self._repo = repo
        arguments.one_of("--oneline", "--pretty")
        given = "oneline" if "--oneline" in arguments else arguments.value("--pretty")
        self.is_oneline = given == "oneline"
        self.separated = given in (None, "medium") or str(given).startswith("format:")
        self._format: bytes | None = None
        if self.is_oneline:
            self._format = b"%h %s" if "--oneline" in arguments else b"%H %s"
        elif given not in (None, "medium"):
            assert given is not None
            if given and "%" not in given and not given.startswith(("format:", "tformat:")):
                raise UnsupportedError(f"the format {given!r} is not supported")
            self._format = encoded(re.sub("^t?format:", "", given))
        self.is_empty = self._format == b""
        self.is_medium = self._format is None
        if self.is_medium and (repo.work.find(b".mailmap") or repo.refs.names(b"refs/notes/")):
            repo.call.doubt(".mailmap and notes are not honoured")

    def text(self, commit: Described) -> bytes:
        if self._format is not None:
            text = _PLACEHOLDER.sub(lambda found: self._expand(commit, found[1]), self._format)
            return text + b"\n" * (not self.separated and not self.is_empty)
        lines = [b"commit " + commit.sha]
        if len(commit.parents) > 1:
            lines.append(b"Merge: " + b" ".join(map(self._repo.objects.abbreviate, commit.parents)))
        lines += [b"Author: " + commit.author.who, b"Date:   " + commit.author.date(), b""]
        message = b"\n".join(line.rstrip(_SPACE) for line in commit.message.split(b"\n")).strip(b"\n")
        if any(re.search(rb"[^\t -~]", line.rpartition(b"\t")[0]) for line in message.split(b"\n")):
            self._repo.call.doubt("a message has a tab after characters of uncertain width")
        lines += [b"    " + line.expandtabs(8) for line in message.split(b"\n")]
        return b"\n".join(lines).rstrip(_SPACE) + b"\n"

    def _expand(self, commit: Described, placeholder: bytes) -> bytes:
        short, key = self._repo.objects.abbreviate, placeholder.decode("latin-1")
        if len(key) == 2 and key[1] in "nedist":
            person = commit.author if key[0] == "a" else commit.committer
            return person.name if key[1] == "n" else person.email if key[1] == "e" else person.date(key[1])
        if len(key) == 3:
            return bytes.fromhex(key[1:])
        if key in ("h", "t", "p"):
            return b" ".join(map(short, {"h": [commit.sha], "t": [commit.tree], "p": commit.parents}[key]))
        plain = {"H": commit.sha, "T": commit.tree, "P": b" ".join(commit.parents), "n": b"\n", "%": b"%"}
        if (text := (plain | {"s": commit.subject, "b": commit.body, "B": commit.message}).get(key)) is None:
            raise UnsupportedError(f"the placeholder %{key} is not supported")
        return text
