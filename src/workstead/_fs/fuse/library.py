"""Load libfuse 3 through mfusepy, or say what this machine lacks."""

import os
import shutil
import sys
from functools import cache
from typing import Any

_INSTALL_FUSE = (
    "FUSE needs libfuse 3 and fusermount3. Install them: `sudo apt install fuse3`, or with dnf, pacman or apk."
)
_CHOICE = "FUSE_LIBRARY_NAME"


def missing_fuse() -> str | None:
    if sys.platform != "linux":
        return "FUSE needs Linux. Run Workstead in a Linux virtual machine to use it."
    if shutil.which("fusermount3") is None:
        return _INSTALL_FUSE
    try:
        if binding().fuse_version_major != 3:
            return "This process has loaded mfusepy with libfuse 2. Set FUSE_LIBRARY_NAME=fuse3 before it starts."
    except ImportError:
        return "FUSE needs mfusepy. Install it: `pip install 'workstead[fuse]'`."
    except (OSError, AttributeError):
        return _INSTALL_FUSE
    if not os.path.exists("/dev/fuse"):
        return "FUSE needs /dev/fuse. Run `sudo modprobe fuse`, or start Docker with `--device /dev/fuse`."
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        return "This user may not open /dev/fuse. Ask an administrator to give it the usual mode, 0666."
    return None


@cache
def binding() -> Any:
    """mfusepy, which prefers libfuse 2 unless it is told otherwise as it loads."""
    from importlib import import_module

    was_chosen = _CHOICE in os.environ
    os.environ.setdefault(_CHOICE, "fuse3")
    try:
        return import_module("mfusepy")
    finally:
        if not was_chosen:
            os.environ.pop(_CHOICE, None)
