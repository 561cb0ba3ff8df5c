"""Where an adapter finds workspaces, and how it opens them."""

import inspect
from collections.abc import Mapping
from typing import Any

import workstead
from workstead._errors import InvalidArgumentError


class Place:
    """`options` are those of `workstead.open`."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        known = inspect.signature(workstead.open).parameters.keys() - {"name"}
        if unknown := sorted(options.keys() - known):
            raise InvalidArgumentError(f"There is no option {unknown[0]!r}. Use one of: {', '.join(sorted(known))}.")
        self._options = dict(options)

    def open(self, name: str, **overrides: Any) -> workstead.Workspace:
        return workstead.open(name, **self._options | overrides)

    def list(self, project: str | None = None) -> list[str]:
        return workstead.Home(self._options.get("home")).list(project)

    def delete(self, name: str) -> None:
        workstead.Home(self._options.get("home")).delete(name)
