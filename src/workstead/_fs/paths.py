"""The paths that an agent sees, and how names travel between text and bytes."""

import errno
import os

from workstead._errors import file_error

AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]

WORKSPACE = b"/workspace"
HOME = b"/home/agent"
SCRATCH = b"/tmp"
DURABLE_TREES = (WORKSPACE, HOME)
TREES = (*DURABLE_TREES, SCRATCH)
# E2B's home and working directory. In a workspace with the setting, it is a second name for /workspace.
USER_HOME = b"/home/user"
USER_HOME_SETTING = "user_home"

NAME_MAX = 255
PATH_MAX = 4095


def to_bytes(path: AnyPath) -> bytes:
    """A path as Linux holds it. Bytes that are not UTF-8 are spelt in text with surrogates, as `os` spells them."""
    given = os.fspath(path)
    try:
        encoded = given if isinstance(given, bytes) else given.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise file_error(errno.EINVAL, ascii(given), "the path is not valid Unicode") from None
    if b"\0" in encoded:
        raise file_error(errno.EINVAL, encoded, "a path cannot contain a NUL byte")
    if len(encoded) > PATH_MAX:
        raise file_error(errno.ENAMETOOLONG, encoded[:200] + b"...")
    return encoded


def to_text(path: bytes) -> str:
    return path.decode("utf-8", "surrogateescape")


def is_within(path: bytes, directory: bytes) -> bool:
    return path == directory or path.startswith(directory + b"/")


def is_allowed(path: bytes) -> bool:
    """Whether a normalised absolute path lies in one of the agent's trees."""
    return any(is_within(path, tree) for tree in TREES)


def in_user_home(path: bytes) -> bytes:
    """The second name of a normalised path in /workspace. Any other stays as it is."""
    return USER_HOME + path.removeprefix(WORKSPACE) if is_within(path, WORKSPACE) else path


def outside(path: bytes) -> OSError:
    return file_error(errno.EACCES, path, "outside /workspace, /home/agent and /tmp")
