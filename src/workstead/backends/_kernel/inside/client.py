"""A cell's command. Every cell waits for this to start, so it imports next to nothing.

It dies of a signal like any command until its turn comes. From then on the signal reaches the interpreter, which has
taken this run's mark, and the client stays to the cell's end.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

_ADDRESS = "\0workstead-kernel"  # abstract, so only this container's network has it
_RLIMIT_LOCKS = 10
_ATTEMPTS = 5


def start_keeper() -> None:
    listener = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    try:
        listener.bind(_ADDRESS)
        listener.listen(1024)
    except OSError:  # another client is doing it
        __import__("time").sleep(0.05)
    else:
        folder = __file__.rsplit("/", 2)[0]
        program = f"import sys; sys.path.append({folder!r}); from workstead_kernel import keeper; keeper.main()"
        actions: list[tuple[object, ...]] = [(posix.POSIX_SPAWN_DUP2, listener.fileno(), 0)]
        actions += [(posix.POSIX_SPAWN_OPEN, fd, "/dev/null", posix.O_WRONLY, 0) for fd in (1, 2)]
        arguments = ["python3", "-I", "-S", "-c", program]
        posix.posix_spawnp("python3", arguments, posix.environ, file_actions=actions)
    finally:
        listener.close()


def wait_for_turn() -> "tuple[_socket.socket, int]":
    """The connection, and the interpreter's process id."""
    descriptors = b"".join(fd.to_bytes(4, sys.byteorder) for fd in (0, 1))
    for _ in range(_ATTEMPTS):
        keeper = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        try:
            keeper.connect(_ADDRESS)
            request = b"%d %s" % (posix.getpid(), sys.argv[1].encode())
            keeper.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
            if interpreter := keeper.recv(16):
                return keeper, int(interpreter)
        except ConnectionRefusedError:
            start_keeper()
        except ConnectionError:
            pass
        keeper.close()
    sys.exit("Python did not start")


def mark_limit() -> int:
    """The rlimit by which the supervisor tells which run a process belongs to."""
    import resource

    try:
        resource.setrlimit(_RLIMIT_LOCKS, resource.getrlimit(_RLIMIT_LOCKS))
    except ValueError:  # gVisor
        return resource.RLIMIT_RSS
    return _RLIMIT_LOCKS


def kill_what_the_cell_started(interpreter: int) -> None:
    import resource

    mark = resource.getrlimit(limit := mark_limit())[0]
    seen = {1, interpreter, posix.getpid()}
    for _ in range(20):  # again, for any that were forking at the time
        found = {int(name) for name in posix.listdir("/proc") if name.isdigit()} - seen
        seen |= found
        for pid in sorted(found):
            try:
                if resource.prlimit(pid, limit)[0] == mark:
                    posix.kill(pid, _signal.SIGKILL)
            except OSError:
                continue


def main() -> int:
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    keeper, interpreter = wait_for_turn()
    for number in set(range(1, 32)) - {_signal.SIGKILL, _signal.SIGSTOP, _signal.SIGURG}:
        _signal.signal(number, _signal.SIG_IGN)
    killed = []  # the host sends SIGURG ahead of an interrupt that stands for a kill
    _signal.signal(_signal.SIGURG, lambda *_: killed.append(True))
    try:
        keeper.send(b"go")
        exit_code = int(keeper.recv(16) or 1)
    except ConnectionError:
        return 1
    if killed:
        kill_what_the_cell_started(interpreter)
        try:
            keeper.send(b"killed")
        except ConnectionError:
            return exit_code
    return exit_code


if __name__ == "__main__":
    posix._exit(main())
