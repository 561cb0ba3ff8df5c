"""Derive awaitable methods from the blocking ones, signature and docstring included, so there are no twins."""

import asyncio
import contextvars
import functools
import inspect
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S")
C = TypeVar("C", bound=AbstractAsyncContextManager[Any])

_callers_loop: contextvars.ContextVar[asyncio.AbstractEventLoop] = contextvars.ContextVar("callers_loop")


class Wrapper(Generic[S]):
    def __init__(self, blocking: S) -> None:
        self._blocking = blocking


@functools.cache
def _executor() -> ThreadPoolExecutor:
    # Not the loop's own, whose few threads the application and name look-ups need.
    return ThreadPoolExecutor(max_workers=64, thread_name_prefix="workstead-aio")


os.register_at_fork(after_in_child=_executor.cache_clear)


async def in_thread(work: Callable[[], T], if_abandoned: Callable[[T], object] | None = None) -> T:
    """For work that ends by itself. Cancelling cannot stop it, so `if_abandoned` gets what nobody waited for."""
    context = contextvars.copy_context()
    context.run(_callers_loop.set, asyncio.get_running_loop())
    future = _executor().submit(context.run, work)
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        if if_abandoned is not None:
            future.add_done_callback(lambda done: done.cancelled() or done.exception() or if_abandoned(done.result()))
        raise


async def in_own_thread(work: Callable[[], T]) -> T:
    """For waiting on a run, which must neither fill the pool nor keep the interpreter from exiting."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def settle() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(settle,), daemon=True).start()
    return await asyncio.wrap_future(future)


async def clean_up(work: Callable[[], object]) -> None:
    """For a task that is being cancelled. It is done even if the task is cancelled again, and raises nothing."""
    done = asyncio.wrap_future(_executor().submit(work))
    done.add_done_callback(lambda done: done.cancelled() or done.exception())
    await asyncio.wait([done])


def by_name(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """Calls the object's own method of that name, which for a workspace on a server is not the class's."""

    @functools.wraps(method)
    def call(blocking: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = getattr(blocking, method.__name__)(*args, **kwargs)
        return result

    return call


def awaitable(
    method: Callable[Concatenate[S, P], T], *, waits: bool = False, takes_async: bool = False
) -> Callable[Concatenate[Wrapper[S], P], Coroutine[Any, Any, T]]:
    own = taking_async(by_name(method)) if takes_async else by_name(method)

    @functools.wraps(method)
    async def call(self: Wrapper[S], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await (in_own_thread if waits else in_thread)(lambda: own(self._blocking, *args, **kwargs))

    return call


def taking_async(function: Callable[P, T]) -> Callable[P, T]:
    """For use by `in_thread`: each async function among the arguments, or listed there, runs on the caller's loop."""

    def blocking(given: Any) -> Any:
        if isinstance(given, list | tuple) and any(map(inspect.iscoroutinefunction, given)):
            return [blocking(item) for item in given]
        if not inspect.iscoroutinefunction(given):
            return given
        loop = _callers_loop.get()
        return lambda *args: asyncio.run_coroutine_threadsafe(given(*args), loop).result()

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> T:
        return function(*map(blocking, args), **{key: blocking(value) for key, value in kwargs.items()})

    return call


def immediate(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[Wrapper[S], P], T]:
    """For a method that never waits."""
    own = by_name(method)

    @functools.wraps(method)
    def call(self: Wrapper[S], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return own(self._blocking, *args, **kwargs)

    return call


def iterable(
    method: Callable[Concatenate[S, P], Iterable[T]], *, waits: bool = False
) -> Callable[Concatenate[Wrapper[S], P], AsyncIterator[T]]:
    own = by_name(method)

    @functools.wraps(method)
    async def iterate(self: Wrapper[S], /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        items = ([item] for item in own(self._blocking, *args, **kwargs))
        while boxed := await (in_own_thread if waits else in_thread)(lambda: next(items, None)):
            yield boxed[0]

    return iterate


class Opening(Coroutine[Any, Any, C]):
    """Something being opened, for either `await` or `async with`."""

    def __init__(self, opening: Coroutine[Any, Any, C]) -> None:
        self._opening = opening

    def send(self, value: Any) -> Any:
        return self._opening.send(value)

    def throw(self, *error: Any) -> Any:
        return self._opening.throw(*error)

    def close(self) -> None:
        self._opening.close()

    def __await__(self) -> Generator[Any, None, C]:
        return self._opening.__await__()

    async def __aenter__(self) -> C:
        self._opened = await self._opening
        return self._opened

    async def __aexit__(self, *error: Any) -> None:
        await self._opened.__aexit__(*error)


def opening(function: Callable[P, T], wrap: Callable[[T], C]) -> Callable[P, Opening[C]]:
    """For a function that returns something to be closed."""

    async def opened(work: Callable[[], Any]) -> C:
        return wrap(await in_thread(work, lambda unwanted: unwanted.__exit__(*_CANCELLED)))

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Opening[C]:
        return Opening(opened(lambda: function(*args, **kwargs)))

    return call


def opening_method(
    method: Callable[Concatenate[S, P], T], wrap: Callable[[T], C]
) -> Callable[Concatenate[Wrapper[S], P], Opening[C]]:
    start = opening(by_name(method), wrap)

    @functools.wraps(method)
    def call(self: Wrapper[S], /, *args: P.args, **kwargs: P.kwargs) -> Opening[C]:
        return start(self._blocking, *args, **kwargs)

    return call


class Closing(Wrapper[S]):
    """Wraps a context manager."""

    async def __aexit__(self, *error: Any) -> None:
        blocking: Any = self._blocking
        await asyncio.shield(in_thread(lambda: blocking.__exit__(*error)))

    async def close(self) -> None:
        await self.__aexit__(None, None, None)


_CANCELLED = (asyncio.CancelledError, asyncio.CancelledError(), None)
