"""An artifact as a git remote: `artifact://NAME`."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import cast

from workstead._errors import Error, GitError
from workstead._fs.paths import to_text
from workstead._fs.policed import PolicedView
from workstead._git.artifacts import objects
from workstead._git.artifacts.clerk import Clerk
from workstead._git.artifacts.objects import Link
from workstead._git.artifacts.packs import Draft, write_pack
from workstead._git.artifacts.stored import Refs, Stored
from workstead._git.call import Call
from workstead._git.forms import ARTIFACT_SCHEME
from workstead._git.repository import Repository
from workstead._git.storage.objects import BLOB, COMMIT, READ_ONLY_FILE, TYPE_NAMES, id_of
from workstead._git.storage.refs import HEADS
from workstead._store import CHUNK_SIZE

WITHOUT_HISTORY = "`artifacts push --no-history`, or the option history set to false, pushes the files alone"


class ArtifactConnection:
    """A `Remote`."""

    def __init__(self, call: Call, url: str) -> None:
        with _as_git():
            self._clerk = Clerk(call, url.removeprefix(ARTIFACT_SCHEME).removesuffix("/"))
        self.url = self._clerk.url
        call.is_last_resort = True

    def list(self) -> tuple[Refs, bytes | None]:
        with _as_git(), self._clerk.recording("fetch"), self._clerk.project.open(self._clerk.name) as stored:
            self._clerk.ask_to_read()
            return stored.public_refs, stored.head

    def fetch(self, repo: Repository, wanted: Sequence[bytes], depth: int | None) -> None:
        if depth:
            repo.call.remark(b"warning: --depth is ignored for an artifact")
        clerk = self._clerk
        with _as_git(), clerk.recording("fetch" if repo.refs.names() else "clone") as done:
            with clerk.project.open(clerk.name) as stored:
                if not all(map(stored.kind, wanted)):
                    raise GitError(f"{self.url} was collected or made anew during the fetch. Try again")
                if shas := stored.reachable(wanted, repo.objects.__contains__):
                    _store_pack(repo, shas, stored)
            done(to_text(repo.work.top.path))

    def send(self, repo: Repository, updates: Mapping[bytes, bytes | None], check: Callable[[Refs], None]) -> None:
        clerk = self._clerk
        with _as_git(), clerk.recording("push") as done:
            clerk.require_writable()
            with clerk.project.open(clerk.name) as seen, clerk.drafting() as draft:
                check(seen.public_refs)
                tips = [Link(sha, COMMIT if name.startswith(HEADS) else None) for name, sha in updates.items() if sha]
                _gather(repo, tips, seen, draft)
                done(clerk.move(seen, draft, updates))


def is_hidden(repo: Repository, path: bytes) -> bool:
    view, top = cast(PolicedView, repo.call.view), repo.work.top
    return top.volume is view.stage and view.warden.authority.rules.hides(top.path + b"/" + path, None, None)


def _gather(repo: Repository, tips: list[Link], stored: Stored, draft: Draft) -> None:
    """Check and draft all that the artifact lacks. The agent can write anything into `.git`, so none is trusted."""
    waiting = [(link, b"") for link in tips]
    while waiting:
        (sha, expected, name), path = waiting.pop()
        if not (kind := draft.kind(sha)) and (kind := stored.kind(sha)):
            draft.assumed.add(sha)
        if not kind:
            if expected == BLOB and is_hidden(repo, path):
                raise GitError(f"its history holds {to_text(path)}, which is hidden by policy. {WITHOUT_HISTORY}")
            kind, data = _read(repo, sha)
            draft.add(sha, kind, data)
            prefix = path + b"/" if path else b""
            waiting += [(link, prefix + link.name) for link in objects.links(sha, kind, data)]
        if expected not in (None, kind):
            raise GitError(f"{sha.decode()} is a {TYPE_NAMES[kind].decode()}, which does not belong where it is used")
        if kind == BLOB and objects.lists_submodules(name):
            objects.require_safe_submodules(_read(repo, sha)[1])


def _read(repo: Repository, sha: bytes) -> tuple[int, bytes]:
    if repo.shallow and sha not in repo.objects:
        raise GitError(f"this is a shallow clone, and an artifact needs the whole history. {WITHOUT_HISTORY}")
    kind, data = repo.objects.raw(sha)
    if kind not in TYPE_NAMES or id_of(kind, len(data), [data]) != sha:
        raise GitError(f"the object {sha.decode()} is damaged")
    return kind, data


def _store_pack(repo: Repository, shas: list[bytes], stored: Stored) -> None:
    with tempfile.TemporaryFile(dir=repo.call.view.scratch.folder) as file:
        name, index = write_pack(file, shas, stored.entry)
        file.seek(0)
        stem = f"objects/pack/{name}".encode()
        repo.git.write(stem + b".pack", iter(lambda: file.read(CHUNK_SIZE), b""), READ_ONLY_FILE)
        repo.git.write(stem + b".idx", [index], READ_ONLY_FILE)
    repo.objects.close()


@contextmanager
def _as_git() -> Iterator[None]:
    try:
        yield
    except GitError:
        raise
    except Error as error:
        raise GitError(str(error)) from None
