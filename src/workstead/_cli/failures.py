"""What a command says of an `OSError`."""

import errno
import os
from argparse import Namespace
from pathlib import Path

from workstead._errors import Error
from workstead._home.layout import Layout
from workstead._home.names import Name


def explained(error: OSError, options: Namespace) -> str:
    path = os.fsdecode(error.filename) if isinstance(error.filename, bytes) else error.filename
    text = f"{path}: {error.strerror}" if path else error.strerror or str(error)
    if error.errno in (errno.EACCES, errno.EROFS) and not getattr(options, "client", None):
        return text + _remedy_for_the_home(path, options)
    return text


def _remedy_for_the_home(path: object, options: Namespace) -> str:
    """Empty unless the home is at fault. An error in a workspace's own storage may name no path."""
    try:
        layout = Layout(options.home)
        named = Path(str(path)) if path else layout.folder(Name.parse(getattr(options, "name", None) or ""))
    except (OSError, Error):
        return ""
    # A folder above the home is named when the home could not be made.
    if not (named.is_relative_to(layout.path) or (layout.path.is_relative_to(named) and not os.path.lexists(named))):
        return ""
    if os.access(next(filter(os.path.exists, (named, *named.parents))), os.R_OK | os.W_OK):
        return ""
    return (
        f". This user must be able to write all of the home, {layout.path}. Choose another with --home or "
        "$WORKSTEAD_HOME, or if root has worked in yours, take it back with chown -R."
    )
