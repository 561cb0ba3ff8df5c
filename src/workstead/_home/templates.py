"""Templates, and the layers that they and forks share.

A layer is published, durably, before anything names it, so a crash may leak space but never data. Whoever is about
to name a layer holds the layers' lock shared; gc holds it alone while it deletes those that nothing names.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from workstead._errors import Error, FormatError, InvalidArgumentError, NotFoundError
from workstead._home.layout import Layout
from workstead._home.names import Name, is_valid_part
from workstead._home.spares import Spares
from workstead._host.directory import make_private, sync
from workstead._host.locks import FileLock
from workstead._policy.rules import Rules
from workstead._store import Store
from workstead._store.freeze import freeze
from workstead._store.layers import digest_of, layer_path
from workstead._store.schema import FORMAT_VERSION

Settings = dict[str, Any]

# A fork starts with its origin's files and these. Not `ttl`, since nothing is deleted unasked.
_INHERITED = ("backends", "egress", "gated", "git_remotes", "mounts", "policy", "user_home")


class Templates:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._shelf = layout.shelf

    def hold_layers(self, *, alone: bool = False) -> FileLock:
        make_private(self._layout.layers)
        lock = FileLock(self._layout.layers / "in-use.lock")
        lock.acquire(shared=not alone)
        return lock

    def frozen(self, store: Store, revision: int | None = None) -> Settings:
        """The settings of a workspace that starts as `store` is, or was. Call this while holding the layers."""
        with self._layout.workbench() as bench:
            start = freeze(store, self._layout.layers, bench / "layer.db", self._publish, revision)
        return start | {key: value for key in _INHERITED if (value := store.setting(key)) is not None}

    def save(self, name: Name, settings: Settings) -> None:
        self._shelf.write(_key(name), json.dumps({"format": FORMAT_VERSION, "settings": settings}).encode())
        self.drop_unwanted_spares(name.project)

    def load(self, name: Name) -> Settings:
        self._layout.fetch_layers(layers := (settings := self.settings_of(name))["layers"])
        if not all(layer_path(self._layout.layers, digest).exists() for digest in layers):
            raise FormatError(f"The template {name} has lost one of its layers. Save it again.")
        return settings

    def settings_of(self, name: Name) -> Settings:
        """With no look at its layers."""
        if (content := self._shelf.read(_key(name))) is None:
            raise self._missing(name)
        return _parsed(name, content)

    def names(self, project: str | None = None) -> list[Name]:
        paths = map(Path, self._shelf.keys(f"templates/{project}" if is_valid_part(project or "") else "templates"))
        names = (Name(path.parent.name, path.stem) for path in paths if path.suffix == ".json")
        return sorted(name for name in names if project in (None, name.project))

    def delete(self, name: Name) -> None:
        if not self._shelf.remove(_key(name)):
            raise self._missing(name)
        self.drop_unwanted_spares(name.project)

    def stock_spare(self, project: str, layers: list[str], rules: Rules) -> None:
        """Write a spare directory for the nearest template that a workspace over `layers` descends from, if any."""
        saved = self._layers_of_each(project)
        if nearest := next((layers[above:] for above in range(len(layers)) if layers[above:] in saved), None):
            Spares(self._layout, project).stock(nearest, rules)
            self.drop_unwanted_spares(project)  # it may have been replaced meanwhile

    def unwanted_spares(self, project: str) -> list[Path]:
        return Spares(self._layout, project).unwanted(lambda: self._layers_of_each(project))

    def drop_unwanted_spares(self, project: str) -> None:
        for path in self.unwanted_spares(project):
            with suppress(OSError):  # another has taken it, or gc will
                self._layout.discard(path)

    def _layers_of_each(self, project: str) -> list[list[str]]:
        """In a fleet, of those that this node has used."""
        found = []
        for path in (self._layout.path / "templates" / project).glob("*.json"):
            with suppress(OSError, Error):
                found.append(_parsed(Name(project, path.stem), path.read_bytes())["layers"])
        return found

    def _publish(self, draft: Path) -> str:
        digest = digest_of(draft)
        draft.chmod(0o400)
        draft.rename(layer_path(self._layout.layers, digest))
        sync(self._layout.layers)
        self._layout.share_layer(digest)
        return digest

    def _missing(self, name: Name) -> NotFoundError:
        return NotFoundError(f"The project {name.project} has no template {name.name}. Make one with save_template().")


def _key(name: Name) -> str:
    return f"templates/{name}.json"


def _parsed(name: Name, content: bytes) -> Settings:
    try:
        saved = json.loads(content)
        version, settings, _ = saved["format"], dict(saved["settings"]), saved["settings"]["layers"]
    except (ValueError, KeyError, TypeError):
        raise FormatError(f"The template {name} is damaged. Save it again.") from None
    if version > FORMAT_VERSION:
        raise FormatError(f"The template {name} has format version {version}. Upgrade Workstead to use it.")
    return settings


def template_in(project: str, text: str) -> Name:
    name = Name.parse(text, project)
    if name.project != project:
        raise InvalidArgumentError(f"Templates belong to a project, and {name} is not in {project}. Save one there.")
    return name
