"""The layers that templates and forks share: uploaded once, and fetched once a node."""

from workstead._audit import totals
from workstead._errors import FormatError
from workstead._fleet.bucket import Bucket
from workstead._home.compression import compressed, decompressed, pieces_of
from workstead._home.layout import Layout
from workstead._host.directory import make_private, sync, write_atomically
from workstead._host.locks import FileLock
from workstead._store.layers import digest_of, layer_path


def share(layout: Layout, bucket: Bucket, digest: str) -> None:
    with layout.workbench() as bench, (bench / "packed").open("w+b") as file:
        file.writelines(compressed(pieces_of(layer_path(layout.layers, digest))))
        bucket.upload(_key(digest), file)


def fetch(layout: Layout, bucket: Bucket, digest: str) -> None:
    if (path := layer_path(layout.layers, digest)).exists():
        return
    make_private(layout.layers)
    called = f"The template layer {digest[:16]} in the bucket"
    with FileLock(lock_path := path.with_suffix(".lock")) as lock, layout.workbench() as bench:
        lock.acquire()
        if not path.exists():
            with (bench / "packed").open("w+b") as file:
                if not bucket.download(_key(digest), file):
                    raise FormatError(f"{called} is missing. Restore a backup.")
            write_atomically(draft := bench / "layer", decompressed(pieces_of(bench / "packed"), called))
            if digest_of(draft) != digest:
                raise FormatError(f"{called} is not what was put there. Restore a backup.")
            draft.chmod(0o400)
            draft.rename(path)
            sync(layout.layers)
            totals.count("layers_fetched", 1)
        lock_path.unlink()


def _key(digest: str) -> str:
    return f"layers/{digest}.db.gz"
