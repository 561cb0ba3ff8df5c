from collections.abc import AsyncIterator
from typing import IO, Any, Self

from workstead._fs.files import Files as Blocking
from workstead.aio._bridge import Closing, Wrapper, awaitable, in_thread, iterable, opening_method


class File(Closing[IO[Any]]):
    """What `fs.open` gives. Iterate over it with `async for` to get lines."""

    async def read(self, size: int = -1) -> Any:
        return await in_thread(lambda: self._blocking.read(size))

    async def readline(self, size: int = -1) -> Any:
        return await in_thread(lambda: self._blocking.readline(size))

    async def write(self, data: Any) -> int:
        return await in_thread(lambda: self._blocking.write(data))

    async def seek(self, offset: int, whence: int = 0) -> int:
        return await in_thread(lambda: self._blocking.seek(offset, whence))

    async def tell(self) -> int:
        return await in_thread(self._blocking.tell)

    async def truncate(self, size: int | None = None) -> int:
        return await in_thread(lambda: self._blocking.truncate(size))

    async def __aenter__(self) -> Self:
        return self

    async def __aiter__(self) -> AsyncIterator[Any]:
        while line := await self.readline():
            yield line


class Files(Wrapper[Blocking]):
    """See `workstead.Files`."""

    chmod = awaitable(Blocking.chmod)
    copy = awaitable(Blocking.copy)
    exists = awaitable(Blocking.exists)
    export_to = awaitable(Blocking.export_to)
    glob = awaitable(Blocking.glob)
    grep = awaitable(Blocking.grep)
    import_from = awaitable(Blocking.import_from)
    link = awaitable(Blocking.link)
    listdir = awaitable(Blocking.listdir)
    mkdir = awaitable(Blocking.mkdir)
    open = opening_method(Blocking.open, File)
    read_bytes = awaitable(Blocking.read_bytes)
    read_text = awaitable(Blocking.read_text)
    readlink = awaitable(Blocking.readlink)
    remove = awaitable(Blocking.remove)
    rename = awaitable(Blocking.rename)
    stat = awaitable(Blocking.stat)
    symlink = awaitable(Blocking.symlink)
    utime = awaitable(Blocking.utime)
    walk = iterable(Blocking.walk)
    write_bytes = awaitable(Blocking.write_bytes)
    write_text = awaitable(Blocking.write_text)
