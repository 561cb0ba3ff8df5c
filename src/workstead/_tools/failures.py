"""Errors, put into words that tell a model what to do next."""

import errno

from workstead._tools.limits import clipped
from workstead._tools.names import shown

_ADVICE = {
    errno.ENOENT: "Relative paths start at /workspace. Use ls or find to see what is there.",
    errno.EISDIR: "Name a file. Use ls to see what a directory holds.",
    errno.ENOTDIR: "Part of this path is a file. Check it with ls.",
    errno.ENOTEMPTY: "Pass recursive=true to delete it with all it holds.",
    errno.EACCES: "Use another path.",
    errno.EBUSY: "Mounts, /workspace, /home/agent and /tmp cannot be moved or deleted. Name something else.",
    errno.EROFS: "It can be read, and copied somewhere else to be changed.",
    errno.ELOOP: "Its links go round in a circle. Check them with ls.",
    errno.ENAMETOOLONG: "A name takes up to 255 bytes, and a path 4,095.",
    errno.ENOSPC: "Delete files that are no longer needed.",
    errno.EDQUOT: "Delete files that are no longer needed.",
}


def explain(error: Exception) -> str:
    if not isinstance(error, OSError) or error.errno is None:
        return clipped(str(error), 10_000)
    where = f"{clipped(shown(error.filename), 1_000)}: " if isinstance(error.filename, str | bytes) else ""
    return f"{where}{error.strerror}. {_ADVICE.get(error.errno, '')}".rstrip()
