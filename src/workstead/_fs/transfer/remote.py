"""Import from an fsspec URL."""

import os
import posixpath
import stat
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager

from workstead._errors import InvalidArgumentError
from workstead._fs.mounts.source import Source
from workstead._fs.mounts.urls import without_secrets
from workstead._fs.paths import to_bytes
from workstead._fs.transfer.entries import Entry


def read_source(source: Source) -> Generator[Entry, None, None]:
    for listed in source.listing():
        data = source.read(listed.name) if stat.S_ISREG(listed.mode) else [to_bytes(listed.target)]
        yield Entry(to_bytes(listed.name), listed.mode, listed.mtime_ns, listed.size, data if listed.size else ())


@contextmanager
def downloaded(source: Source) -> Iterator[str]:
    """A single file, under its own name, since that says whether it is an archive."""
    name = posixpath.basename(without_secrets(source.root))
    if name in ("", ".", ".."):
        raise InvalidArgumentError(f"{source.called} does not end in a file's name. Give the URL of a file.")
    with tempfile.TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, name), "wb") as file:
            file.writelines(source.read())
        os.chmod(path, 0o644)
        try:
            yield path
        except InvalidArgumentError as error:
            raise InvalidArgumentError(str(error).replace(path, source.called)) from None
