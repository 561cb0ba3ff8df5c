"""Where the files of E2B's sandboxes lie: beneath a home, and under the same keys in a fleet's bucket."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from workstead._home.names import Name

LIVING, KILLED, SNAPSHOT = ".json", ".killed", ".snapshot"


def sandbox_folder(project: str | None = None) -> str:
    return f"sandboxes/{project}" if project else "sandboxes"


def sandbox_key(name: Name, suffix: str) -> str:
    return f"{sandbox_folder(name.project)}/{name.name}{suffix}"


def names_among(keys: Iterable[str], suffix: str) -> list[Name]:
    return [Name(path.parent.name, path.stem) for path in map(PurePosixPath, keys) if path.suffix == suffix]
