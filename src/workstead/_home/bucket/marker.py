"""What an archived workspace leaves in its folder. It counts only while there is no database beside it."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from workstead._errors import FormatError
from workstead._host.directory import write_atomically

MARKER = "archived.json"
_FORMAT = 1


class Place(NamedTuple):
    """Where an object is."""

    url: str
    key: str
    home: str  # that which put it there, and which alone may remove it


class Marker(NamedTuple):
    """With all that can be asked about the workspace without using it."""

    place: Place
    sha256: str  # of the database
    settings: dict[str, Any]  # `layers`, `backends` and `ttl`
    last_step: float
    stored_bytes: int
    counters: dict[str, float]
    audit: dict[str, Any]

    def setting(self, key: str) -> Any:
        return self.settings[key]

    @property
    def layer_digests(self) -> list[str]:
        return self.settings["layers"] or []

    def write(self, folder: Path, bench: Path) -> None:
        saved = {"format": _FORMAT, **self._asdict(), "place": self.place._asdict()}
        write_atomically(folder / MARKER, [json.dumps(saved).encode()], beside=bench)


def read_marker(folder: Path) -> Marker | None:
    name = f"{folder.parent.name}/{folder.name}"
    try:
        saved = json.loads((folder / MARKER).read_bytes())
        if (version := saved.pop("format")) <= _FORMAT:
            return Marker(**saved | {"place": Place(**saved["place"])})
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise FormatError(f"{name} is archived, and its {MARKER} is damaged. Restore a backup.") from None
    raise FormatError(f"{name} was archived in format version {version}. Upgrade Workstead to open it.")
