"""Paths as Deep Agents gives them, and errors as its model reads them."""

import errno
import posixpath

from workstead._errors import file_error
from workstead._fs.paths import TREES as _TREES
from workstead._fs.paths import to_text
from workstead.integrations._as_agent import WORKING_DIR

TREES = tuple(map(to_text, _TREES))
# Deep Agents keeps its own files in these, under a root that only a CompositeBackend can change.
_FRAMEWORKS_FOLDERS = ("blobs", "conversation_history", "large_tool_results")
_FRAMEWORKS_HOME = "/home/agent/.deepagents"
# It guesses no path: the tools turn glob's `a.py` into `/a.py`, and `/workspace/a.py` may be another file.
_WHERE_FILES_ARE = (
    f". Give the full path. The working directory is {WORKING_DIR}, and glob's results are relative to its `path`"
)


def is_the_frameworks(path: str) -> bool:
    return posixpath.normpath(path).lstrip("/").partition("/")[0] in _FRAMEWORKS_FOLDERS


def located(path: str) -> str:
    """Other paths outside the trees are not moved into them, since a command would then not find the same file."""
    if not path.startswith("/"):
        raise file_error(errno.EINVAL, path, f"give an absolute path, such as {WORKING_DIR}/{path}")
    return _FRAMEWORKS_HOME + posixpath.normpath(path) if is_the_frameworks(path) else path


def trees_beneath(path: str) -> list[str]:
    """Not empty for `/` and `/home`, which `ws.fs` cannot list."""
    return [tree for tree in TREES if path.startswith("/") and tree.startswith(path.rstrip("/") + "/")]


def explained(error: Exception, path: str) -> str:
    if isinstance(error, FileNotFoundError):
        return f"File '{path}' not found"
    if not isinstance(error, OSError):
        return f"File '{path}': {error}"
    outside = path.startswith("/") and not any(f"{path}/".startswith(f"{tree}/") for tree in TREES)
    advice = _WHERE_FILES_ARE if outside and isinstance(error, PermissionError) else ""
    return f"File '{path}': {error.strerror}{advice}"


def coded(error: OSError, path: str) -> str:
    """For uploads and downloads. A quota or a full disk has no code, and keeps its words."""
    return _CODES.get(error.errno) or explained(error, path)


_CODES: dict[int | None, str] = {
    errno.ENOENT: "file_not_found",
    errno.EISDIR: "is_directory",
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "permission_denied"),
    **dict.fromkeys((errno.EINVAL, errno.ELOOP, errno.ENAMETOOLONG, errno.ENOTDIR), "invalid_path"),
}
