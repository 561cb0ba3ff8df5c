"""Commands that outlast a tool call, as the SDK's pty calls know them."""

import asyncio
import codecs
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

from agents.sandbox.errors import PtySessionNotFoundError
from agents.sandbox.session import pty_types

from workstead import Result, Run
from workstead.aio._bridge import in_thread
from workstead.integrations._as_agent import remarks

_KEPT = 1 << 19  # characters at each end of the output that nobody has collected yet


class _Unread:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._head = self._tail = ""
        self._omitted = 0

    def add(self, text: str) -> None:
        with self._lock:
            room = _KEPT - len(self._head)
            self._head += text[:room]
            tail = self._tail + text[room:]
            self._tail = tail[-_KEPT:]
            self._omitted += len(tail) - len(self._tail)

    def take(self) -> str:
        with self._lock:
            gap = f"\n[... {self._omitted} characters omitted ...]\n" if self._omitted else ""
            text = self._head + gap + self._tail
            self._head, self._tail, self._omitted = "", "", 0
            return text


class _Process:
    def __init__(self, run: Run, tty: bool) -> None:
        self.run = run
        self.unread = _Unread()
        self.last_used = time.monotonic()
        # Typing waits for a program that does not read, and must stay in order.
        self.keyboard = ThreadPoolExecutor(1, "workstead-keyboard") if tty else None
        self.ended: Future[Result] = Future()
        self.ended.set_running_or_notify_cancel()
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in ("stdout", "stderr")}
        try:
            for stream, data in self.run:
                self.unread.add(decoders[stream].decode(data))
            self.unread.add("".join(decoder.decode(b"", final=True) for decoder in decoders.values()))
            self.ended.set_result(self.run.result())
        except Exception as error:
            self.ended.set_exception(error)

    async def wait(self, seconds: float | None) -> bool:
        ended = asyncio.wrap_future(self.ended)
        try:
            await asyncio.wait([ended], timeout=seconds)
        finally:
            _ = ended.cancel() or ended.exception()  # an error is raised from `self.ended`, so asyncio need not log it
        return self.ended.done()

    async def kill(self) -> None:
        """Returns once what it wrote has been saved."""
        if not self.ended.done():
            await asyncio.shield(in_thread(self.run.kill))
            await self.wait(None)


class Processes:
    def __init__(self) -> None:
        self._live: dict[int, _Process] = {}

    async def start(self, run: Run, tty: bool, seconds: float | None, tokens: int | None) -> pty_types.PtyExecUpdate:
        id = pty_types.allocate_pty_process_id(set(self._live))
        process = self._live[id] = _Process(run, tty)
        try:
            await self._make_room()
            milliseconds = pty_types.clamp_pty_yield_time_ms(10_000 if seconds is None else int(seconds * 1000))
            return await self._collect(id, process, milliseconds, tokens)
        except asyncio.CancelledError:
            self._live.pop(id, None)
            await process.kill()
            raise

    async def type(self, id: int, text: str, seconds: float | None, tokens: int | None) -> pty_types.PtyExecUpdate:
        if (process := self._live.get(id)) is None:
            raise PtySessionNotFoundError(session_id=id)
        if text:
            if process.keyboard is None:
                raise RuntimeError("stdin is not available for this process")  # the SDK's tool matches these words
            process.keyboard.submit(process.run.write, text)  # fails only once the run has ended, which is reported
        milliseconds = pty_types.resolve_pty_write_yield_time_ms(
            yield_time_ms=250 if seconds is None else int(seconds * 1000), input_empty=not text
        )
        return await self._collect(id, process, milliseconds, tokens)

    async def kill_all(self) -> None:
        processes, self._live = self._live.values(), {}
        await asyncio.gather(*(process.kill() for process in processes))

    async def _make_room(self) -> None:
        if len(self._live) > pty_types.PTY_PROCESSES_MAX:
            uses = [(id, process.last_used, process.ended.done()) for id, process in self._live.items()]
            if (oldest := pty_types.process_id_to_prune_from_meta(uses)) is not None:
                await self._live.pop(oldest).kill()

    async def _collect(
        self, id: int, process: _Process, milliseconds: int, tokens: int | None
    ) -> pty_types.PtyExecUpdate:
        process.last_used = time.monotonic()
        has_ended = await process.wait(milliseconds / 1000)
        text, original_tokens = pty_types.truncate_text_by_tokens(process.unread.take(), tokens)
        if not has_ended:
            return pty_types.PtyExecUpdate(id, text.encode(), None, original_tokens)
        self._live.pop(id, None)
        result = process.ended.result()
        text += remarks(result, text)  # after the cut, which could otherwise take them
        return pty_types.PtyExecUpdate(None, text.encode(errors="replace"), result.exit_code, original_tokens)
