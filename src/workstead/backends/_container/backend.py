"""`Container`."""

import os
import shutil
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from workstead._errors import InvalidArgumentError
from workstead._images.names import checked_reference
from workstead._runtime.backend import Context, Session

if TYPE_CHECKING:
    from workstead.backends._container.contents import Contents
    from workstead.backends._container.lifetime import Settings

SHARED_OPTIONS = ("read_only", "image", "isolation", "channel", "toolchains", "memory", "cpus", "pids", "gpus")
_OPTIONS = (*SHARED_OPTIONS, "sleep_after", "max_idle")
_RESERVED = ("/dev", "/etc", "/home/agent", "/opt/workstead", "/proc", "/secrets", "/sys", "/workspace")


class Container:
    """Real Linux: the host's system read-only, the workspace's files, and nothing else.

    Its only way out is the workspace's proxy, which allows what `ws.egress` does: by default, nothing.
    It starts when a command needs it, and goes `sleep_after` seconds after its last process has ended.
    `image` is the name or digest of an image in the home, to have in place of the host's system. A workspace keeps
    the digest that a name first had. `isolation="gvisor"` puts gVisor's kernel between it and the host's.
    `toolchains` are host folders to show read-only, at their own paths, with each one's `bin` first on `PATH`.

    All of its processes together get `memory` bytes (by default half the machine's), `cpus` (a fair share) and `pids`
    processes and threads (4,096). Background processes are ended once the workspace is unused for `max_idle` seconds.
    `gpus` are NVIDIA devices to pass in: `"all"`, or a list of indexes or UUIDs.

        Container(toolchains=["/opt/node-22"], memory=2 << 30, sleep_after=5)
    """

    _bash: Literal["real"] = "real"
    _image_name: str | None = None  # what `image` was, before a workspace pinned it

    def __init__(
        self,
        *,
        id: str = "container",
        read_only: bool = False,
        image: str | None = None,
        isolation: Literal["namespaces", "gvisor"] = "namespaces",
        channel: Literal["directory", "fuse"] = "directory",
        toolchains: Iterable[str | os.PathLike[str]] = (),
        memory: int | None = None,
        cpus: float | None = None,
        pids: int | None = None,
        gpus: Iterable[int | str] | Literal["all"] = (),
        sleep_after: float = 0.25,
        max_idle: float = 3600.0,
    ) -> None:
        if isinstance(toolchains, str | os.PathLike):
            raise InvalidArgumentError("toolchains is a list of folders, even when there is only one.")
        if not (isinstance(sleep_after, int | float) and 0 <= sleep_after <= 86400 * 365):
            raise InvalidArgumentError(f"sleep_after is a number of seconds from 0, not {sleep_after!r}.")
        _check("max_idle", max_idle, "a number of seconds", int | float, 0.1, 86400 * 365)
        if memory is not None:
            _check("memory", memory, "a whole number of bytes", int, 32 << 20, 1 << 60)
        if cpus is not None:
            _check("cpus", cpus, "a number", int | float, 0.01, 65536)
        if pids is not None:
            _check("pids", pids, "a whole number", int, 8, 4_000_000)
        if channel not in ("directory", "fuse"):
            raise InvalidArgumentError(f"channel is 'directory' or 'fuse', not {channel!r}.")
        if isolation not in ("namespaces", "gvisor"):
            raise InvalidArgumentError(f"isolation is 'namespaces' or 'gvisor', not {isolation!r}.")
        self.id = id
        self.image = None if image is None else checked_reference(image)
        self.isolation = isolation
        self.channel = channel
        self.read_only = read_only
        self.toolchains = [os.path.abspath(os.path.expanduser(folder)) for folder in toolchains]
        self.memory, self.cpus, self.pids = memory, cpus, pids
        self.gpus = _gpu_names(gpus)
        if self.gpus and isolation == "gvisor":
            raise InvalidArgumentError("gpus cannot be passed through gVisor. Use isolation='namespaces', or no gpus.")
        self.sleep_after = sleep_after
        self.max_idle = max_idle
        for folder in self.toolchains:
            if folder == "/tmp" or any(os.path.commonpath([folder, path]) in (folder, path) for path in _RESERVED):
                raise InvalidArgumentError(f"{folder} cannot be a toolchain: the container has its own. Move it.")

    @property
    def description(self) -> str:
        return (
            "Real Linux with bash, Python, and whatever else the system has installed, such as git and compilers. "
            "Use it to run code and tests. Only /workspace, /home/agent and /tmp can be written, and there is no sudo "
            "or apt: install with pip or npm. "
            "It reaches only the hosts that the user has allowed, through a proxy that is already set up."
        )

    def start(self, context: Context) -> Session:
        from workstead.backends._container.session import Containers, ContainerSession

        return ContainerSession(context._service(Containers), self._settings())

    def _settings(self) -> "Settings":
        from workstead.backends._container.lifetime import Settings

        options = self._options()
        options |= {"toolchains": tuple(self.toolchains), "gpus": tuple(self.gpus)}
        return Settings(id=self.id, **options)

    @cached_property
    def _own_programs(self) -> Collection[str]:
        programs: set[str] = set()
        for folder in self.toolchains:
            with suppress(OSError):
                programs.update(os.listdir(os.path.join(folder, "bin")))
        return programs

    def _contents(self, home: Path) -> "Contents | None":
        if self.image is None:
            return None
        from workstead.backends._container.contents import contents_of

        return contents_of(home, self.image)

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _OPTIONS}

    def _not_installed(self) -> str | None:
        return missing_bubblewrap()


def _check(name: str, value: Any, meaning: str, kind: Any, least: float, most: float) -> None:
    if isinstance(value, bool) or not (isinstance(value, kind) and least <= value <= most):
        raise InvalidArgumentError(f"{name} is {meaning} from {least:,} to {most:,}, not {value!r}.")


def _gpu_names(gpus: Any) -> list[str]:
    if gpus == "all":
        return ["all"]
    if isinstance(gpus, Iterable) and not isinstance(gpus, str | bytes):
        gpus = list(gpus)
        if all(isinstance(gpu, str) or (type(gpu) is int and gpu >= 0) for gpu in gpus):
            return list(dict.fromkeys(map(str, gpus)))
    raise InvalidArgumentError(f"gpus is 'all', or a list of indexes or UUIDs such as [0], not {gpus!r:.80}.")


def missing_bubblewrap() -> str | None:
    if sys.platform != "linux":
        return "The container needs Linux. Run Workstead in a Linux virtual machine to use it; the rest works here."
    if shutil.which("bwrap") is None:
        return "The container needs bubblewrap. Install it: `sudo apt install bubblewrap`, or with dnf, pacman or apk."
    return None
