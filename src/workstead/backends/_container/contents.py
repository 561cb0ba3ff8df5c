"""Look into an unpacked image. Its links are someone else's, so they are followed here, and never by the kernel."""

import os
import re
import stat
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path

from workstead._runtime.image import merged_with_ours
from workstead.backends._container.system import OWN

WRITABLE = ("/workspace", "/home/agent", "/tmp")
NOT_THE_IMAGES = (*WRITABLE, "/dev", "/proc", "/sys", "/secrets", OWN)

_MOST_LINKS = 40  # Linux's own
_LARGEST_READ = 16 << 20
_SYSTEM_FOLDERS = ("/usr/bin", "/bin")
_LOCALES = ("/usr/lib/locale/C.utf8/LC_CTYPE", "/usr/lib/locale/C.UTF-8/LC_CTYPE")
_ONLY_BUILT_IN = ("cd", "exit")
# What each program that the isolate is held to says of itself. Those not named here are from coreutils.
_SIGNATURES = {
    "awk": rb"GNU Awk|mawk ",
    "bash": rb"GNU bash",
    "diff": rb"GNU diffutils",
    "find": rb"GNU findutils",
    "git": rb"git version",
    "grep": rb"GNU grep",
    "sed": rb"GNU sed",
    "xargs": rb"GNU findutils",
}
_IMITATIONS = (b"BusyBox", b"toybox", b"uutils")  # these mention what they imitate


class Contents:
    def __init__(self, root: Path, env: Mapping[str, str]) -> None:
        self.root = root
        self.env = merged_with_ours(env)
        self._differences: dict[str, str | None] = {}

    def resolve(self, path: str) -> str | None:
        """Where a path leads inside the container, with no link left. None if the image has nothing there."""
        found = self._follow(path)
        return None if found is None or is_beneath(found, NOT_THE_IMAGES) else found

    def on_host(self, resolved: str) -> Path:
        return self.root / resolved.lstrip("/")

    def folder(self, path: str) -> str | None:
        found = self.resolve(path)
        return found if found and self.on_host(found).is_dir() else None

    def file(self, path: str) -> Path | None:
        """None too if it is larger than any that we have reason to read."""
        if found := self.resolve(path):
            status = self.on_host(found).lstat()
            if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_READ:
                return self.on_host(found)
        return None

    def read(self, path: str) -> bytes:
        return file.read_bytes() if (file := self.file(path)) else b""

    def is_program(self, path: str) -> bool:
        found = self.resolve(path)
        return found is not None and self.on_host(found).is_file() and os.access(self.on_host(found), os.X_OK)

    def which(self, program: str) -> str | None:
        paths = (f"{folder.rstrip('/')}/{program}" for folder in self.env["PATH"].split(":") if folder.startswith("/"))
        return next(filter(self.is_program, paths), None)

    @cached_property
    def has_bash(self) -> bool:
        return self.is_program("/bin/bash") and self._is_genuine("bash", "/bin/bash")

    @cached_property
    def changing_folders(self) -> list[str]:
        folders, ahead = [], set(_SYSTEM_FOLDERS)
        for folder in self.env["PATH"].split(":"):
            if not ahead or (self.folder("/usr/bin") == self.folder("/bin") and len(ahead) == 1):
                break
            ahead.discard(folder)
            found = self._follow(folder) if folder.startswith("/") else folder
            if found and (not found.startswith("/") or is_beneath(found, WRITABLE)):
                folders.append(found)
        return folders

    def difference(self, program: str) -> str | None:
        if program not in self._differences:
            self._differences[program] = self._difference(program)
        return self._differences[program]

    def _difference(self, program: str) -> str | None:
        if program not in _ONLY_BUILT_IN and (program != "bash" or self.which("bash")):  # or else ours is lent
            if (path := self.which(program)) is None:
                return f"the image has no {program}"
            if os.path.dirname(path) not in _SYSTEM_FOLDERS or not self._is_genuine(program, path):
                return f"the image has its own {program}"
        if program == "git" and (self.read("/etc/gitconfig") or self.read("/etc/gitattributes")):
            return "the image has its own settings for git"
        return None if any(map(self.file, _LOCALES)) else "the image lacks GNU's C.UTF-8 locale"

    def _is_genuine(self, program: str, path: str) -> bool:
        code = self.read(path)
        is_signed = code.startswith(b"\x7fELF") and re.search(_SIGNATURES.get(program, rb"GNU coreutils"), code)
        return bool(is_signed) and not any(name in code for name in _IMITATIONS)

    def _follow(self, path: str) -> str | None:
        """Once the way enters a folder that is not the image's, the rest is taken as it is written."""
        here, ahead, links = "", path.split("/")[::-1], 0
        while ahead:
            name = ahead.pop()
            if name == "..":
                here = here.rpartition("/")[0]
            elif name not in ("", "."):
                step = f"{here}/{name}"
                if is_beneath(whole := "/".join([step, *ahead[::-1]]), NOT_THE_IMAGES):
                    return whole
                try:
                    target = os.readlink(self.on_host(step))
                except OSError:
                    if not os.path.lexists(self.on_host(step)):
                        return None
                    here = step
                    continue
                if (links := links + 1) > _MOST_LINKS:
                    return None
                here = "" if target.startswith("/") else here
                ahead += target.split("/")[::-1]
        return here or "/"


def is_beneath(path: str, folders: tuple[str, ...]) -> bool:
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)


def contents_of(home: Path, digest: str) -> Contents:
    contents = _remembered(home, digest)
    if not contents.root.is_dir():
        _remembered.cache_clear()
        return _remembered(home, digest)
    return contents


@lru_cache(32)
def _remembered(home: Path, digest: str) -> Contents:
    from workstead._images import Images

    unpacked = Images(home).unpacked(digest)
    return Contents(unpacked.root, unpacked.env)
