"""The container's system call filter: classic BPF that closes the parts of the kernel no build or test needs."""

import errno
import os
import socket
import struct

from workstead._errors import UnavailableError

# Numbers on x86-64 and on arm64, from the kernel's `unistd` tables.
REFUSED_CALLS: dict[str, tuple[int, int | None]] = {
    "acct": (163, 89),
    "add_key": (248, 217),
    "bpf": (321, 280),
    "chroot": (161, 51),
    "clock_adjtime": (305, 266),
    "clock_settime": (227, 112),
    "delete_module": (176, 106),
    "fanotify_init": (300, 262),
    "finit_module": (313, 273),
    "fsconfig": (431, 431),
    "fsmount": (432, 432),
    "fsopen": (430, 430),
    "fspick": (433, 433),
    "init_module": (175, 105),
    "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427),
    "io_uring_setup": (425, 425),
    "ioperm": (173, None),
    "iopl": (172, None),
    "kexec_file_load": (320, 294),
    "kexec_load": (246, 104),
    "keyctl": (250, 219),
    "modify_ldt": (154, None),
    "mount": (165, 40),
    "mount_setattr": (442, 442),
    "move_mount": (429, 429),
    "open_by_handle_at": (304, 265),
    "open_tree": (428, 428),
    "perf_event_open": (298, 241),
    "pivot_root": (155, 41),
    "quotactl": (179, 60),
    "quotactl_fd": (443, 443),
    "reboot": (169, 142),
    "request_key": (249, 218),
    "setns": (308, 268),
    "settimeofday": (164, 170),
    "swapoff": (168, 225),
    "swapon": (167, 224),
    "syslog": (103, 116),
    "umount2": (166, 39),
    "unshare": (272, 97),
    "uselib": (134, None),
    "userfaultfd": (323, 282),
}
_SOCKET = (41, 198)
_IOCTL = (16, 29)
_SIGNALLING = ((62, 129), (200, 130), (234, 131), (129, 138), (297, 240))  # kill, tkill, tgkill, and both sigqueues
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column above, and AUDIT_ARCH

# Other families are either not confined by a network namespace (vsock) or are rarely used kernel code.
_AF_NETLINK = 16
_SOCKET_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, _AF_NETLINK)
_TERMINAL_INJECTION = (0x5412, 0x541C)  # TIOCSTI, TIOCLINUX
_X32_CALLS = 0x40000000

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24  # offsets in `seccomp_data`
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000


def program(*, shielding_process_1: bool = False) -> bytes:
    """Linux drops the signals that process 1 has no handler for. On a kernel that does not, the filter can."""
    machine = os.uname().machine
    if machine not in _MACHINES:
        raise UnavailableError(f"The container has no system call filter for {machine}. Use x86-64 or arm64.")
    column, architecture = _MACHINES[machine]
    code = [
        _statement(_LOAD, _ARCHITECTURE),
        _statement(_IF_EQUAL, architecture, skip_if_true=1),
        _statement(_RETURN, _FAIL_WITH | errno.ENOSYS),
        _statement(_LOAD, _NUMBER),
        _statement(_IF_AT_LEAST, _X32_CALLS, skip_if_false=1),
        _statement(_RETURN, _FAIL_WITH | errno.ENOSYS),
    ]
    for numbers in REFUSED_CALLS.values():
        if (number := numbers[column]) is not None:
            code += _when(number, [_statement(_RETURN, _FAIL_WITH | errno.EPERM)])
    code += _when(
        _SOCKET[column], _by_argument(_FIRST_ARGUMENT, _SOCKET_FAMILIES, _ALLOW, _FAIL_WITH | errno.EAFNOSUPPORT)
    )
    code += _when(_IOCTL[column], _by_argument(_SECOND_ARGUMENT, _TERMINAL_INJECTION, _FAIL_WITH | errno.EPERM, _ALLOW))
    for numbers in _SIGNALLING if shielding_process_1 else ():
        code += _when(numbers[column], _by_argument(_FIRST_ARGUMENT, (1,), _FAIL_WITH | 0, _ALLOW))
    return b"".join([*code, _statement(_RETURN, _ALLOW)])


def _by_argument(offset: int, values: tuple[int, ...], if_listed: int, otherwise: int) -> list[bytes]:
    tests = [line for value in values for line in _when(value, [_statement(_RETURN, if_listed)])]
    return [_statement(_LOAD, offset), *tests, _statement(_RETURN, otherwise)]


def _when(value: int, body: list[bytes]) -> list[bytes]:
    return [_statement(_IF_EQUAL, value, skip_if_false=len(body)), *body]


def _statement(operation: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", operation, skip_if_true, skip_if_false, operand)
