"""Listing and searching, with Deep Agents' own rules for globs."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from deepagents.backends.protocol import FileInfo, GrepMatch, GrepResult
from deepagents.backends.utils import compile_grep_include_glob

from workstead import Files
from workstead.integrations._as_agent import WORKING_DIR
from workstead.integrations.deepagents._paths import TREES, located, trees_beneath


def ls(files: Files, path: str) -> list[FileInfo]:
    if trees := trees_beneath(path):
        depth = path.rstrip("/").count("/") + 2
        return [{"path": "/".join(tree.split("/")[:depth]), "is_dir": True} for tree in sorted(trees)]
    return [_described(files, posixpath.join(path, name)) for name in files.listdir(located(path))]


def _described(files: Files, path: str) -> FileInfo:
    try:
        stat = files.stat(located(path))
    except OSError:  # a link that dangles, loops, or leads out to the system
        return {"path": path, "is_dir": False}
    modified = datetime.fromtimestamp(stat.mtime, UTC).isoformat()
    return {"path": path, "is_dir": stat.is_dir, "size": stat.size if stat.is_file else 0, "modified_at": modified}


def root_for(pattern: str | None, path: str | None) -> str:
    """With no path, a search is of the working directory, unless its glob starts with a tree's own path."""
    if path:
        return posixpath.normpath(re.sub("^/+", "/", path))  # results are cut by its length
    return "/" if (pattern or "").startswith(tuple(f"{tree}/" for tree in TREES)) else WORKING_DIR


def glob(files: Files, pattern: str, root: str) -> Iterator[tuple[str, bool]]:
    """Each match's path beneath `root`, and whether it is a directory."""
    matches = compile_grep_include_glob(pattern)
    for top in trees_beneath(root) or [root]:
        prefix = top[len(root) :].lstrip("/")
        for directory, directories, others in files.walk(real := located(top)):
            above = posixpath.join(prefix, directory[len(real.rstrip("/")) :].strip("/"))
            for names, is_dir in ((directories, True), (others, False)):
                yield from ((path, is_dir) for name in names if matches(path := posixpath.join(above, name)))


def grep(files: Files, text: str, root: str, pattern: str | None, most: int | None) -> GrepResult:
    found: list[GrepMatch] = []
    for top in _searched(files, root, pattern):
        real, room = located(top), None if most is None else max(most, 0) + 1 - len(found)
        for match in files.grep(text, real, literal=True, limit=room):
            found.append({"path": top + match.path[len(real) :], "line": match.line, "text": match.text})
        if most is not None and len(found) > most:
            return GrepResult(matches=found[:-1], truncated=True)
    return GrepResult(matches=found)


def _searched(files: Files, root: str, pattern: str | None) -> Iterator[str]:
    if not pattern:
        yield from trees_beneath(root) or [root.rstrip("/")]
    elif not trees_beneath(root) and not files.stat(located(root)).is_dir:
        if compile_grep_include_glob(pattern)(posixpath.basename(root)):
            yield root
    else:
        for name, is_dir in glob(files, pattern, root):
            with suppress(FileNotFoundError):  # removed since the walk began
                path = posixpath.join(root, name)
                if not is_dir and files.stat(located(path), follow_symlinks=False).is_file:
                    yield path
