"""Which `runsc` this machine has, and what to install."""

import re
import shutil
import subprocess

INSTALL = "Install it: `sudo apt install runsc`, or as https://gvisor.dev/docs/user_guide/install/ says."
_FIRST_GOOD_RELEASE = "20240729"  # the oldest that has been seen to run `ls`


def program() -> str | None:
    return shutil.which("runsc")


def missing() -> str | None:
    return None if program() else f"isolation='gvisor' needs gVisor's `runsc` on PATH. {INSTALL}"


def version() -> str:
    """The date of its release, such as 20240729, or `unknown`."""
    try:
        said = subprocess.run([program() or "runsc", "--version"], capture_output=True, timeout=10, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return "unknown"
    return found[0].decode() if (found := re.search(rb"20\d{6}", said)) else "unknown"


def advice() -> str | None:
    if (release := version()).isdigit() and release < _FIRST_GOOD_RELEASE:
        return (
            f"runsc {release} is old: under it, `ls` and `stat` may fail. Install release {_FIRST_GOOD_RELEASE} "
            "or newer, from Debian 13 or https://gvisor.dev/docs/user_guide/install/."
        )
    return None
