"""`workstead.open` and the workspace it returns."""

import atexit
import os
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from workstead._errors import FormatError
from workstead._fs.files import Files
from workstead._fs.ledger import Ledger
from workstead._fs.mirror import Mirror
from workstead._fs.paths import DURABLE_TREES, AnyPath
from workstead._home.layout import DATABASE, Layout
from workstead._home.names import Name
from workstead._runtime.backend import Backend
from workstead._runtime.input import Stdin
from workstead._runtime.result import Result
from workstead._runtime.runtime import OnOutput, Runtime
from workstead._store import Store
from workstead._workspace import settings

if TYPE_CHECKING:
    from workstead._tools import Tools


class Workspace:
    """One agent's computer. Get it from `workstead.open`. Any number of threads may use it at once."""

    def __init__(self, layout: Layout, name: Name, backends: Sequence[Backend] | None, actor: str | None) -> None:
        self.name = str(name)
        self._layout = layout
        folder = layout.folder(name)
        with ExitStack() as resources:
            resources.callback(layout.hold(name).release)
            if not (folder / DATABASE).exists():
                raise FormatError(f"The database of {name} is missing. Restore a backup, or delete the workspace.")
            store = resources.enter_context(closing(Store(folder / DATABASE, self.name)))
            absent: Mapping[str, str] = {}
            if backends is None:
                backends, absent = settings.restore(store.setting("backends"))
            elif (described := settings.describe(backends)) != store.setting("backends"):
                store.set_setting("backends", described)
            self._ledger = Ledger(store, folder, actor)
            self.fs = Files(self._ledger)
            self.runtime = Runtime(self.name, self._ledger, Mirror(self._ledger, layout.path), backends, absent)
            resources.callback(self.runtime._close)
            self._resources = resources.pop_all()
        _open_here.add(self)

    @cached_property
    def tools(self) -> "Tools":
        from workstead._tools import Tools

        return Tools(self._ledger, self.runtime)

    def run(
        self,
        source: str,
        *,
        backend: str = "auto",
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        stdin: Stdin = None,
        args: Any = None,
        timeout: float | None = 600,
        on_output: OnOutput | None = None,
    ) -> Result:
        """Run a command and wait for it. The options are those of `runtime.exec`."""
        return self.runtime._run(source, backend, cwd, env, stdin, args, timeout, on_output)

    def close(self) -> None:
        """Cancel this workspace's runs, end its processes and let go of its files. Nothing needs saving."""
        _open_here.discard(self)
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Workspace {self.name}>"


def open(
    name: str,
    *,
    home: str | os.PathLike[str] | None = None,
    create: bool = True,
    backends: Sequence[Backend] | None = None,
    actor: str | None = None,
) -> Workspace:
    """Open the workspace `project/name`, or `name` in the project `default`.

        with workstead.open("acme/bug-17") as ws:
            ws.fs.import_from("./repo", "repo")
            print(ws.run("grep -rn total repo").stdout)

    Args:
        home: where workspaces live. By default `$WORKSTEAD_HOME`, else the platform's data folder.
        create: make the workspace if there is none. If False, a missing one is `NotFoundError`.
        backends: replaces the stored ones. A new workspace gets those installed; `[]` means files only.
        actor: who its steps are recorded under.
    """
    layout, parsed = Layout(home), Name.parse(name)
    if backends is not None:
        backends = list(backends)
    if create and not layout.folder(parsed).exists():
        stored = {} if backends is None else {"backends": settings.describe(backends)}
        layout.create(parsed, lambda path: Store.create(path, str(parsed), DURABLE_TREES, stored))
    return Workspace(layout, parsed, backends, actor)


_open_here: "weakref.WeakSet[Workspace]" = weakref.WeakSet()
os.register_at_fork(after_in_child=_open_here.clear)


@atexit.register
def _close_all() -> None:
    # What background processes wrote is saved on closing.
    for workspace in list(_open_here):
        workspace.close()
