"""Archives: a workspace and its history as one gzipped database that needs nothing else."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from workstead._audit.recorder import Recorder
from workstead._audit.warn import warn
from workstead._errors import FormatError, InvalidArgumentError, NotFoundError
from workstead._fs.ledger import Errand
from workstead._fs.mirror import bell
from workstead._fs.mirror.tenancy import Tenancy
from workstead._fs.mounts.source import Source
from workstead._fs.mounts.urls import local_path, without_secrets
from workstead._fs.paths import DURABLE_TREES
from workstead._home.bucket.returning import borrowed
from workstead._home.compression import compressed, decompressed, pieces_of
from workstead._home.layout import Layout, already_exists
from workstead._home.names import Name
from workstead._home.pins import pinning, pins_in
from workstead._host.directory import sync, write_atomically
from workstead._images import Images
from workstead._store import Store
from workstead._store.flatten import flatten
from workstead._store.fsck import problems


def archive(layout: Layout, name: Name, destination: str, options: Mapping[str, Any]) -> None:
    with archiving(layout, name, without_secrets(destination)) as pieces:
        save(layout, pieces, destination, options)


@contextmanager
def archiving(layout: Layout, name: Name, destination: str, actor: str | None = None) -> Iterator[Iterator[bytes]]:
    """The archive's bytes. `destination` is for the audit."""
    with borrowed(layout, name) as store, layout.workbench() as bench:
        if Tenancy(layout.folder(name)).busy:
            bell.ring(layout.folder(name), Errand.SAVE_BACKGROUND)
        flatten(store, bench / "flat.db")
        if problem := _first_problem(bench / "flat.db", str(name)):
            raise FormatError(f"{name} is damaged, so no archive was written. {problem}")
        yield compressed(pieces_of(bench / "flat.db"))
        with closing(Recorder(store, layout.path, str(name), actor, ())) as recorder:
            recorder.record("archive", destination)


def save(layout: Layout, pieces: Iterable[bytes], destination: str, options: Mapping[str, Any]) -> None:
    if (path := _local(destination)) is None:
        _upload(Source(destination, options), pieces)
    elif path.is_dir() or not path.parent.is_dir() or path.resolve().is_relative_to(layout.path):
        raise InvalidArgumentError(
            f"{path} cannot be the archive. Name a file in a folder that exists, outside the home."
        )
    else:
        write_atomically(path, pieces)


def unarchive(layout: Layout, name: Name, source: str, options: Mapping[str, Any]) -> None:
    def write_database(path: Path) -> None:
        local = _local(source)
        pieces = Source(source, options).read() if local is None else pieces_of(local)
        write_atomically(path, decompressed(pieces, without_secrets(source)))
        if problem := _first_problem(path, f"the archive {without_secrets(source)}"):
            raise FormatError(f"The archive {without_secrets(source)} is damaged, and was not opened. {problem}")
        sync(path)
        with closing(Store(path, str(name), path.parent)) as store:
            backends = store.setting("backends")
        pins.enter_context(pinning(layout, name, backends, present=False))
        for digest in pins_in(backends):
            try:
                Images(layout.path).resolve(digest)
            except NotFoundError as error:
                warn(f"{name} can run nothing yet. {error}")

    with ExitStack() as pins:
        if layout.folder(name).exists() or not layout.create(name, write_database):
            raise already_exists(name)


def _first_problem(database: Path, called: str) -> str | None:
    with closing(Store(database, called, database.parent)) as store:
        return next(problems(store, DURABLE_TREES), None)


def _local(location: str) -> Path | None:
    return Path(path) if (path := local_path(location)) else None


def _upload(target: Source, pieces: Iterable[bytes]) -> None:
    # In a transaction, a failure half way leaves no object that could pass for the archive.
    with target.reaching(), target.fs.transaction, target.fs.open(target.root, "wb") as file:
        for piece in pieces:
            file.write(piece)
