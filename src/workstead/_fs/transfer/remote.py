"""Import from an fsspec URL."""

import os
import posixpath
import stat
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager

from workstead._fs.mounts.source import Source
from workstead._fs.paths import to_bytes
from workstead._fs.transfer.entries import Entry


def read_source(source: Source) -> Generator[Entry, None, None]:
    for listed in source.listing():
        data = source.read(listed.name) if stat.S_ISREG(listed.mode) else [to_bytes(listed.target)]
        yield Entry(to_bytes(listed.name), listed.mode, listed.mtime_ns, listed.size, data if listed.size else ())


@contextmanager
def downloaded(source: Source) -> Iterator[str]:
    """A single file, under its own name, since that says whether it is an archive."""
    with tempfile.TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, posixpath.basename(source.root)), "wb") as file:
            file.writelines(source.read())
        yield path
