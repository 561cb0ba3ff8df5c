"""Talk to a remote over git's smart HTTP protocol."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, Protocol, cast
from urllib.parse import unquote, urlsplit

from dulwich.object_format import SHA1
from dulwich.object_store import BaseObjectStore, ObjectStoreGraphWalker
from dulwich.pack import PackData

from workstead._errors import Error, GitError
from workstead._fs.paths import to_text
from workstead._git.call import Call
from workstead._git.repository import Repository
from workstead._git.storage import refs
from workstead._git.storage.objects import COMMIT, NULL, READ_ONLY_FILE, Objects
from workstead._store import CHUNK_SIZE

_SILENT_SECONDS = 120


class Network(Protocol):
    """Who may be reached, and as whom."""

    def admit(self, url: str, remote: str | None) -> tuple[str, str] | None:
        """Raise `GitError`, or give the user name and password to use there, if any.

        `remote` says which remote of which repository has this URL, if one does.
        """


def split_credentials(url: str) -> tuple[str, tuple[str, str] | None]:
    """They are kept out of `.git/config`, where the agent could read them."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return url, None
    if "@" not in parts.netloc:
        return url, None
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    return bare, (unquote(parts.username or ""), unquote(parts.password or ""))


def remote_key(repo: Repository, name: str) -> str:
    return f"{to_text(repo.work.top.path)} {name}"


def connect(call: Call, given: str, remote: str | None = None) -> "Connection":
    url, credentials = split_credentials(given)
    if call.network is None:
        raise GitError("the network is closed to this workspace. The application can reach a remote through ws.git")
    if not re.match(r"https?://[^/]", url):
        raise GitError(f"'{url}' is not an http or https URL, and no other kind is supported")
    return Connection(url, call.network.admit(url, remote) or credentials)


class Connection:
    def __init__(self, url: str, credentials: tuple[str, str] | None) -> None:
        from dulwich.client import Urllib3HttpGitClient

        self.url = url
        parts = urlsplit(url)
        self._path = parts.path
        user, password = credentials or (None, None)
        base = f"{parts.scheme}://{parts.netloc}"
        self._client: Any = Urllib3HttpGitClient(
            base, username=user, password=password, timeout=_SILENT_SECONDS, thin_packs=False, quiet=True
        )

    def list(self) -> tuple[dict[bytes, bytes], bytes | None]:
        """Its branches and tags, and the branch that its HEAD is on."""
        with self._talking():
            found = self._client.get_refs(self._path)
        names = (name for name, sha in found.refs.items() if sha and name.startswith((refs.HEADS, refs.TAGS)))
        theirs = {name: found.refs[name] for name in names if refs.is_valid(name)}
        if any(len(sha) != 40 for sha in theirs.values()):
            raise GitError("the remote does not name its objects by SHA-1")
        default = found.symrefs.get(b"HEAD")
        if not default or not default.startswith(refs.HEADS):
            default = next((name for name, sha in sorted(theirs.items()) if sha == found.refs.get(b"HEAD")), None)
        return theirs, default

    def fetch(self, repo: Repository, wanted: Any, depth: int | None) -> None:
        if not wanted:
            return
        peeled = (repo.objects.peel(sha) for name in repo.refs.names() if (sha := repo.refs.get(name)))
        tips = [sha for kind, sha in peeled if kind == COMMIT]
        walker = cast(Any, ObjectStoreGraphWalker)(tips, repo.parents, shallow=set(repo.shallow))
        with tempfile.TemporaryDirectory(dir=repo.call.view.scratch.folder) as folder, self._talking():
            pack, index = os.path.join(folder, "pack"), os.path.join(folder, "idx")
            with open(pack, "wb") as file:
                result = self._client.fetch_pack(self._path, lambda *_, **__: wanted, walker, file.write, depth=depth)
            with closing(PackData(pack, SHA1)) as data:
                data.check()
                data.create_index(index)
                stem = b"objects/pack/pack-" + data.get_stored_checksum().hex().encode()
            for path, ending in ((pack, b".pack"), (index, b".idx")):
                with open(path, "rb") as source:
                    repo.git.write(stem + ending, iter(lambda: source.read(CHUNK_SIZE), b""), READ_ONLY_FILE)
        repo.objects.close()
        if result.new_shallow or result.new_unshallow:
            repo.shallow = (repo.shallow | (result.new_shallow or set())) - (result.new_unshallow or set())
            repo.git.write(b"shallow", [sha + b"\n" for sha in sorted(repo.shallow)])

    def send(
        self, repo: Repository, updates: Mapping[bytes, bytes | None], check: Callable[[dict[bytes, bytes]], None]
    ) -> None:
        """`check` sees the remote's refs just before, and may raise."""
        store: Any = _Store(repo.objects)

        def new_refs(theirs: dict[bytes, bytes]) -> dict[bytes, bytes]:
            check(theirs)
            return {name: sha or NULL for name, sha in updates.items()}

        def pack(have: Any, want: Any, **options: Any) -> Any:
            known = [sha for sha in have if sha in repo.objects]
            return store.generate_pack_data(known, want, shallow=repo.shallow, **options)

        with self._talking():
            result = self._client.send_pack(self._path.encode(), new_refs, pack)
        for name, problem in (result.ref_status or {}).items():
            if problem:
                raise GitError(f"the remote refused {to_text(name)}: {problem}")

    @contextmanager
    def _talking(self) -> Iterator[None]:
        from dulwich.client import HTTPUnauthorized
        from dulwich.errors import NotGitRepository

        try:
            yield
        except HTTPUnauthorized:
            raise GitError(f"{self.url} wants credentials. Give auth=(user, token)") from None
        except NotGitRepository:
            raise GitError(f"there is no repository at {self.url}") from None
        except Exception as error:
            if isinstance(error, Error) or (isinstance(error, OSError) and error.filename is not None):
                raise
            raise GitError(f"the transfer with {self.url} failed: {error or type(error).__name__}") from error


class _Store(BaseObjectStore):
    """As much of dulwich's interface as making a pack needs."""

    def __init__(self, objects: Objects) -> None:
        super().__init__(object_format=SHA1)
        self._objects = objects

    def __contains__(self, sha1: bytes) -> bool:
        return _hex(sha1) in self._objects

    def get_raw(self, name: bytes) -> tuple[int, bytes]:
        if name not in self:
            raise KeyError(name)
        return self._objects.raw(_hex(name))


def _hex(sha: bytes) -> bytes:
    return sha.hex().encode() if len(sha) == 20 else sha
