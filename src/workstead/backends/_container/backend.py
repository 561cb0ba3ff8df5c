"""`Container`."""

import os
import shutil
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

from workstead._errors import InvalidArgumentError
from workstead._runtime.backend import Context, Session

_RESERVED = ("/dev", "/etc", "/home/agent", "/opt/workstead", "/proc", "/secrets", "/sys", "/workspace")


class Container:
    """Real Linux: the host's system read-only, the workspace's files, and nothing else.

    Its only way out is the workspace's proxy, which allows what `ws.egress` does: by default, nothing.
    It starts when a command needs it, and goes `sleep_after` seconds after its last process has ended.
    `toolchains` are host folders to show read-only, at their own paths, with each one's `bin` first on `PATH`.

        Container(toolchains=["/opt/node-22"], sleep_after=5)
    """

    _bash: Literal["real"] = "real"

    def __init__(
        self,
        *,
        id: str = "container",
        read_only: bool = False,
        toolchains: Iterable[str | os.PathLike[str]] = (),
        sleep_after: float = 0.25,
    ) -> None:
        if isinstance(toolchains, str | os.PathLike):
            raise InvalidArgumentError("toolchains is a list of folders, even when there is only one.")
        if not (isinstance(sleep_after, int | float) and 0 <= sleep_after <= 86400 * 365):
            raise InvalidArgumentError(f"sleep_after is a number of seconds from 0, not {sleep_after!r}.")
        self.id = id
        self.read_only = read_only
        self.toolchains = [os.path.abspath(os.path.expanduser(folder)) for folder in toolchains]
        self.sleep_after = sleep_after
        for folder in self.toolchains:
            if folder == "/tmp" or any(os.path.commonpath([folder, path]) in (folder, path) for path in _RESERVED):
                raise InvalidArgumentError(f"{folder} cannot be a toolchain: the container has its own. Move it.")

    @property
    def description(self) -> str:
        return (
            "Real Linux with bash, Python, and whatever else the system has installed, such as git and compilers. "
            "Use it to run code and tests. Only /workspace, /home/agent and /tmp can be written. "
            "It reaches only the hosts that the user has allowed, through a proxy that is already set up."
        )

    def start(self, context: Context) -> Session:
        from workstead.backends._container.lifetime import Settings
        from workstead.backends._container.session import Containers, ContainerSession

        settings = Settings(self.id, self.read_only, tuple(self.toolchains), self.sleep_after)
        return ContainerSession(context._service(Containers), settings)

    @cached_property
    def _own_programs(self) -> Collection[str]:
        programs: set[str] = set()
        for folder in self.toolchains:
            with suppress(OSError):
                programs.update(os.listdir(os.path.join(folder, "bin")))
        return programs

    def _options(self) -> dict[str, Any]:
        return {"read_only": self.read_only, "toolchains": self.toolchains, "sleep_after": self.sleep_after}

    def _not_installed(self) -> str | None:
        return missing_bubblewrap()


def missing_bubblewrap() -> str | None:
    if sys.platform != "linux":
        return "The container needs Linux. Run Workstead in a Linux virtual machine to use it; the rest works here."
    if shutil.which("bwrap") is None:
        return "The container needs bubblewrap. Install it: `sudo apt install bubblewrap`, or with dnf, pacman or apk."
    return None
