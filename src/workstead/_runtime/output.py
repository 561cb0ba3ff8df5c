"""A run's output: bounded in memory, and readable live by any number of readers."""

import inspect
import threading
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property

from workstead._errors import InvalidArgumentError
from workstead._runtime.result import OutputEvent, Stream

STREAM_LIMIT = 16 << 20

_HEAD = STREAM_LIMIT // 2
_TAIL = STREAM_LIMIT - _HEAD
_EVENT_BYTES = 1 << 16
_TURNS_KEPT = 10_000
_PATIENCE = 2.0  # how long a flood waits for a reader that has stopped reading


def omission(count: int) -> bytes:
    return b"\n[... %d bytes omitted ...]\n" % count


def head_and_tail(data: bytes, limit: int) -> bytes:
    if len(data) <= limit:
        return data
    return data[: limit // 2] + omission(len(data) - limit // 2 * 2) + data[-(limit // 2) :]


class _Buffer:
    def __init__(self) -> None:
        self.head = bytearray()
        self.tail = bytearray()
        self.total = 0

    def add(self, data: bytes) -> None:
        room = _HEAD - len(self.head)
        self.head += data[:room]
        self.tail += data[room:]
        del self.tail[:-_TAIL]
        self.total += len(data)

    def read(self, start: int, end: int) -> tuple[bytes, int]:
        """Some of the bytes from `start` to `end`, and where the next read starts."""
        end = min(end, start + _EVENT_BYTES)
        if start < len(self.head):
            data = self.head[start:end]
        elif start < (tail_start := self.total - len(self.tail)):
            return omission(tail_start - start), tail_start
        else:
            data = self.tail[start - tail_start : end - tail_start]
        return bytes(data), start + len(data)

    def value(self) -> bytes:
        if self.total <= STREAM_LIMIT:
            return bytes(self.head + self.tail)
        tail = self.tail[64:]  # leaves room for the marker
        return bytes(self.head + omission(self.total - _HEAD - len(tail)) + tail)


class Reader:
    """A place in the output. `wake` is called, on any thread and under a lock, when there may be more."""

    def __init__(
        self, stdout: int = 0, stderr: int = 0, wake: Callable[[], object] | None = None, patience: float | None = None
    ) -> None:
        self.offsets: dict[Stream, int] = {"stdout": stdout, "stderr": stderr}
        self.wake = wake
        self.patience = patience
        self.turn = 0
        self.stalled = False


class Output:
    def __init__(self, sink: Callable[[OutputEvent], object] | None) -> None:
        if sink is not None and (not callable(sink) or inspect.iscoroutinefunction(sink)):
            raise InvalidArgumentError("on_output takes a plain function. For an async one, use workstead.aio.")
        self.on_error: Callable[[Exception], None] = lambda error: None
        self._sink = sink
        self._lock = threading.Lock()
        self._readers: list[Reader] = []
        self._seen = False
        self._closed = False
        self._is_hurried = False
        self._clear()

    @property
    def truncated(self) -> bool:
        return max(self._buffers["stdout"].total, self._buffers["stderr"].total) > STREAM_LIMIT

    @property
    def has_begun(self) -> bool:
        return self._turn_count > 0

    def value(self, stream: Stream) -> bytes:
        with self._lock:
            return self._buffers[stream].value()

    def write(self, stream: Stream, data: bytes) -> None:
        for start in range(0, len(data), _TAIL // 2):
            self._add(stream, data[start : start + _TAIL // 2])
        if self._sink is not None and data:
            self._seen = True
            try:
                self._sink(OutputEvent(stream, data))
            except Exception as error:
                self._sink = None
                self.on_error(error)

    def retract(self) -> bool:
        """Take back everything written so far, if nobody has seen any of it."""
        with self._lock:
            if not self._seen:
                self._clear()
            return not self._seen

    def hurry(self) -> None:
        """The run has been killed, so its end must not wait long for a reader that has stopped."""
        with self._lock:
            self._is_hurried = True
            self._changed.notify_all()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._announce()

    def __iter__(self) -> Iterator[OutputEvent]:
        self.join(reader := Reader())
        try:
            while event := self.next(reader):
                yield event
        finally:
            self._readers.remove(reader)  # the collector may get here with the lock held

    def join(self, reader: Reader) -> None:
        with self._lock:
            self._readers.append(reader)

    def leave(self, reader: Reader) -> None:
        with self._lock:
            self._readers.remove(reader)
            reader.stalled = True
            self._changed.notify_all()

    def next(self, reader: Reader, *, wait: bool = True) -> OutputEvent | None:
        """None at the end, or without `wait` when there is nothing new."""
        with self._lock:
            while (due := self._due(reader)) is None:
                if self._closed or not wait:
                    return None
                self._changed.wait()
            stream, end = due
            data, reader.offsets[stream] = self._buffers[stream].read(reader.offsets[stream], end)
            self._seen, reader.stalled = True, False
            self._changed.notify_all()
            return OutputEvent(stream, data)

    def _clear(self) -> None:
        self._buffers: dict[Stream, _Buffer] = {"stdout": _Buffer(), "stderr": _Buffer()}
        # Each time the output switches stream: which one spoke, and up to where. This keeps their order.
        self._turns: deque[tuple[Stream, int]] = deque(maxlen=_TURNS_KEPT)
        self._turn_count = 0

    def _add(self, stream: Stream, data: bytes) -> None:
        with self._lock:
            for reader in self._readers[:]:
                while not reader.stalled and self._would_lose(reader, stream, len(data)):
                    if not self._changed.wait(_PATIENCE if self._is_hurried else reader.patience or _PATIENCE):
                        reader.stalled = True
            buffer = self._buffers[stream]
            buffer.add(data)
            if self._turns and self._turns[-1][0] == stream:
                self._turns[-1] = (stream, buffer.total)
            else:
                self._turns.append((stream, buffer.total))
                self._turn_count += 1
            self._announce()

    @cached_property
    def _changed(self) -> threading.Condition:
        """Most runs never have a reader. Ask for it only with the lock held."""
        return threading.Condition(self._lock)

    def _announce(self) -> None:
        if self._readers:
            self._changed.notify_all()
        for reader in self._readers[:]:
            if reader.wake:
                reader.wake()

    def _would_lose(self, reader: Reader, stream: Stream, incoming: int) -> bool:
        return self._buffers[stream].total + incoming - _TAIL > max(_HEAD, reader.offsets[stream])

    def _due(self, reader: Reader) -> tuple[Stream, int] | None:
        first = self._turn_count - len(self._turns)
        for turn in range(max(reader.turn, first), self._turn_count):
            stream, end = self._turns[turn - first]
            if reader.offsets[stream] < end:
                reader.turn = turn
                return stream, end
        return None
