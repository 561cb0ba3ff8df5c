"""Set a workspace's mounts up when it is opened. They are stored, less their credentials."""

from collections.abc import Mapping
from typing import Any

from workstead._errors import InvalidArgumentError
from workstead._fs.files import Files
from workstead._fs.ledger import Ledger, OpenStep
from workstead._fs.mirror.tenancy import Tenancy
from workstead._fs.mounts import Mount, Mounts
from workstead._fs.paths import is_within, to_bytes, to_text
from workstead._host.directory import remove_tree
from workstead._host.locks import FileLock
from workstead._store import Stage


def attach(ledger: Ledger, given: Mapping[bytes, Mount] | None) -> dict[bytes, Mount]:
    """`given` replaces the stored mounts, and None keeps them. Nothing is stored until every source has answered."""
    with FileLock(ledger.folder / "mounts.lock") as setting_up:
        if given is not None:  # another process may be doing the same
            setting_up.acquire()
        return _attach(ledger, given)


def _attach(ledger: Ledger, given: Mapping[bytes, Mount] | None) -> dict[bytes, Mount]:
    ledger.mount_settings = ledger.store.setting("mounts")
    stored: Any = ledger.mount_settings or {}
    is_shown = Tenancy(ledger.folder).ownership.is_taken()  # a container may be showing the caches
    mounts = {to_bytes(path): Mount(**mount) for path, mount in stored.items()} if given is None else dict(given)
    described = {to_text(path): mount._stored() for path, mount in mounts.items()}
    new = [path for path in mounts if stored.get(to_text(path)) != described[to_text(path)]]
    table = Mounts(mounts, ledger.folder)
    for path in new:
        if not mounts[path].copy:
            _require_room(ledger.store.stage(), path)
            table[path].list_source(keep_cache=is_shown)
    if copies := sorted(path for path in new if mounts[path].copy and not _is_copied(path, stored, described)):
        with ledger.writing_at_length("import", b", ".join(copies)[:1000]) as view:
            for path in copies:
                Files(OpenStep(view)).import_from(mounts[path].url, path, options=mounts[path].options)
            for point in table:
                if any(is_within(point, path) for path in copies):
                    _require_room(view.stage, point)
    if any(not (node := ledger.store.tree().find(point)) or not node.is_dir for point in table):
        with ledger.writing("mount", b", ".join(table)[:1000]) as view:
            table.make_points(view.stage)
    if described != stored:
        ledger.store.set_setting("mounts", described)
        ledger.mount_settings = described
        if not is_shown:
            for cache in table.caches.glob("*"):
                if cache.name not in table.keys_in_use:
                    remove_tree(cache)
    ledger.mounts = table
    return mounts


def _is_copied(path: bytes, stored: Mapping[str, Any], described: Mapping[str, Any]) -> bool:
    """Only a new version is reason to import again, over what has been edited since."""
    before, now = stored.get(to_text(path), {}), described[to_text(path)]
    return all(before.get(key) == now[key] for key in ("copy", "version"))


def _require_room(stage: Stage, point: bytes) -> None:
    here = stage.root
    for name in point.split(b"/")[1:]:
        if (found := stage.lookup(here, name)) is None:
            return
        if not (here := found).is_dir:
            break
    if not here.is_dir or stage.children(here):
        raise InvalidArgumentError(f"A mount at {to_text(point)} would hide files. Choose a new or empty folder.")
