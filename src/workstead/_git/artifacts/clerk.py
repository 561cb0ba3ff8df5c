"""All that a workspace does to its project's artifacts passes here: the gate, the quotas and the audit."""

import errno
import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import TypeVar, cast

from workstead._errors import Error, GitError, InvalidArgumentError, NotFoundError, file_error
from workstead._fs.paths import to_text
from workstead._fs.policed import PolicedView
from workstead._git.artifacts.objects import links
from workstead._git.artifacts.packs import Draft, unpacked
from workstead._git.artifacts.project import MOST_ARTIFACTS, OvertakenError, Project, checked_name, name_before
from workstead._git.artifacts.stored import KEPT, Refs, Stored
from workstead._git.call import Call
from workstead._git.forms import ARTIFACT_SCHEME
from workstead._git.storage import refs
from workstead._git.storage.objects import COMMIT
from workstead._git.storage.trees import directories_of
from workstead._policy.refusals import RefusedError, over_quota, run_too_large

_T = TypeVar("_T")

_MOST_TRIES = 20
_MOST_REFS = 10_000
_LONGEST_REF = 255
_UNTIL_GC = "Deleted and replaced work counts until the application runs gc"


def project_of(call: Call) -> Project:
    folder = call.view.scratch.folder
    return Project(folder.parents[2], folder.parent.name, call.check_alive)


class Clerk:
    """For one artifact and one call. The gate may wait for a person, so it is never asked under the lock."""

    def __init__(self, call: Call, name: str) -> None:
        self.name = checked_name(name)
        self.url = ARTIFACT_SCHEME + name
        self.project = project_of(call)
        self._call = call
        self._warden = cast(PolicedView, call.view).warden

    @contextmanager
    def recording(self, verb: str) -> Iterator[Callable[[str | None], None]]:
        """Put a failure on record. Success is recorded by calling what this gives, with a detail."""
        op, recorder, run = f"artifact_{verb}", self._warden.authority.recorder, self._warden.run
        try:
            with self.project.explaining(self.name):
                yield lambda detail: recorder.record(op, self.url, "ok", run, detail)
        except RefusedError:  # the warden has recorded it
            raise
        except (OSError, Error) as error:
            recorder.record(op, self.url, "denied" if isinstance(error, _ReadOnlyError) else "error", run, str(error))
            raise

    def create(self) -> None:
        with self.recording("create") as done:
            self.require_writable()
            self.project.require_free(self.name)
            with self._changing("write"):
                if self.project.count() >= MOST_ARTIFACTS:
                    raise self._refusal(f"a project has up to {MOST_ARTIFACTS:,} artifacts. {_UNTIL_GC}")
                self.project.create(self.name)
            done(None)

    def delete(self) -> None:
        with self.recording("delete") as done:
            self.require_writable()
            self.project.require_present(self.name)
            with self._changing("delete"):
                self.project.delete(self.name)
            done(None)

    def restore(self, commit: str | None) -> None:
        with self.recording("restore") as done:
            self.require_writable()
            if commit is None and self.project.exists(self.name):
                raise InvalidArgumentError(
                    f"The artifact {self.name} exists. To take back a forced push, give one of its replaced commits. "
                    "To bring back an earlier artifact of that name, delete this one and give the other's commit."
                )
            if not self.project.exists(self.name):
                with self._changing("write"):
                    self.project.undelete(self.name, commit)
                done(commit)
                return
            with self.project.open(self.name) as seen, self.drafting() as draft:
                kept = [name for name, sha in seen.refs.items() if name.startswith(KEPT) and sha.decode() == commit]
                if not kept:
                    raise NotFoundError(f"{commit!r:.50} is not among the replaced commits that {self.name} keeps.")
                draft.assumed.add(sha := seen.refs[kept[-1]])
                done(self.move(seen, draft, {name_before(kept[-1]): sha}))

    def ask_to_read(self) -> None:
        if self._warden.authority.gate.present:
            self._warden.ask("read", self.url.encode(), self.project.get(self.name).stored_bytes)

    def require_writable(self) -> None:
        if self._call.view._read_only:
            raise _ReadOnlyError(*file_error(errno.EROFS, detail="this backend is read-only").args, self.url)
        if self._warden.over_quota:
            raise GitError(
                "this run has passed a quota and may have left files half written, so it changes no artifact"
            )

    @contextmanager
    def drafting(self) -> Iterator[Draft]:
        used = self.project.size()
        with closing(Draft(self._call.view.scratch.folder, lambda size: self._require_room(used, size))) as draft:
            yield draft

    def move(self, seen: Stored, draft: Draft, updates: Mapping[bytes, bytes | None]) -> str:
        """Change these refs, if they are still as in `seen`. Returns what was done, for the record."""
        updates = {name: new for name, new in updates.items() if new != seen.refs.get(name)}
        if not updates:
            seen.settle()
            return "unchanged"
        if seen.head in updates and updates[seen.head] is None:
            raise GitError(f"{to_text(refs.short(seen.head))} is the artifact's default branch, and cannot be deleted")
        lost = [name for name, new in updates.items() if name in seen.refs and not _follows(seen, draft, name, new)]

        def change(now: Stored) -> None:
            if any(now.refs.get(name) != seen.refs.get(name) for name in updates):
                raise GitError(f"someone else pushed to {self.url} meanwhile. Pull, then push again")
            kept = {KEPT + b"%d/" % time.time_ns() + name.removeprefix(b"refs/"): now.refs[name] for name in lost}
            self.save(now, draft, {name: sha for name, sha in (now.refs | kept | updates).items() if sha})

        self.saving(draft, change, destroys=bool(lost))
        return ", ".join(described(name, seen.refs.get(name), new) for name, new in updates.items())

    def saving(self, draft: Draft, change: Callable[[Stored], _T], *, destroys: bool = False) -> _T:
        """`change` gets the artifact as it is now. It is called again if another node has changed that meanwhile."""
        ops, added = ["write", *["delete"] * destroys], self._warden.added
        for tries in range(_MOST_TRIES):
            with suppress(OvertakenError), self._changing(*ops, size=draft.size), self.project.open(self.name) as now:
                if not all(map(now.kind, draft.assumed)):
                    raise GitError(f"{self.url} was collected or made anew during the push. Push again")
                return change(now)
            self._warden.added = added
            time.sleep(random.uniform(0, 0.05 * tries))
        raise GitError(f"others keep pushing to {self.url}. Push again")

    def save(self, now: Stored, draft: Draft, new_refs: Refs) -> None:
        added = new_refs.keys() - now.refs.keys()
        if added and len(new_refs) > _MOST_REFS:
            raise self._refusal(f"an artifact has up to {_MOST_REFS:,} branches and tags. {_UNTIL_GC}")
        if any(len(name) > _LONGEST_REF for name in added if not name.startswith(KEPT)):
            raise GitError(f"the full name of a branch or a tag has up to {_LONGEST_REF} bytes")
        if refs.HEADS + b"HEAD" in added:
            raise GitError("HEAD cannot name a branch")
        if clash := directories_of(new_refs).intersection(new_refs):
            raise GitError(f"'{to_text(min(clash))}' cannot be both a ref and the beginning of another's name")
        size = draft.size + sum(len(name) + len(new_refs[name]) + 2 for name in added)
        self._require_room(self.project.size(), size)
        now.update(new_refs, draft)
        self._warden.added += size

    @contextmanager
    def _changing(self, *ops: str, size: int = 0) -> Iterator[None]:
        for op in ops:
            self._warden.ask(op, self.url.encode(), size * (op == "write"), object())  # no earlier answer holds
        self._call.check_alive()
        self._call.escape()
        with self.project.locked():
            yield

    def _require_room(self, used: int, size: int) -> None:
        self._call.check_alive()
        warden, rules = self._warden, self._warden.authority.rules
        if used + size > rules.max_total:
            raise self._refusal(f"the project's artifacts would pass max_total_bytes, {rules.max_total:,}. {_UNTIL_GC}")
        if warden.run and warden.added + max(0, self._call.view.stage.growth) + size > rules.max_run:
            raise warden.deny("write", run_too_large(rules.max_run))

    def _refusal(self, why: str) -> RefusedError:
        return self._warden.deny("write", over_quota(why, self.url.encode()))


class _ReadOnlyError(OSError):
    pass


def described(name: bytes, old: bytes | None, new: bytes | None) -> str:
    return to_text(b"%s %s -> %s" % (name, old or b"none", new or b"none"))


def _follows(stored: Stored, draft: Draft, name: bytes, new: bytes | None) -> bool:
    """Whether this is a fast-forward, going only by objects that have been checked."""
    seen = set(waiting := [new] if new and name.startswith(refs.HEADS) else [])
    while waiting and stored.refs[name] not in seen:
        sha = waiting.pop()
        found = links(sha, *unpacked((draft if draft.kind(sha) else stored).entry(sha)))
        waiting += (parents := {link.sha for link in found if link.kind == COMMIT} - seen)
        seen |= parents
    return stored.refs[name] in seen
