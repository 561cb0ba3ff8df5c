"""Hold a step's changes to the rules. Whatever made them, they all come through here before they are saved."""

from collections.abc import Iterator, Sequence

from workstead._policy.refusals import RefusedError, file_too_large, forbidden, history_full, workspace_full
from workstead._policy.rules import Rules
from workstead._store import Delta, Node, Stage, Store, Tree


def objections(rules: Rules, deltas: Sequence[Delta], base: Tree) -> Iterator[RefusedError]:
    """What the path rules and the file limit have against changes to `base`."""
    carried = _carried_along(deltas) if rules.suffixes is not None else set()
    for delta in deltas:
        path, before, after = delta
        if rules.has_paths and not (delta.is_directory_time and before):
            # A name that looked free in the container's directory may be a hard link to something hidden.
            why = rules.protects(path, before or (base.find(path) if rules.hidden else None), base)
            if why := why or (rules.refuses_link(path) if after and after.is_link else None):
                yield forbidden(path, why)
            elif before and before.is_dir and not (after and after.is_dir) and _holds_hidden(rules, base, path):
                yield forbidden(path, "holds a hidden path")
        if after is None or after.is_dir or not delta.kind:
            continue
        if after.size > rules.max_file and not _is_stored(after, base):
            yield file_too_large(path, rules.max_file)
        if (why := rules.refuses_suffix(path)) and path not in carried:
            yield forbidden(path, why)


def added_bytes(deltas: Sequence[Delta], base: Tree) -> int:
    """How much the files that grew have grown. A rename or a new link adds nothing, and a deletion earns nothing."""
    grown = {}
    for _, before, after in deltas:
        if after is not None and after.size > (size := before.size if before else 0):
            stored = base.node(after.ino)
            grown[after.ino] = max(0, after.size - max(size, stored.size if stored else 0))
    return sum(grown.values())


def require_room(rules: Rules, store: Store, stage: Stage) -> None:
    """Call inside the transaction. A step that frees room is let through, so that a full workspace can be emptied."""
    if stage.growth > 0 and store.steps.bytes_at(store.steps.head()) + stage.growth > rules.max_total:
        raise workspace_full(rules.max_total)
    if stage.growth >= 0 and stage.chunks.has_new and store.database.uses_more_than(rules.max_database):
        raise history_full(rules.max_database)


def _carried_along(deltas: Sequence[Delta]) -> set[bytes]:
    """Where files have arrived unchanged, only because their directory was renamed."""
    gone = {path for path, _, after in deltas if after is None}
    made = {path for path, before, _ in deltas if before is None}
    left = {(before, _name(path)) for path, before, _ in deltas if path.rpartition(b"/")[0] in gone}
    return {path for path, _, after in deltas if path.rpartition(b"/")[0] in made and (after, _name(path)) in left}


def _is_stored(node: Node, base: Tree) -> bool:
    stored = base.node(node.ino)
    return stored is not None and stored.content == node.content


def _holds_hidden(rules: Rules, base: Tree, path: bytes) -> bool:
    """The container's directory lacks what is hidden, so its changes do not name that."""
    directory = base.find(path) if rules.hidden else None
    children = base.children(directory) if directory and directory.is_dir else {}
    return any(rules.hides(path + b"/" + name, node, base) for name, node in children.items())


def _name(path: bytes) -> bytes:
    return path.rpartition(b"/")[2]
