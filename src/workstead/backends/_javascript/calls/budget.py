"""How much one call, and one run, may read and write."""

import errno

from workstead._errors import file_error

LARGEST_CALL = 64 << 20
MOST_READ = 4 << 30
MOST_WRITTEN = 1 << 30
MOST_LISTED = 200_000


def require_fits(size: int) -> None:
    if size > LARGEST_CALL:
        how = f"one call moves up to {LARGEST_CALL >> 20} MiB; go in pieces with open, or use the container"
        raise file_error(errno.EFBIG, None, how)


class Budget:
    def __init__(self) -> None:
        self._read = 0
        self._written = 0

    def reading(self, size: int) -> None:
        require_fits(size)
        if self._read + size > MOST_READ:
            raise file_error(errno.EDQUOT, None, f"one run reads up to {MOST_READ >> 20:,} MiB; use the container")
        self._read += size

    def writing(self, size: int) -> None:
        if self._written + size > MOST_WRITTEN:
            raise file_error(errno.EDQUOT, None, f"one run writes up to {MOST_WRITTEN >> 20:,} MiB; use the container")
        self._written += size
