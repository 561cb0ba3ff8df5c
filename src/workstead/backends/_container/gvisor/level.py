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
from workstead.backends._container import bubblewrap, seccomp
from workstead.backends._container.gvisor import runsc
from workstead.backends._container.gvisor.limiter import GvisorLimiter
from workstead.backends._container.gvisor.questions import ask, open_question
from workstead.backends._container.limits import Limits
from workstead.backends._container.system import OWN, USER_ID
from workstead.backends._container.walls import Harness, Walls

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
        files = walls.system.files | _inside() | {_FILTER: seccomp.program(shielding_process_1=True)}
        with bubblewrap.Launch(walls._replace(system=walls.system._replace(files=files)), harness) as launch:
            launch.options += [*_PRIVILEGED, "--tmpfs", _BUNDLE, "--ro-bind", program, f"{_BUNDLE}/runsc"]
            launch.options += ["--file", launch.descriptor_of(self._spec(walls, harness)), f"{_BUNDLE}/config.json"]
            # An old `runsc` passes in no descriptors but the standard three.
            command = [f"{_BUNDLE}/runsc", *_FLAGS, "run", "--bundle", _BUNDLE, "workstead"]
            return launch.start(command, stdin=harness.control)

    def _spec(self, walls: Walls, harness: Harness) -> bytes:
        access = "ro" if walls.read_only else "rw"
        shared = {"/workspace": access, "/home/agent": access, "/tmp": "rw"}
        shm = ["mode=1777", f"size={harness.shared_memory}"]
        spec = {
            "ociVersion": "1.0.2",
            "hostname": "workstead",
            "root": {"path": "/", "readonly": True},
            "process": {
                "user": {"uid": 0, "gid": 0},  # who owns the files here. The supervisor renames this user
                "args": [*walls.system.python, "-I", "-S", _ENTRY, str(USER_ID), str(self.limiter.pids), _FILTER],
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
            f"about 64 MiB of the memory limit, and a `runsc` from December 2022 or later. {runsc.INSTALL}"
        )

    def bind(self, init: int, ownership: int) -> None:
        self.limiter.bind(init)
        socket.send_fds(self._control, [b"hold"], [ownership])

    def prepare_streams(self, descriptors: list[int]) -> None:
        """To an old gVisor they are a stranger's, so /dev/stdout could not be opened. They have no name outside."""
        for fd in descriptors[1:]:
            os.fchmod(fd, 0o666)

    def freeze(self) -> None:
        ask(self._control, b"freeze")

    def thaw(self) -> None:
        ask(self._control, b"thaw")

    def connect(self, port: int) -> socket.socket | None:
        with suppress(OSError), open_question(self._control, b"connect %d" % port) as stream:
            if stream.recv(1):
                return socket.socket(fileno=stream.detach())
        return None


@cache
def _inside() -> dict[str, bytes]:
    sources = Path(__file__).with_name("inside").glob("[a-z]*.py")
    entry = f"import sys\nsys.path.insert(0, {OWN!r})\nimport relaying\nrelaying.main()\n"
    return {f"{OWN}/{path.name}": path.read_bytes() for path in sources} | {_ENTRY: entry.encode()}
