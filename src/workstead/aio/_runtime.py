import asyncio
import functools
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Concatenate

from workstead._runtime.backend import Backend
from workstead._runtime.result import Result
from workstead._runtime.run import Run as BlockingRun
from workstead._runtime.runtime import Runtime as Blocking
from workstead.aio._bridge import P, Wrapper, awaitable, by_name, in_thread, iterable, taking_async


class Run(Wrapper[BlockingRun]):
    """See `workstead.Run`. Iterate over it with `async for`."""

    close_stdin = awaitable(BlockingRun.close_stdin)
    write = awaitable(BlockingRun.write, waits=True)
    resize = awaitable(BlockingRun.resize)
    kill = awaitable(BlockingRun.kill)
    __aiter__ = iterable(BlockingRun.__iter__, waits=True)

    @property
    def id(self) -> str:
        return self._blocking.id

    @property
    def done(self) -> bool:
        return self._blocking.done

    async def result(self, timeout: float | None = None) -> Result:
        """Wait for the run to end. If the wait is cancelled or times out, the run goes on."""
        ended: Future[None] = Future()
        ended.set_running_or_notify_cancel()
        self._blocking._call_when_done(lambda: ended.set_result(None))
        await asyncio.wait([asyncio.wrap_future(ended)], timeout=timeout)
        return self._blocking.result(0)


def _giving_a_run(
    method: Callable[Concatenate[Blocking, P], BlockingRun], if_abandoned: Callable[[BlockingRun], object] | None
) -> Callable[Concatenate[Wrapper[Blocking], P], Coroutine[Any, Any, Run]]:
    @functools.wraps(method)
    async def call(self: Wrapper[Blocking], /, *args: P.args, **kwargs: P.kwargs) -> Run:
        return Run(await in_thread(lambda: method(self._blocking, *args, **kwargs), if_abandoned))

    return call


class Runtime(Wrapper[Blocking]):
    """See `workstead.Runtime`."""

    exec = _giving_a_run(taking_async(by_name(Blocking.exec)), if_abandoned=by_name(BlockingRun.kill))
    get = _giving_a_run(by_name(Blocking.get), if_abandoned=None)
    route = awaitable(Blocking.route)

    @property
    def backends(self) -> tuple[Backend, ...]:
        return self._blocking.backends
