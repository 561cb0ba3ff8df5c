"""What binds every use of a workspace's files, and where each use is recorded."""

import json
import time
from collections.abc import Callable, Iterable, Sequence

from workstead._audit.recorder import Entry, Recorder
from workstead._errors import UnavailableError
from workstead._fs.paths import USER_HOME_SETTING, to_text
from workstead._policy import review
from workstead._policy.gate import FileEvent, Gate, GateRefusedError
from workstead._policy.refusals import RefusedError, denied_by_gate, run_too_large
from workstead._policy.rules import SETTING, UNLIMITED, Rules
from workstead._store import Delta, Store, Tree

_WATCHED = ("backends", "gated", "mounts", SETTING)
_FRESH_SECONDS = 0.05
_MOST_DENIALS = 100  # of one step, on record
_MOST_NOTICES = 10
_GRACE_SECONDS = 2.0


class Authority:
    """The stored settings that another process may change at any time, as this one last saw them."""

    def __init__(self, store: Store, recorder: Recorder, gate: Gate) -> None:
        self.store = store
        self.recorder = recorder
        self.gate = gate
        self.rules = Rules()
        self.mounts: object = None
        self.backends: object = None
        self._gated = False
        self._seen: tuple[str | None, ...] = (None,) * len(_WATCHED)
        self._seen_at = 0.0

    def refresh(self) -> None:
        with self.store.database.lock:  # or a slower thread could put older rules back
            self._seen_at = time.monotonic()
            if (seen := self.store.settings_text(_WATCHED)) != self._seen:
                stored = {key: json.loads(value) for key, value in zip(_WATCHED, seen, strict=True) if value}
                self.rules, self.mounts = Rules(stored.get(SETTING)), stored.get("mounts")
                self.backends, self._gated, self._seen = stored.get("backends"), bool(stored.get("gated")), seen

    def refresh_if_old(self) -> None:
        if time.monotonic() - self._seen_at > _FRESH_SECONDS:
            self.refresh()

    @property
    def has_user_home(self) -> bool:
        return bool(self.store.setting(USER_HOME_SETTING))

    @property
    def lacks_gate(self) -> bool:
        return self._gated and self.gate.function is None

    def require_gate(self, op: str, target: str) -> None:
        if self.lacks_gate:
            self.recorder.record(op, target, "denied", None, "The workspace was opened without its gate.")
            raise UnavailableError(
                f"{self.store.database.name} was opened with a gate, and runs nothing without one. "
                "Pass gate= again, or drop it on purpose with policy.clear_gate()."
            )


class Warden:
    """Answers for one call or run: asks the gate about each thing once, and records each read and denial once."""

    def __init__(self, authority: Authority, run: str | None = None, give_up: Callable[[], bool] | None = None) -> None:
        self.authority = authority
        self.run = run
        self.added = 0  # bytes that count against the run's quota besides its present changes
        self.notices: list[str] = []
        self.over_quota: RefusedError | None = None  # a run that went on has left half a file, so none of it is saved
        self.gate_refused = False
        self.give_up = give_up
        self._noted: set[tuple[str, bytes]] = set()
        self._denied: set[tuple[str, bytes]] = set()
        self._answers: dict[tuple[str, bytes, object], str | None] = {}

    def note(self, op: str, path: bytes) -> None:
        if (op, path) not in self._noted:
            self._noted.add((op, path))
            self.authority.recorder.note(op, path, "ok", self.run)

    def record_denial(self, op: str, path: bytes, why: str) -> None:
        if (op, path) not in self._denied and len(self._denied) <= _MOST_DENIALS:
            self._denied.add((op, path))
            more = " Further denials of this step are not recorded." * (len(self._denied) > _MOST_DENIALS)
            self.authority.recorder.record(op, path, "denied", self.run, why + more)

    def deny(self, op: str, refusal: RefusedError) -> RefusedError:
        """Put it on record, and tell the run's caller, since a script may hide the error."""
        self.record_denial(op, refusal.target, str(refusal.strerror))
        if len(self.notices) < _MOST_NOTICES and (notice := f"{refusal.strerror}.") not in self.notices:
            self.notices.append(notice)
        return refusal

    def ask(self, op: str, path: bytes, size: int, content: object = None) -> None:
        """Raises unless the gate, if there is one, allows it. An answer holds for as long as `content` is the same."""
        if not self.authority.gate.present:
            return
        if (key := (op, path, content)) not in self._answers:
            try:
                self.authority.gate.ask(FileEvent, self.run, self._patiently(), op=op, path=to_text(path), size=size)
                self._answers[key] = None
            except GateRefusedError as refusal:
                self._answers[key] = str(refusal)
        if (reason := self._answers[key]) is not None:
            self.gate_refused = True
            raise self.deny(op, denied_by_gate(path, op, reason))

    def _patiently(self) -> Callable[[], bool] | None:
        """A run that was killed still has its changes to save, so a gate that needs no person gets time to answer."""
        give_up, due = self.give_up, time.monotonic() + _GRACE_SECONDS
        return give_up and (lambda: give_up() and time.monotonic() > due)

    def review(self, deltas: Sequence[Delta], base: Tree) -> None:
        """Raises if the rules forbid any of these changes, and records each that they do."""
        rules, first = self.authority.rules, None
        removed = {delta.path for delta in deltas if delta.after is None}
        for count, refusal in enumerate(review.objections(rules, deltas, base)):
            self.deny("delete" if refusal.target in removed else "write", refusal)
            first = first or refusal
            if count > _MOST_DENIALS:
                break
        if first is not None:
            raise first
        is_agents = self.give_up is not None  # a run, or what its processes did afterwards
        if is_agents and rules.max_run < UNLIMITED and self.added + review.added_bytes(deltas, base) > rules.max_run:
            raise self.deny("write", run_too_large(rules.max_run))

    def ask_about(self, deltas: Sequence[Delta]) -> None:
        for path, _, after in (delta for delta in deltas if delta.kind):
            if after is None:
                self.ask("delete", path, 0)
            else:
                self.ask("write", path, after.size, (after.mode, after.content))


def entries_of(deltas: Iterable[Delta]) -> list[Entry]:
    written: list[bytes] = []
    deleted: list[bytes] = []
    for delta in deltas:
        if delta.kind:
            (written if delta.after else deleted).append(delta.path)
    return [Entry(op, paths) for op, paths in (("delete", deleted), ("write", written)) if paths]
