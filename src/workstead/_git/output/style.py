"""The options that diff, log and show share, for how to print changes."""

from workstead._git.call import Call
from workstead._git.changes import Changes
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.output import diffstat
from workstead._git.output.names import quoted
from workstead._git.output.patch import patch

_LISTS = ("--name-only", "--name-status", "--no-patch")
_COUNTS = ("--stat", "--shortstat", "--numstat")


class Style:
    def __init__(self, call: Call, arguments: Arguments, *, patch_by_default: bool) -> None:
        self._call = call
        self._renames = "--no-renames" not in arguments
        self._kind = arguments.one_of(*_LISTS, *_COUNTS)
        context = arguments.count("--unified")
        self._context = 3 if context is None else context
        self._patch = "--patch" in arguments or context is not None
        if self._patch and self._kind in _LISTS:
            raise UnsupportedError(f"{self._kind} with a patch is not supported")
        self._patch |= patch_by_default and self._kind is None
        if self._kind == "--stat" and "COLUMNS" in call.env:
            call.doubt("COLUMNS is not honoured")

    @property
    def shows_changes(self) -> bool:
        return self._patch or self._kind not in (None, "--no-patch")

    @property
    def has_stat_and_patch(self) -> bool:
        return self._patch and self._kind == "--stat"

    def print(self, changes: Changes) -> None:
        call = self._call
        if not changes.all or not self.shows_changes:
            return
        for change in (changes.with_renames() if self._renames else changes).all:
            if self._kind == "--name-only":
                call.print(quoted(change.path))
            elif self._kind == "--name-status":
                source = b"%03d\t%s" % (change.similarity, quoted(change.renamed_from)) if change.renamed_from else b""
                call.print(b"%s%s\t%s" % (change.letter, source, quoted(change.path)))
        if self._kind in _COUNTS:
            counts = diffstat.counts(changes, self._context)
            if self._kind == "--shortstat":
                call.print(diffstat.shortstat(counts))
            else:
                call.print(*(diffstat.stat if self._kind == "--stat" else diffstat.numstat)(counts))
            call.write(b"\n" * self._patch)
        for piece in patch(changes, self._context) if self._patch else ():
            call.write(piece)
