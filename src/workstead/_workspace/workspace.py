"""The workspace that `workstead.open` returns."""

import atexit
import os
import time
import weakref
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from workstead._audit.recorder import Entry, Recorder
from workstead._egress.network import Network
from workstead._errors import Error, UnavailableError
from workstead._fs.files import Files
from workstead._fs.ledger import Ledger
from workstead._fs.mirror import Mirror
from workstead._fs.paths import AnyPath
from workstead._home.layout import Layout, already_exists
from workstead._home.names import Name
from workstead._home.pins import pinning
from workstead._policy.gate import Gate
from workstead._runtime.backend import Backend
from workstead._runtime.input import Stdin
from workstead._runtime.records import record_lost_runs
from workstead._runtime.result import Result
from workstead._runtime.runtime import OnOutput, Runtime
from workstead._runtime.terminal import Pty
from workstead._workspace import mounting, settings
from workstead._workspace.creation import create_workspace
from workstead._workspace.exposing import ports_of
from workstead._workspace.settings import Options
from workstead._workspace.warm_start import WarmStart, uses_a_directory

if TYPE_CHECKING:
    from workstead._audit.api import Audit
    from workstead._audit.metering import Health, Usage
    from workstead._egress.api import Egress, Secrets
    from workstead._git.api import Git
    from workstead._git.artifacts.api import Artifacts
    from workstead._history import History
    from workstead._home.publishing import Outlet
    from workstead._tools import Tools
    from workstead._workspace.policy import Policy


class Workspace:
    """One agent's computer. Get it from `workstead.open`. Any number of threads may use it at once."""

    def __init__(self, layout: Layout, name: Name, options: Options) -> None:
        self.name = str(name)
        self._layout = layout
        self._name = name
        began = time.perf_counter()
        with ExitStack() as resources:
            store = resources.enter_context(layout.opened(name))
            found = time.perf_counter()
            expires = options.ttl is not None or store.setting("ttl") is not None
            resources.enter_context(layout.in_use(name, expires=expires))
            recorder = Recorder(store, layout.path, self.name, options.actor, options.audit_sinks)
            resources.callback(recorder.close)
            gate = Gate(options.gate, self.name, options.actor)
            self._ledger = Ledger(store, layout.folder(name), options.actor, recorder, gate)
            self._network = Network(store, layout.path, recorder, gate)
            resources.callback(self._network.close)
            record_lost_runs(self._ledger)
            options = options.pinned(layout, store.setting("backends"))
            with pinning(layout, name, (given := options.stored()).get("backends")):
                mounts = mounting.attach(self._ledger, options.mounts)
                for key, value in given.items():
                    if value != store.setting(key):
                        store.set_setting(key, value)
            backends, absent = self._backends_for(options)
            self._for_forks = options._replace(mounts=mounts, ttl=None)
            self.fs = Files(self._ledger)
            mirror = Mirror(self._ledger, layout.path)
            warm_start = WarmStart(layout, name.project, self._ledger)
            mirror.tenancy.supply_directory = warm_start.supply_directory
            resources.callback(warm_start.restock)
            self._uses_a_directory = uses_a_directory(backends)
            self.runtime = Runtime(self.name, self._ledger, mirror, self._network, backends, absent)
            resources.callback(self.runtime._close)
            self._resources = resources.pop_all()
        # Or `open(name).fs.read_text(path)` would lose its workspace half way, or before the read is on record.
        self._ledger.facade = recorder.facade = self
        _open_here.add(self)
        recorder.time("find", found - began)
        recorder.time("attach", time.perf_counter() - found)

    @cached_property
    def audit(self) -> "Audit":
        from workstead._audit.api import Audit

        return Audit(self._ledger.recorder)

    @cached_property
    def egress(self) -> "Egress":
        from workstead._egress.api import Egress

        return Egress(self._network)

    @cached_property
    def policy(self) -> "Policy":
        from workstead._workspace.policy import Policy

        return Policy(self._ledger)

    @cached_property
    def secrets(self) -> "Secrets":
        from workstead._egress.api import Secrets

        return Secrets(self._network)

    @cached_property
    def git(self) -> "Git":
        from workstead._git.api import Git
        from workstead._git.callers import Application

        return Git(Application(self._ledger))

    @cached_property
    def artifacts(self) -> "Artifacts":
        from workstead._git.artifacts.api import Artifacts
        from workstead._git.callers import Application

        return Artifacts(Application(self._ledger))

    @cached_property
    def history(self) -> "History":
        from workstead._history import History

        return History(self._ledger)

    @cached_property
    def tools(self) -> "Tools":
        from workstead._tools import Tools

        return Tools(self._ledger, self.runtime, publishing=self._publish if self._outlet() else None)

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
        pty: Pty = False,
        secret_files: Mapping[str, str | bytes] | None = None,
        on_output: OnOutput | None = None,
    ) -> Result:
        """Run a command and wait for it. The options are those of `runtime.exec`."""
        return self.runtime._run(source, backend, cwd, env, stdin, args, timeout, pty, secret_files, on_output)

    def publish(self, path: AnyPath, expires: float = 3600) -> str:
        """A signed URL for the file as it is now, which anyone can fetch for `expires` seconds: a week at most.

        It takes a server, or a bucket: `workstead.open(..., publish_to="s3://BUCKET/PREFIX")`.
        """
        try:
            url = self._publish(path, expires)
        except OSError as error:
            self._ledger.account("publish", error)
            raise
        self._ledger.account("publish", None)
        return url

    def expose(self, port: int) -> str:
        """A URL on the host's loopback that leads to `port` on the container's, until `unexpose` or `close`."""
        return ports_of(self.runtime).expose(port)

    def unexpose(self, port: int) -> None:
        """Close the way that `expose` opened to the container's `port`, and its connections."""
        ports_of(self.runtime).unexpose(port)

    def fork(self, name: str, *, at: str | None = None) -> "Workspace":
        """Open a new workspace that starts with this one's present files and settings, sharing their storage.

        `name` is read as `workstead.open` reads it. With `at`, the files are those of that point in history.
        History and `/tmp` do not come along.
        """
        self._make_fork(parsed := Name.parse(name), at)
        return Workspace(self._layout, parsed, self._for_forks)

    def save_template(self, name: str) -> None:
        """Let workspaces of this project start as this one is now, with `workstead.open(..., template=name)`.

        It replaces a template of that name; workspaces that started from the old one are unharmed.
        """
        from workstead._home.templates import Templates, template_in

        parsed, templates = template_in(self._name.project, name), Templates(self._layout)
        self._ledger.before_access()
        with templates.hold_layers():
            templates.save(parsed, saved := templates.frozen(self._ledger.store))
        self._record_copy("template", parsed)
        if self._uses_a_directory:
            with suppress(OSError, Error):  # the template works without one
                self._ledger.authority.refresh()
                templates.stock_spare(parsed.project, saved["layers"], self._ledger.authority.rules)

    def usage(self) -> "Usage":
        """What this workspace has used since it was made, in every process."""
        from workstead._audit.metering import usage

        return usage(self._ledger.recorder)

    def health(self) -> "Health":
        """How well it has been served since it was made, in every process."""
        from workstead._audit.metering import health

        return health(self._ledger.recorder)

    def close(self) -> None:
        """Cancel this workspace's runs, end its processes and let go of its files. Nothing needs saving."""
        self.runtime._require_outside_runs()
        _open_here.discard(self)
        self._ledger.facade = None
        self._resources.close()

    def _outlet(self) -> "Outlet | None":
        return self._for_forks.outlet

    def _publish(self, path: AnyPath, expires: float) -> str:
        from workstead._home.links import Links
        from workstead._home.publishing import publish

        if (outlet := self._outlet()) is None:
            raise UnavailableError(
                "A link needs something to serve it. Use `workstead serve` and workstead.connect(), or name a bucket "
                'with workstead.open(..., publish_to="s3://BUCKET/PREFIX") or $WORKSTEAD_PUBLISH_TO.'
            )
        return publish(self._ledger, Links(self._layout, self._name), outlet, path, expires)

    def _backends_for(self, options: Options) -> tuple[list[Backend], dict[str, str]]:
        """Those that it may use, and why any others cannot be had."""
        if options.backends is None:
            return settings.restore(self._ledger.store.setting("backends"))
        return options.backends, {}

    def _make_fork(self, name: Name, at: str | None) -> None:
        from workstead._home.templates import Templates

        self._ledger.before_access()
        with (templates := Templates(self._layout)).hold_layers(), self._ledger.store.pin():
            revision = None if at is None else self.history._revision(at)
            if self._layout.exists(name) or not create_workspace(
                self._layout, name, templates.frozen(self._ledger.store, revision)
            ):
                raise already_exists(name)
        self._record_copy("fork", name)

    def _record_copy(self, op: str, copy: Name) -> None:
        """As durable as the copy itself, which stands even if there is no room left for this."""
        ledger = self._ledger
        try:
            with ledger.store.exclusive():
                ledger.recorder.enclose([Entry(op, [str(copy)])], None, None, ledger.actor)
        except OSError:
            ledger.recorder.note(op, str(copy))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Workspace {self.name}>"


_open_here: "weakref.WeakSet[Workspace]" = weakref.WeakSet()
os.register_at_fork(after_in_child=_open_here.clear)


@atexit.register
def _close_all() -> None:
    # What background processes wrote is saved on closing.
    for workspace in list(_open_here):
        workspace.close()
