"""The POSIX operations on names. Each lists its errors in the order that Linux checks them.

Every one can also raise what `View.locate` raises, EROFS, and for an agent EACCES.
"""

import errno
import stat

from workstead._errors import file_error
from workstead._fs.paths import AnyPath, is_within, to_bytes
from workstead._fs.view import FILE_MODE, LINK_MODE, View
from workstead._fs.volume import Spot


def locate_for_writing(view: View, path: AnyPath, *, make_parents: bool = False, follow: bool = True) -> Spot:
    """Where `open(path, "w")` would write. EISDIR if the path ends in a slash."""
    given = to_bytes(path)
    if given.endswith(b"/") and not _ends_in_dot(_locate_name(view, given)):
        raise file_error(errno.EISDIR, given)
    return view.locate(given, make_parents=make_parents, follow=follow)


def mkdir(view: View, path: AnyPath, mode: int = 0o755, *, parents: bool = False, exist_ok: bool = False) -> None:
    """EEXIST, unless `exist_ok` and the path leads to a directory."""
    spot = _locate_name(view, path, make_parents=parents)
    if exist_ok and spot.found is not None and (existing := view.locate(spot.path).found) and existing.is_dir:
        return
    view.create(spot, stat.S_IFDIR | stat.S_IMODE(mode))


def symlink(view: View, target: AnyPath, path: AnyPath) -> None:
    """ENOENT for an empty target; EEXIST; ENOENT if the path ends in a slash."""
    text = to_bytes(target)
    if not text:
        raise file_error(errno.ENOENT, text)
    view.create(_locate_new_file(view, path), LINK_MODE, [text])


def link(view: View, existing: AnyPath, path: AnyPath) -> None:
    """ENOENT; EEXIST; EXDEV; EPERM for a directory."""
    source = view.locate(existing, follow=False)
    if source.found is None:
        raise file_error(errno.ENOENT, source.given)
    view.link(source, _locate_new_file(view, path))


def remove(view: View, path: AnyPath, *, recursive: bool = False) -> None:
    """`unlink` or `rmdir`, whichever fits. ENOENT; ENOTDIR; EBUSY for a tree's root; EINVAL for a dot; ENOTEMPTY."""
    spot = _locate_name(view, path)
    view.require_removable(spot)
    _require_slash_fits(spot, spot)
    if _ends_in_dot(spot):
        raise file_error(errno.EINVAL, spot.given)
    if spot.node.is_dir and not recursive and spot.volume.children(spot.node):
        raise file_error(errno.ENOTEMPTY, spot.given)
    view.unlink(spot)


def rename(view: View, old: AnyPath, new: AnyPath, *, after_commit: list[Spot] | None = None) -> None:
    """EBUSY for a dot or a tree's root; ENOENT; ENOTDIR for a slash; EINVAL into itself; ENOTEMPTY; ENOTDIR; EISDIR.

    Between `/tmp` and the durable trees it copies and then removes, as `mv` does. Removal from `/tmp` cannot be
    rolled back, so with `after_commit` such a source is put on that list instead, for the caller to remove.
    """
    source, target = _locate_name(view, old), _locate_name(view, new)
    for spot in (source, target):
        if _ends_in_dot(spot):
            raise file_error(errno.EBUSY, spot.given)
    view.require_removable(source)
    _require_slash_fits(source, source)
    _require_slash_fits(target, source)
    if source.path != target.path:
        if is_within(target.path, source.path):
            raise file_error(errno.EINVAL, target.given)
        if is_within(source.path, target.path):
            raise file_error(errno.ENOTEMPTY, target.given)
    if target.found is not None:
        if _same_file(source, target):
            return
        if source.node.is_dir != target.found.is_dir:
            raise file_error(errno.ENOTDIR if source.node.is_dir else errno.EISDIR, target.given)
        if target.found.is_dir and target.volume.children(target.found):
            raise file_error(errno.ENOTEMPTY, target.given)
        view.unlink(target)
        target = target._replace(found=None)
    if source.volume is target.volume:
        view.move(source, target)
    else:
        _copy_tree(view, source, target, keep_times=True)
        if after_commit is not None and source.volume is view.scratch:
            after_commit.append(source)
        else:
            view.unlink(source)


def copy(view: View, old: AnyPath, new: AnyPath) -> None:
    """Copy a file over `new`, or a directory with all it holds to a `new` that does not exist yet.

    ENOENT; for a directory EINVAL into itself and EEXIST; for a file EISDIR, and EINVAL onto itself.
    """
    source = view.locate(old)
    if source.node.is_dir:
        target = _locate_name(view, new)
        if target.found is None and is_within(target.path, source.path):
            raise file_error(errno.EINVAL, target.given, "a directory cannot be copied into itself")
        _copy_tree(view, source, target, keep_times=False)
        return
    target = locate_for_writing(view, new)
    if _same_file(source, target):
        raise file_error(errno.EINVAL, target.given, "source and destination are the same file")
    _copy_file(view, source, target)


def _copy_file(view: View, source: Spot, target: Spot) -> Spot:
    pieces = view.read(source)
    is_new = target.found is None
    if is_new:
        target = view.create(target, FILE_MODE)
    if source.volume is target.volume is view.stage:
        view.set_content(target, source.node.size, source.node.content)
    else:
        view.write(target, pieces)
    if is_new:
        view.set_mode(target, source.node.mode)
    return target


def _copy_tree(view: View, source: Spot, target: Spot, *, keep_times: bool) -> None:
    waiting, copied = [(source, target)], []
    while waiting:
        source, target = waiting.pop()
        if source.node.is_dir:
            target = view.create(target, stat.S_IFDIR | 0o700)
            waiting += [(child, target.below(child.name, None)) for child in view.children(source)]
        elif source.node.is_link:
            target = view.create(target, LINK_MODE, [view.readlink(source)])
        else:
            target = _copy_file(view, source, target)
        copied.append((source.node, target))
    for node, target in reversed(copied):
        if node.is_dir:
            view.set_mode(target, node.mode)
        if keep_times:
            view.set_time(target, node.mtime_ns)


def _locate_name(view: View, path: AnyPath, *, make_parents: bool = False) -> Spot:
    """The last name itself: not followed, even when a slash comes after it."""
    given = to_bytes(path)
    return view.locate(given.rstrip(b"/") or given, follow=False, make_parents=make_parents)._replace(given=given)


def _locate_new_file(view: View, path: AnyPath) -> Spot:
    spot = _locate_name(view, path)
    if spot.found is None and spot.given.endswith(b"/"):
        raise file_error(errno.ENOENT, spot.given)
    return spot


def _require_slash_fits(spot: Spot, source: Spot) -> None:
    if spot.given.endswith(b"/") and not source.node.is_dir:
        raise file_error(errno.ENOTDIR, spot.given)


def _ends_in_dot(spot: Spot) -> bool:
    return spot.given.rstrip(b"/").rpartition(b"/")[2] in (b".", b"..")


def _same_file(first: Spot, second: Spot) -> bool:
    return first.volume is second.volume and second.found is not None and first.node.ino == second.found.ino
