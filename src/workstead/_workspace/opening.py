"""`workstead.open`: find a workspace, or make it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from workstead._audit.recorder import Sink
from workstead._errors import Error
from workstead._fs.mounts import Mount
from workstead._home.layout import Layout, NoWorkspaceError
from workstead._home.names import Name
from workstead._policy.gate import GateFunction
from workstead._runtime.backend import Backend
from workstead._workspace.creation import create_workspace
from workstead._workspace.settings import Options
from workstead._workspace.workspace import Workspace

_Opened = TypeVar("_Opened", bound=Workspace)

_MOST_TRIES = 100


def open(
    name: str,
    *,
    home: str | os.PathLike[str] | None = None,
    create: bool = True,
    template: str | None = None,
    backends: Sequence[Backend] | None = None,
    mounts: Mapping[str, Mount | str | os.PathLike[str]] | None = None,
    actor: str | None = None,
    ttl: float | None = None,
    gate: GateFunction | None = None,
    audit_sinks: Iterable[Sink] = (),
    publish_to: str | None = None,
    publish_options: Mapping[str, Any] | None = None,
) -> Workspace:
    """Open the workspace `project/name`, or `name` in the project `default`.

        with workstead.open("acme/bug-17") as ws:
            ws.fs.import_from("./repo", "repo")
            print(ws.run("grep -rn total repo").stdout)

    Args:
        home: where workspaces live. By default `$WORKSTEAD_HOME`, else the platform's data folder.
        create: make the workspace if there is none. If False, a missing one is `NotFoundError`.
        template: what a new workspace starts as. An existing one is left alone.
        backends: replaces the stored ones. A new workspace gets those installed; `[]` means files only.
            An image's name keeps the digest that it first had in this workspace, or in its template.
        mounts: replaces the stored ones. Each is a path, and an fsspec URL or a `Mount`.
        actor: who its steps are recorded under.
        ttl: idle seconds after which `gc` may delete it. It is stored; `math.inf` takes it away again.
        gate: sees each file, run and network event. It returns None to allow it, or a reason to deny it.
        audit_sinks: functions that get each audit record, besides the home's log.
        publish_to: `s3://BUCKET/PREFIX`, from which `publish` presigns. By default `$WORKSTEAD_PUBLISH_TO`.
        publish_options: s3fs's options for that bucket, such as `endpoint_url`. Neither is stored.
    """
    layout, parsed = Layout(home), Name.parse(name)
    options = Options.checked(backends, mounts, actor, ttl, gate, audit_sinks)
    if bucket := publish_to or os.environ.get("WORKSTEAD_PUBLISH_TO"):
        from workstead._home.presigning import Bucket

        options = options._replace(outlet=Bucket(bucket, publish_options))
    return open_as(Workspace, layout, parsed, options, create=create, template=template)


def open_as(
    kind: Callable[[Layout, Name, Options], _Opened],
    layout: Layout,
    name: Name,
    options: Options,
    *,
    create: bool,
    template: str | None,
) -> _Opened:
    for tries_left in reversed(range(_MOST_TRIES)):
        created = create and not layout.folder(name).exists() and _create_as_asked(layout, name, template, options)
        try:
            return kind(layout, name, options)
        except (OSError, Error) as error:
            if create and tries_left and isinstance(error, NoWorkspaceError):  # it was deleted just as we came
                continue
            if created:  # such as for a mount that cannot be reached
                take_back_if_unused(layout, name)
            raise
    raise AssertionError


def _create_as_asked(layout: Layout, name: Name, template: str | None, options: Options) -> bool:
    if template is None:
        return create_workspace(layout, name, options.pinned(layout, None).stored())
    from workstead._home.templates import Templates, template_in

    with (templates := Templates(layout)).hold_layers():
        saved = templates.load(template_in(name.project, template))
        return create_workspace(layout, name, saved | options.pinned(layout, saved.get("backends")).stored())


def take_back_if_unused(layout: Layout, name: Name) -> None:
    with suppress(OSError, Error), layout.opened(name, alone=True) as store:
        if store.steps.head() == 0:
            store.close()
            layout.remove(name)
