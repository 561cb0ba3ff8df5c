"""The images of a home, and their names.

An image's folder appears whole, by a rename, before anything names it, and its files never change. Whoever is about to
pin or read an image holds the catalog shared. Whoever adds, names or deletes one holds it alone.
"""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from workstead._errors import FormatError, NotFoundError
from workstead._host.directory import sync, write_atomically
from workstead._host.locks import FileLock
from workstead._images.names import checked_reference, is_digest

# In an image's folder
ROOT = "root"
LAYOUT = "oci"  # its layers, for builds that start from it
FACTS = "image.json"
_NAMED = "named"  # an empty file for each name that it has ever had


class Unpacked(NamedTuple):
    digest: str
    root: Path
    env: dict[str, str]


class Images:
    def __init__(self, home: Path) -> None:
        self.path = home / "images"

    def unpacked(self, name_or_digest: str) -> Unpacked:
        digest = self.resolve(name_or_digest)
        return Unpacked(digest, self.folder(digest) / ROOT, self.facts(digest)["env"])

    def resolve(self, name_or_digest: str) -> str:
        """The digest of an image that is here."""
        reference = checked_reference(name_or_digest)
        digest = reference if is_digest(reference) else self.names().get(reference, reference.partition("@")[2])
        if not digest:
            raise NotFoundError(
                f"There is no image {reference}. Get it with `workstead image pull` or `workstead image build`; "
                "`workstead image list` shows those there are."
            )
        if not self.has(digest):
            raise _missing(digest)
        return digest

    def has(self, digest: str) -> bool:
        return self.folder(digest).exists()

    def folder(self, digest: str) -> Path:
        return self.path / digest.removeprefix("sha256:")

    def digests(self) -> list[str]:
        return sorted(filter(is_digest, (f"sha256:{path.name}" for path in self.path.glob("*"))))

    def facts(self, digest: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder(digest) / FACTS).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            if not self.has(digest):
                raise _missing(digest) from None
            raise FormatError(f"The image {digest} is damaged. Remove its folder, and pull it again.") from None

    def names(self) -> dict[str, str]:
        """The digest of each name."""
        try:
            return dict(json.loads((self.path / "names.json").read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError):
            raise FormatError(
                "The home's images/names.json is damaged. Remove it, and pull the images again."
            ) from None

    def hold(self, *, alone: bool = False) -> FileLock:
        lock = FileLock(self.path / "in-use.lock")
        lock.acquire(shared=not alone)
        return lock

    def set_names(self, names: dict[str, str]) -> None:
        """While holding it alone."""
        write_atomically(self.path / "names.json", [json.dumps(names, indent=1, sort_keys=True).encode()])

    def give_name(self, name: str, digest: str) -> None:
        """While holding it alone."""
        (mark := self._name_mark(name, digest)).parent.mkdir(0o700, exist_ok=True)
        mark.touch(0o600)
        sync(mark.parent)
        self.set_names(self.names() | {name: digest})

    def has_meant(self, name: str, digest: str) -> bool:
        """Now, or before the name went to another image."""
        return self.names().get(name) == digest or self._name_mark(name, digest).exists()

    def _name_mark(self, name: str, digest: str) -> Path:
        return self.folder(digest) / _NAMED / hashlib.sha256(name.encode()).hexdigest()

    def add(self, digest: str, draft: Path) -> None:
        """While holding it alone. `draft` is on the disk already."""
        if not self.has(digest):
            draft.rename(self.folder(digest))
            sync(self.path)


def _missing(digest: str) -> NotFoundError:
    return NotFoundError(
        f"The image {digest} is not in this home. Get it with `workstead image pull REPOSITORY@{digest}`, "
        "or pull the archive that it came from."
    )
