"""E2B's snapshots: templates of the project, each with a note of the sandbox that it was taken from."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from workstead._errors import FormatError, NotFoundError
from workstead._home.layout import Layout
from workstead._home.names import Name, is_valid_part
from workstead._home.sandboxes import SNAPSHOT, names_among, sandbox_folder, sandbox_key
from workstead._home.templates import Templates

_FORMAT = 1
_TAG = ":default"  # the only one


@dataclass(frozen=True)
class Note:
    sandbox: str
    at: float
    env: dict[str, str]
    layers: list[str]  # the template's, to tell when another has been saved in its place


def template_named(text: str, default_project: str) -> Name | None:
    """From `name` or `project/name`, with or without the tag."""
    project, slash, name = text.removesuffix(_TAG).rpartition("/")
    found = Name(project if slash else default_project, name)
    return found if all(map(is_valid_part, found)) else None


def described(name: Name) -> dict[str, Any]:
    return {"snapshotID": f"{name}{_TAG}", "names": [f"{name}{_TAG}"]}


class Snapshots:
    def __init__(self, layout: Layout) -> None:
        self._shelf = layout.shelf
        self._templates = Templates(layout)

    def note(self, name: Name, sandbox: str, at: float, env: dict[str, str]) -> None:
        """Of a template that has just been saved."""
        note = asdict(Note(sandbox, at, env, self._templates.settings_of(name)["layers"]))
        self._shelf.write(sandbox_key(name, SNAPSHOT), json.dumps({"format": _FORMAT, "note": note}).encode())

    def names(self, project: str | None) -> list[Name]:
        return names_among(self._shelf.keys(sandbox_folder(project)), SNAPSHOT)

    def find(self, name: Name) -> Note | None:
        if (content := self._shelf.read(sandbox_key(name, SNAPSHOT))) is None:
            return None
        try:
            saved = json.loads(content)
            if saved["format"] > _FORMAT:
                raise FormatError(f"The snapshot {name} was taken by a newer Workstead. Upgrade.")
            note = Note(**saved["note"])
            return note if note.layers == self._templates.settings_of(name)["layers"] else None
        except NotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            raise FormatError(f"The snapshot {name} is damaged. Delete it, or take it again.") from None

    def delete(self, name: Name) -> bool:
        try:
            self._templates.delete(name)
        except NotFoundError:
            was_there = False
        else:
            was_there = True
        self._shelf.remove(sandbox_key(name, SNAPSHOT))
        return was_there
