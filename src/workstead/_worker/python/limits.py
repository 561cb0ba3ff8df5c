"""What the Python isolate cannot do. The host imports this too."""

MEMORY = 256 << 20
SOURCE = 1 << 20
VALUE = 1 << 20
VARIABLES = 16 << 20
OUTPUT = 256 << 20
FILE = 32 << 20
WRITTEN = 2 << 30
SCANNED = 200_000

OUT_OF_MEMORY = f"it passed the memory limit of {MEMORY >> 20} MiB"


class UnsupportedError(Exception):
    """A run needs what CPython in the container has and the isolate lacks. The message says what."""
