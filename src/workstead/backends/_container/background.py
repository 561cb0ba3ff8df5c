"""Processes that outlive their runs: how long they may idle, and telling the next result when they are lost."""

import threading
from collections.abc import Callable
from pathlib import Path

from workstead._fs.last_use import seconds_unused
from workstead._host.timers import Timer
from workstead._runtime.losses import Note


class Background:
    def __init__(self, folder: Path, backend: str, max_idle: float, on_idle: Callable[[], None]) -> None:
        self._folder = folder
        self._backend = backend
        self._max_idle = max_idle
        self._on_idle = on_idle
        self._lock = threading.Lock()
        self._note: Note | None = None
        self._timer: Timer | None = None

    @property
    def has_idled(self) -> bool:
        return self._note is not None and seconds_unused(self._folder) >= self._max_idle

    def follow(self, exist: Callable[[], bool], *, may_begin: bool) -> None:
        """Call this when a run ends, and when the last process does."""
        with self._lock:
            if not exist():
                if note := self._forget():
                    note.withdraw()
            elif may_begin and self._note is None:
                self._note = Note(self._folder, self._lost("the application that owned them ended"))
                self._timer = Timer(self._max_idle, self._look)

    def lose(self, why: str) -> None:
        with self._lock:
            if note := self._forget():
                note.deliver(self._lost(why))

    def tell(self, notices: list[str]) -> None:
        for text in notices:
            Note(self._folder, f"In the background: {text}").deliver()

    def _lost(self, why: str) -> str:
        return f"The background processes of the {self._backend} backend were lost: {why}. Start again any you need."

    def _forget(self) -> Note | None:
        if self._timer:
            self._timer.cancel()
        note, self._note, self._timer = self._note, None, None
        return note

    def _look(self) -> None:
        note = self._note
        if self.has_idled:
            self._on_idle()
        with self._lock:
            if note is not None and note is self._note:
                left = self._max_idle - seconds_unused(self._folder)
                self._timer = Timer(left if left > 0 else self._max_idle, self._look)
