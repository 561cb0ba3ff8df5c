"""Which `runsc` this machine has, what is wrong with an old one, and what to install."""

import logging
import os
import re
import shutil
import subprocess
from functools import cache

INSTALL = "Install it: `sudo apt install runsc`, or as https://gvisor.dev/docs/user_guide/install/ says."
_FIRST_GOOD_RELEASE = "20240729"  # the oldest that has been seen to run `ls`
# Its errors may have been thrown away, and a pipe hides its exit code, so the command's text counts too.
_LISTING = re.compile(rb"(?<![\w.-])(ls|stat)(?![\w.(/-])")
_SYMPTOM = re.compile(rb"cannot (access|statx?) [^\n]{0,4096}: Invalid argument|top: failed tty set")


def program() -> str | None:
    return shutil.which("runsc")


def missing() -> str | None:
    return None if program() else f"isolation='gvisor' needs gVisor's `runsc` on PATH. {INSTALL}"


def version() -> str:
    """The date of its release, such as 20240729, or `unknown`."""
    try:
        path = program() or "runsc"
        return _version_of(path, os.stat(path).st_ctime_ns)
    except (OSError, subprocess.TimeoutExpired):
        return "unknown"


@cache
def _version_of(path: str, changed_ns: int) -> str:
    """`changed_ns` is only part of the cache's key, so that an upgrade is seen."""
    said = subprocess.run([path, "--version"], capture_output=True, timeout=10, check=False).stdout
    return found[0].decode() if (found := re.search(rb"20\d{6}", said)) else "unknown"


def advice() -> str | None:
    if (release := version()).isdigit() and release < _FIRST_GOOD_RELEASE:
        return (
            f"runsc {release} is old: under it, `ls` and `stat` may fail with 'Invalid argument' on files that are "
            "there, and `top` may not start. Use `find`, globs and `ps` instead, or install release "
            f"{_FIRST_GOOD_RELEASE} or newer, from Debian 13 or https://gvisor.dev/docs/user_guide/install/."
        )
    return None


def faults_met(source: bytes, output: bytes) -> list[str]:
    """A notice, for a run that may have met an old release's faults."""
    return [said] if (_LISTING.search(source) or _SYMPTOM.search(output)) and (said := advice()) else []


def warn_if_old() -> None:
    """A script may meet the faults unseen, so whoever runs the application is told, once."""
    if said := advice():
        _warn_once(said)


@cache
def _warn_once(text: str) -> None:
    logging.getLogger("workstead").warning(text)
