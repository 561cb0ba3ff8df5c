"""What is kept of each sandbox beside its workspace, so that a restart changes neither its state nor its end."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from workstead._errors import FormatError
from workstead._home.layout import Layout, valid_names_in
from workstead._home.names import Name, is_valid_part
from workstead._home.sandboxes import KILLED, LIVING, sandbox_folder, sandbox_key
from workstead._host.directory import make_private, sync, write_atomically

_FORMAT = 1


@dataclass(frozen=True)
class Record:
    template: str
    request: str  # a digest of the request that made it, to tell a retry from another use of its idempotency key
    started_at: float
    ends_at: float  # when it times out, or when it was paused
    cpus: int
    memory_mb: int
    disk_mb: int
    metadata: dict[str, str]
    env: dict[str, str]
    egress: dict[str, list[str]]  # the template's rules, on which each change of the network builds
    network: dict[str, Any]  # as it was last asked for
    pauses_on_timeout: bool
    timeout_keeps_processes: bool
    resumes_on_use: bool
    retention: int | None  # seconds that it may stay paused
    is_paused: bool = False
    kept_processes: bool = False  # at the last pause
    access: dict[str, str] = field(default_factory=dict)  # an access token, by the handle of the API key that got it

    @property
    def expires_at(self) -> float | None:
        return self.ends_at + self.retention if self.is_paused and self.retention is not None else None


def id_of(name: Name) -> str:
    return f"{name.project}-{name.name}"


def name_of(id: str) -> Name | None:
    name = Name(*id.rpartition("-")[::2])
    return name if all(map(is_valid_part, name)) else None


def parsed(name: Name, content: bytes) -> Record:
    try:
        saved = json.loads(content)
        if saved["format"] > _FORMAT:
            raise FormatError(f"The sandbox {id_of(name)} was made by a newer Workstead. Upgrade.")
        return Record(**saved["sandbox"])
    except (ValueError, KeyError, TypeError):
        raise FormatError(f"The record of {id_of(name)} is damaged. Its files are in the workspace {name}.") from None


class Records:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._folder = layout.path / sandbox_folder()

    def save(self, name: Name, record: Record) -> None:
        make_private((path := self.path(name, LIVING)).parent)
        write_atomically(path, [json.dumps({"format": _FORMAT, "sandbox": asdict(record)}).encode()])

    def load(self, name: Name) -> Record | None:
        with suppress(FileNotFoundError):
            return parsed(name, self.path(name, LIVING).read_bytes())
        return None

    def living(self, project: str | None) -> Iterator[tuple[Name, Record]]:
        for name in self.names(project):
            with suppress(FormatError):  # asking for it by its id says what is wrong
                if self._layout.exists(name) and (record := self.load(name)):
                    yield name, record

    def names(self, project: str | None, suffix: str = LIVING) -> Iterator[Name]:
        for each in valid_names_in(self._folder) if project is None else [project]:
            with suppress(FileNotFoundError):
                files = os.listdir(self._folder / each)
                yield from (Name(each, file.removesuffix(suffix)) for file in files if file.endswith(suffix))

    def mark_killed(self, name: Name) -> None:
        """Only the time is left. If a crash leaves both files, it was not killed."""
        self.path(name, KILLED).touch(0o600)
        (path := self.path(name, LIVING)).unlink(missing_ok=True)
        sync(path.parent)

    def killed_at(self, name: Name) -> float | None:
        with suppress(FileNotFoundError):
            return self.path(name, KILLED).stat().st_mtime
        return None

    def forget(self, name: Name) -> None:
        for suffix in (LIVING, KILLED):
            self.path(name, suffix).unlink(missing_ok=True)

    def path(self, name: Name, suffix: str) -> Path:
        return self._layout.path / sandbox_key(name, suffix)
