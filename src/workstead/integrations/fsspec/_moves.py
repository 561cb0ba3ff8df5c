"""Where `mv` puts each of its sources."""

import errno
import posixpath
from collections import Counter
from glob import has_magic
from pathlib import PurePosixPath
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.utils import stringify_path

from workstead._errors import InvalidArgumentError, file_error
from workstead.integrations.fsspec._workspaces import Address


def planned(fs: AbstractFileSystem, given: Any, to: Any) -> list[tuple[str, str]]:
    """Pairs of source and target, of which none would replace another's file."""
    if isinstance(to, list):
        if not isinstance(given, list) or len(given) != len(to):
            raise InvalidArgumentError("A list of destinations needs a list of as many sources.")
        moves = list(zip(fs._strip_protocol(given), fs._strip_protocol(to), strict=True))
    else:
        moves = _to_one_place(fs, given, to)
    moves = [(source, target) for source, target in moves if source != target]
    uses = Counter(path for move in moves for path in move)
    for source, target in moves:
        if Address.parse(source).path == ".":
            raise file_error(errno.EBUSY, source, "a workspace cannot be moved; name what is in it")
        if uses[target] > 1:
            raise file_error(errno.EEXIST, target, "one of these moves would replace the file of another")
    return moves


def _to_one_place(fs: AbstractFileSystem, given: Any, to: Any) -> list[tuple[str, str]]:
    target = fs._strip_protocol(to)
    is_directory = stringify_path(to).endswith("/") or fs.isdir(target)
    if not isinstance(given, list) and not has_magic(source := fs._strip_protocol(given)):
        if not is_directory or source == target or stringify_path(given).endswith("/"):
            return [(source, target)]
        return [(source, f"{target}/{posixpath.basename(source)}")]
    found = fs.expand_path(given)
    matched = set(map(PurePosixPath, found))
    tops = [path for path in found if matched.isdisjoint(PurePosixPath(path).parents)]
    if len(tops) == 1 and not is_directory and not isinstance(given, list):
        return [(tops[0], target)]
    return [(source, f"{target}/{posixpath.basename(source)}") for source in tops]
