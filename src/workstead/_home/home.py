"""`workstead.Home`."""

import os
from pathlib import Path

from workstead._home.layout import Layout
from workstead._home.names import Name


class Home:
    """The folder where workspaces live: `path`, else `$WORKSTEAD_HOME`, else the platform's data folder.

    for name in workstead.Home().list():
        print(name)  # acme/bug-17
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._layout = Layout(path)

    @property
    def path(self) -> Path:
        return self._layout.path

    def list(self, project: str | None = None) -> list[str]:
        """The names of the workspaces, as `project/name`, sorted."""
        return [str(name) for name in self._layout.names() if project in (None, name.project)]

    def delete(self, name: str) -> None:
        """Delete a workspace for good. One that is open, in any process, is refused."""
        parsed = Name.parse(name)
        lock = self._layout.hold(parsed, alone=True)
        try:
            self._layout.discard(self._layout.folder(parsed))
        finally:
            lock.release()
