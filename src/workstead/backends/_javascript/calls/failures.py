"""File errors as Node reports them: with the system call that it would have made, and the path that it was given."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from workstead._errors import Error

Path = str | bytes


class FileCallError(Error):
    """`details` goes to the isolate, which words the message."""

    def __init__(self, code: int, syscall: str, path: Path | None, dest: Path | None, detail: str = "") -> None:
        super().__init__(os.strerror(code))
        self.details = {
            "code": errno.errorcode.get(code, "UNKNOWN"),
            "errno": -code,
            "syscall": syscall,
            "path": None if path is None else as_text(path),
            "dest": None if dest is None else as_text(dest),
            "detail": detail,
        }


@contextmanager
def as_syscall(syscall: str, path: Path | None = None, dest: Path | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        code = error.errno or errno.EIO
        detail = (error.strerror or "").removeprefix(os.strerror(code)).strip()  # such as a policy's reason
        raise FileCallError(code, syscall, path, dest, as_text(detail.encode(errors="replace"))) from None


def as_text(name: Path) -> str:
    return name if isinstance(name, str) else name.decode(errors="replace")
