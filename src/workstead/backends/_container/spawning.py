"""Start one command's bash, for the supervisor. This runs inside the container too, on a Python as old as 3.8."""

from __future__ import annotations

import os
import resource

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable

    from workstead.backends._container.handover import Action, Terminal
else:
    import _signal as signal  # `signal` brings in `enum`, which is slow

_LONGEST_ARGUMENT = 128 * 1024 - 1
SOURCE_FD = 63
BARRIER_FD = 62
# With one of these in its environment, bash might skip BASH_ENV, or run something before it.
_CHANGES_STARTUP = (b"BASH", b"LD_", b"POSIX", b"SHELLOPTS=", b"SSH", b"_=", b"GCONV_PATH=")
LENT = "/opt/workstead/lent"  # the host's programs, for an image that lacks them


def lent_command(program: str, name: str | None = None) -> list[str]:
    top = f"{LENT}/{program}"
    return [f"{top}/ld.so", "--library-path", f"{top}/lib", "--argv0", name or program, f"{top}/bin/{program}"]


def command_for(path: str) -> list[bytes]:
    """What starts the system's program, or the one that is lent in its place."""
    program = os.path.basename(path)
    return [word.encode() for word in (lent_command(program) if os.path.isdir(f"{LENT}/{program}") else [path])]


def spawn(request: int, stdin: int, stdout: int, stderr: int, terminal: Callable[[bytes], Terminal]) -> int:
    """The request has NUL between its fields.

    They are the source; the directory; `pipe` or `null` for the input, or a terminal's `winsize` in hex; the largest
    file or -1; and each NAME=value.
    """
    with open(request, "rb", closefd=False) as file:
        source, cwd, input_kind, largest_file, *variables = file.read().split(b"\0")
    descriptors = [(stdin if input_kind == b"pipe" else 0, 0), (stdout, 1), (stderr, 2)]
    if len(source) > _LONGEST_ARGUMENT:
        os.ftruncate(request, len(source))
        descriptors.append((request, SOURCE_FD))
        source = b'eval "exec %d<&-; $(</proc/self/fd/%d)"' % (SOURCE_FD, SOURCE_FD)
    arguments = [b"-c", source]
    if any(variable.startswith(_CHANGES_STARTUP) for variable in variables):
        afresh = [*command_for("/usr/bin/env"), b"-i", b"--", *variables, *command_for("/bin/bash"), *arguments]
        arguments, variables = [b"-c", b'exec "$@"', b"bash", *afresh, b"bash"], []
    os.chdir(cwd)
    try:
        actions: list[Action] = [(os.POSIX_SPAWN_DUP2, *pair) for pair in descriptors]
        if input_kind in (b"pipe", b"null"):
            return spawn_limited(arguments, variables, actions, int(largest_file))
        with terminal(input_kind) as opening:
            return spawn_limited(arguments, variables, actions + opening, int(largest_file))
    finally:
        os.chdir("/")


def spawn_limited(arguments: list[bytes], variables: list[bytes], actions: list[Action], largest_file: int) -> int:
    """A hard limit of our own could never be raised for a later run, and `fork` would add half to a small command.

    So bash waits, reading its startup file from a pipe, until the limit has been set on it from here.
    """
    own = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    limit = min((size for size in (largest_file, own) if 0 <= size < 1 << 63), default=resource.RLIM_INFINITY)
    program, *options = command_for("/bin/bash")
    barrier, release = os.pipe()
    try:
        os.write(release, b"exec %d<&-; unset BASH_ENV; : bash" % BARRIER_FD)  # the last puts `$_` back
        pid = os.posix_spawn(
            program,
            [b"bash", *options, *arguments],
            dict(variable.split(b"=", 1) for variable in [*variables, b"BASH_ENV=/proc/self/fd/%d" % BARRIER_FD]),
            file_actions=[*actions, (os.POSIX_SPAWN_DUP2, barrier, BARRIER_FD)],
            setsid=True,
            setsigmask=(),
            setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
        )
        try:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (limit, limit))
        except OSError:
            os.kill(pid, signal.SIGKILL)
        return pid
    finally:
        os.close(barrier)
        os.close(release)
