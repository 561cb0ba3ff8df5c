"""What a container is to be given, whichever level of isolation builds it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from workstead.backends._container.system import System


class Walls(NamedTuple):
    directory: Path  # holds `workspace` and `home/agent`
    scratch: Path
    home: Path
    read_only: bool
    toolchains: Sequence[str]
    mounts: Mapping[bytes, Path]
    read_only_paths: Sequence[bytes]
    hidden_in_mounts: Mapping[bytes, int]  # each one's mode
    secret_files: Sequence[tuple[str, bytes]]
    system: System
    gpu_options: Sequence[str]  # for bubblewrap
    has_user_home: bool = False  # /workspace is bound there too: `find` and `cp -r` would not follow a link


class Harness(NamedTuple):
    """What holds a container from outside."""

    undertaker: int  # its pipe
    cgroups: Sequence[Path]  # the files by which to join them
    shared_memory: int  # the size of /dev/shm
    control: int  # the supervisor's end of its socket
    info: int  # a pipe, for the pid of process 1
    info_read: int
