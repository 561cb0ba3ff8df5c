"""Talk to a remote over git's smart HTTP protocol."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, Protocol, cast
from urllib.parse import unquote, urlsplit

from dulwich.object_format import SHA1
from dulwich.object_store import BaseObjectStore, ObjectStoreGraphWalker
from dulwich.pack import PackData

from workstead._audit.recorder import Outcome
from workstead._errors import Error, GitError
from workstead._fs.paths import to_text
from workstead._git.call import Call
from workstead._git.forms import ARTIFACT_SCHEME, UnsupportedError
from workstead._git.repository import Repository
from workstead._git.storage import refs
from workstead._git.storage.objects import COMMIT, NULL, READ_ONLY_FILE, Objects
from workstead._store import CHUNK_SIZE

SILENT_SECONDS = 120

Credentials = tuple[str, str] | None


class Network(Protocol):
    """Who may be reached, and as whom."""

    credentials_hint: str  # what to do when a remote wants them

    def admit(self, url: str, remote: str | None) -> str:
        """Raise `GitError`, or give the URL as `.git/config` may hold it.

        `remote` says which remote of which repository has this URL, if one does.
        """

    def client(self, call: Call, url: str, credentials: Credentials) -> Any:
        """One of dulwich's, for a URL that has been admitted. It is closed after each exchange."""

    def vet(self, call: Call, pack: str) -> None:
        """Raise `GitError` if the pack in this file is not to be indexed."""

    def record(self, url: str, outcome: Outcome) -> None:
        """An exchange with a remote has ended."""

    def remember(self) -> None:
        """The command has succeeded."""


class Remote(Protocol):
    url: str

    def list(self) -> tuple[dict[bytes, bytes], bytes | None]:
        """Its branches and tags, and the branch that its HEAD is on."""

    def fetch(self, repo: Repository, wanted: Sequence[bytes], depth: int | None) -> None: ...

    def send(
        self, repo: Repository, updates: Mapping[bytes, bytes | None], check: Callable[[dict[bytes, bytes]], None]
    ) -> None:
        """`check` sees the remote's refs just before, and may raise."""


def split_credentials(url: str) -> tuple[str, Credentials]:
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


def connect(call: Call, given: str, remote: str | None = None) -> Remote:
    url, credentials = split_credentials(given)
    if call.network is None:
        raise UnsupportedError("it needs the network")
    if url.startswith(ARTIFACT_SCHEME):
        from workstead._git.artifacts.connection import ArtifactConnection

        call.network.admit(given, remote)
        return ArtifactConnection(call, given)
    if not re.match(r"https?://[^/]", url):
        raise GitError(f"'{url}' is not an http or https URL, nor an artifact's, and no other kind is supported")
    call.network.admit(given, remote)
    return Connection(call.network, url, call.network.client(call, url, credentials))


class Connection:
    def __init__(self, network: Network, url: str, client: Any) -> None:
        self.url = url
        self._network = network
        self._path = urlsplit(url).path
        self._client = client

    def list(self) -> tuple[dict[bytes, bytes], bytes | None]:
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
            self._network.vet(repo.call, pack)
            with closing(PackData(pack, SHA1)) as data:
                data.check()
                data.create_index(index, progress=lambda *_: repo.call.check_alive())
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
        store: Any = _Store(repo.objects, repo.call.check_alive)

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

        from workstead._egress.client import RequestError

        outcome: Outcome = "error"
        try:
            yield
            outcome = "ok"
        except HTTPUnauthorized:
            raise GitError(f"{self.url} wants credentials. {self._network.credentials_hint}") from None
        except RequestError as error:
            raise GitError(f"unable to access '{self.url}': {error}") from None
        except NotGitRepository:
            raise GitError(f"there is no repository at {self.url}") from None
        except Exception as error:
            if isinstance(error, Error) or (isinstance(error, OSError) and error.filename is not None):
                raise
            raise GitError(f"the transfer with {self.url} failed: {str(error) or type(error).__name__}") from error
        finally:
            self._client.close()
            self._network.record(self.url, outcome)


class _Store(BaseObjectStore):
    """As much of dulwich's interface as making a pack needs."""

    def __init__(self, objects: Objects, check_alive: Callable[[], None]) -> None:
        super().__init__(object_format=SHA1)
        self._objects = objects
        self._check_alive = check_alive

    def __contains__(self, sha1: bytes) -> bool:
        return _hex(sha1) in self._objects

    def get_raw(self, name: bytes) -> tuple[int, bytes]:
        self._check_alive()
        if name not in self:
            raise KeyError(name)
        return self._objects.raw(_hex(name))


def _hex(sha: bytes) -> bytes:
    return sha.hex().encode() if len(sha) == 20 else sha
