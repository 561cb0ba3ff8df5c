"""Run `runsc` inside the same bubblewrap walls as the first level, and give it all that they hold as its root.

So the files, the cgroups and the undertaker are shared between the levels, and a flaw in gVisor leads only into those
walls. gVisor mounts its own /dev and /proc, so what `runsc` needs for itself is kept out of sight beneath /dev.
"""

import json
import os
import socket
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from workstead._errors import UnavailableError
from workstead._runtime.records import StepRecord
from workstead.backends._container import bubblewrap, seccomp
from workstead.backends._container.gvisor import runsc
from workstead.backends._container.gvisor.limiter import GvisorLimiter
from workstead.backends._container.gvisor.questions import ask, open_question
from workstead.backends._container.limits import Limits
from workstead.backends._container.system import OWN, USER_ID
from workstead.backends._container.walls import Harness, Walls

_LEAST_MEMORY = 128 << 20
_BUNDLE = "/dev/gvisor"
_ENTRY = f"{OWN}/start_in_gvisor.py"
_FILTER = f"{OWN}/filter.bpf"
# These hold only within bubblewrap's user namespace. `runsc` drops them once it has built its own walls.
_PRIVILEGED = ("--uid", "0", "--gid", "0", "--cap-add", "ALL")
_FLAGS = (
    *("--rootless", "--ignore-cgroups", "--network=none", "--host-uds=none", f"--root={_BUNDLE}/state"),
    "--overlay2=none",
    "--file-access-mounts=shared",  # so that an edit made outside is seen at once, and no write waits in a cache
    "--dcache=0",  # or the host's file stays open after the command has closed it, and no event tells of a write
)


class Gvisor:
    works_when_idle = True

    def __init__(self, limits: Limits, control: socket.socket) -> None:
        self.limiter = GvisorLimiter(limits, control)
        self._control = control

    def launch(self, walls: Walls, harness: Harness) -> "subprocess.Popen[bytes]":
        if (program := runsc.program()) is None:
            raise UnavailableError(str(runsc.missing()))
        if walls.gpu_options:
            raise UnavailableError("GPUs cannot be passed into gVisor. Leave gpus out, or use isolation='namespaces'.")
        if self.limiter.memory < _LEAST_MEMORY:
            raise UnavailableError(f"gVisor needs a memory limit of {_LEAST_MEMORY >> 20} MiB or more. Raise it.")
        files = walls.system.files | _inside() | {_FILTER: seccomp.program(shielding_process_1=True)}
        with bubblewrap.Launch(walls._replace(system=walls.system._replace(files=files)), harness) as launch:
            launch.options += [*_PRIVILEGED, "--tmpfs", _BUNDLE, "--ro-bind", program, f"{_BUNDLE}/runsc"]
            launch.options += ["--file", launch.descriptor_of(self._spec(walls, harness)), f"{_BUNDLE}/config.json"]
            command = [f"{_BUNDLE}/runsc", *_FLAGS, "run", "--bundle", _BUNDLE, "workstead"]
            # An old `runsc` passes in only the standard descriptors, and each of its processes keeps them. The control
            # socket must hang up the moment that gVisor's kernel dies, so it is sent in over one of those.
            ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            with ours, theirs:
                socket.send_fds(ours, [b"control"], [harness.control])
                return launch.start(command, stdin=theirs.fileno())

    def _spec(self, walls: Walls, harness: Harness) -> bytes:
        access = "ro" if walls.read_only else "rw"
        trees = dict.fromkeys([*bubblewrap.names_of(walls, Path("/workspace")), "/home/agent"], access)
        shared = trees | {"/tmp": "rw"} | _bound_paths(walls, access)
        shm = ["mode=1777", f"size={harness.shared_memory}"]
        settings = (USER_ID, self.limiter.pids, self.limiter.for_commands, _FILTER)
        spec = {
            "ociVersion": "1.0.2",
            "hostname": "workstead",
            "root": {"path": "/", "readonly": True},
            "process": {
                "user": {"uid": 0, "gid": 0},  # who owns the files here. The supervisor renames this user
                "args": [*walls.system.python, "-I", "-S", _ENTRY, *map(str, settings)],
                "env": [f"PATH={os.defpath}"],
                "cwd": "/",
                "capabilities": {},
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": shm},
                *(
                    {"destination": path, "type": "bind", "source": path, "options": ["rbind", mode]}
                    for path, mode in shared.items()
                ),
            ],
            "linux": {"namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "uts")]},
        }
        return json.dumps(spec).encode()

    def explain_failure(self, stderr: str, walls: Walls) -> UnavailableError:
        if stderr.startswith(("bwrap:", "unshare:")) and "execvp" not in stderr:
            return bubblewrap.explain_failure(stderr, walls)
        said = stderr.replace(str(walls.home), "<home>").strip()[-500:] or "it gave no reason"
        return UnavailableError(
            f"gVisor could not start, so nothing was run ({said}). It needs ptrace, nested user namespaces, "
            f"and a `runsc` from December 2022 or later. {runsc.INSTALL}"
        )

    def bind(self, init: int, ownership: int) -> None:
        """gVisor lets commands reopen the supervisor's files, but no socket. So the lock stays unread in one."""
        self.limiter.bind(init)
        runsc.warn_if_old()
        ours, theirs = self.limiter.open_tally()
        with theirs:
            socket.send_fds(ours, [b"lock"], [ownership])
            socket.send_fds(self._control, [b"hold"], [theirs.fileno()])

    def prepare_streams(self, descriptors: list[int]) -> None:
        """To an old gVisor they are a stranger's, so /dev/stdout could not be opened. They have no name outside."""
        for fd in descriptors[1:]:
            os.fchmod(fd, 0o666)

    def notices(self, ended: StepRecord) -> list[str]:
        return runsc.faults_met(ended.target, ended.stdout + ended.stderr)

    def freeze(self) -> None:
        ask(self._control, b"freeze")

    def thaw(self) -> None:
        ask(self._control, b"thaw")

    def connect(self, port: int) -> socket.socket | None:
        with suppress(OSError), open_question(self._control, b"connect %d" % port) as stream:
            if stream.recv(1):
                return socket.socket(fileno=stream.detach())
        return None


def _bound_paths(walls: Walls, access: str) -> dict[str, str]:
    """bubblewrap has bound these, and gVisor must be told of them too.

    Or it would report a refused `chmod` as done. A newer one also renames from a mount namespace of its own, where
    Linux lets it move another's mount points.
    """
    paths = {}
    for path, is_fixed in bubblewrap.bound_paths(walls).items():
        with suppress(UnicodeDecodeError):  # the specification is JSON
            for name in bubblewrap.names_of(walls, path):
                paths[os.fsencode(name).decode()] = "ro" if is_fixed else access
    return paths


@cache
def _inside() -> dict[str, bytes]:
    sources = Path(__file__).with_name("inside").glob("[a-z]*.py")
    entry = f"import sys\nsys.path.insert(0, {OWN!r})\nimport relaying\nrelaying.main()\n"
    return {f"{OWN}/{path.name}": path.read_bytes() for path in sources} | {_ENTRY: entry.encode()}
