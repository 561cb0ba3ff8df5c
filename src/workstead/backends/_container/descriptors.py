"""Descriptors of memory and of processes. A Python built for old systems, such as conda's, lacks the calls for them."""

import os
import signal

# Numbers from the kernel's `unistd` tables. Newer calls have the same one on every machine.
_MEMFD_CREATE = {"x86_64": 319, "aarch64": 279}
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
_MFD_CLOEXEC = 1


def memory_file(data: bytes) -> int:
    if hasattr(os, "memfd_create"):
        fd = os.memfd_create("workstead")
    else:
        fd = _system_call(_MEMFD_CREATE[os.uname().machine], b"workstead", _MFD_CLOEXEC)
    with open(fd, "wb", closefd=False) as file:
        file.write(data)
    os.lseek(fd, 0, os.SEEK_SET)
    return fd


def open_process(pid: int) -> int:
    return os.pidfd_open(pid) if hasattr(os, "pidfd_open") else _system_call(_PIDFD_OPEN, pid, 0)


def signal_process(fd: int, number: int) -> None:
    if hasattr(signal, "pidfd_send_signal"):
        signal.pidfd_send_signal(fd, number)
    else:
        _system_call(_PIDFD_SEND_SIGNAL, fd, number, 0, 0)


def _system_call(*arguments: int | bytes) -> int:
    import ctypes

    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if result < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return result
