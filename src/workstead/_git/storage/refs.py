"""Branches, tags and HEAD, with their logs."""

import re
from collections.abc import Callable
from functools import cached_property

from dulwich.refs import Ref, check_ref_format

from workstead._errors import GitError
from workstead._fs.paths import to_text
from workstead._git.forms import UnsupportedError
from workstead._git.storage.folder import Folder
from workstead._git.storage.objects import NULL

HEADS, REMOTES, TAGS = b"refs/heads/", b"refs/remotes/", b"refs/tags/"


def is_valid(name: bytes) -> bool:
    parts = name.split(b"/")
    return check_ref_format(Ref(name)) and all(part and not part.endswith(b".lock") for part in parts)


def short(name: bytes) -> bytes:
    return re.sub(rb"^refs/(heads|remotes|tags)/", b"", name)


class Refs:
    def __init__(self, folder: Folder, signature: Callable[[], bytes]) -> None:
        """`signature` gives who is acting, and when, for the logs."""
        self._folder = folder
        self._signature = signature

    def target(self, name: bytes) -> bytes | None:
        """The ref that a symbolic one names."""
        content = self._folder.read(name) or b""
        return content[4:].strip() if content.startswith(b"ref:") else None

    def get(self, name: bytes) -> bytes | None:
        for _ in range(5):
            if not (re.fullmatch(rb"[A-Z_]*HEAD", name) or (name.startswith(b"refs/") and is_valid(name))):
                return None
            content = self._folder.read(name)
            if content is None:
                return self._packed.get(name)
            if not content.startswith(b"ref:"):
                if not re.match(rb"[0-9a-f]{40}(\s|\Z)", content):
                    raise GitError(f"the ref {to_text(name)} is damaged")
                return content[:40]
            name = content[4:].strip()
        raise GitError("symbolic refs form a loop")

    def names(self, prefix: bytes = b"refs/") -> list[bytes]:
        loose = self._folder.files(prefix.rstrip(b"/"))
        return sorted(name for name in {*loose, *self._packed} if name.startswith(prefix) and is_valid(name))

    def set(self, name: bytes, sha: bytes, why: bytes) -> None:
        """Setting HEAD moves the branch that it is on."""
        branch = self.target(b"HEAD")
        name = branch if name == b"HEAD" and branch else name
        old = self.get(name)
        if old is None:
            self._require_free(name)
        if old != sha:
            self._write(name, sha)
            if name == branch or not name.startswith(TAGS):
                self.log(name, old, sha, why)
        if name == branch:
            self.log(b"HEAD", old, sha, why)

    def point(self, name: bytes, at: bytes, why: bytes | None = None) -> None:
        """Make a ref symbolic, or if `at` is an object, make it name that one directly."""
        old = self.get(name)
        self._write(name, b"ref: " + at if at.startswith(b"refs/") else at)
        if why and (new := self.get(name)):
            self.log(name, old, new, why)

    def delete(self, name: bytes) -> None:
        if self._packed.pop(name, None):
            line = rb"(?m)^[0-9a-f]{40} %s\n(\^.*\n)?" % re.escape(name)
            self._write(b"packed-refs", re.sub(line, b"", self._folder.read(b"packed-refs") or b""), end=b"")
        self._folder.remove(name, keep_depth=2)
        self._folder.remove(b"logs/" + name, keep_depth=3)

    def log(self, name: bytes, old: bytes | None, new: bytes, why: bytes) -> None:
        line = b"%s %s %s\t%s\n" % (old or NULL, new, self._signature(), b" ".join(why.split()))
        self._folder.append(b"logs/" + name, line)

    @cached_property
    def _packed(self) -> dict[bytes, bytes]:
        lines = re.findall(rb"(?m)^([0-9a-f]{40}) (.+)$", self._folder.read(b"packed-refs") or b"")
        return {name: sha for sha, name in lines}

    def _require_free(self, name: bytes) -> None:
        if name != b"HEAD" and not (name.startswith(b"refs/") and is_valid(name)):
            raise GitError(f"'{to_text(short(name))}' is not a valid name for a ref")
        for other in self.names(b"/".join(name.split(b"/")[:2]) + b"/") if name != b"HEAD" else ():
            if other.startswith(name + b"/") or name.startswith(other + b"/"):
                raise GitError(f"'{to_text(other)}' exists; cannot create '{to_text(name)}'")

    def _write(self, name: bytes, content: bytes, end: bytes = b"\n") -> None:
        if self._folder.find(name + b".lock"):
            raise UnsupportedError(f"{to_text(name)} is locked by another git process")
        self._folder.write(name, [content + end])
