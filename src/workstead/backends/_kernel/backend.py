"""`Kernel`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from workstead._runtime.backend import Context, Session
from workstead.backends._container.backend import SHARED_OPTIONS, Container, missing_bubblewrap

if TYPE_CHECKING:
    from workstead.backends._container.contents import Contents

_OPTIONS = (*SHARED_OPTIONS, "sleep_after")


class Kernel:
    """Real CPython in a container of its own, with variables that last from run to run.

    It is frozen between runs, and ended after `sleep_after` seconds without one. The other options are `Container`'s.

        ws.run("rows = [1, 2, 3]", backend="kernel")
        ws.run("sum(rows)", backend="kernel").value  # 6
    """

    _image_name: str | None = None  # as for `Container`

    def __init__(
        self,
        *,
        id: str = "kernel",
        read_only: bool = False,
        image: str | None = None,
        isolation: Literal["namespaces", "gvisor"] = "namespaces",
        channel: Literal["directory", "fuse"] = "directory",
        toolchains: Iterable[str | os.PathLike[str]] = (),
        memory: int | None = None,
        cpus: float | None = None,
        pids: int | None = None,
        gpus: Iterable[int | str] | Literal["all"] = (),
        sleep_after: float = 600,
    ) -> None:
        self.id = id
        self.read_only = read_only
        self.image = image
        self.isolation = isolation
        self.channel = channel
        self.toolchains = toolchains
        self.memory, self.cpus, self.pids = memory, cpus, pids
        self.sleep_after = sleep_after
        self.gpus = gpus
        checked = self._container()
        self.image, self.toolchains, self.gpus = checked.image, checked.toolchains, checked.gpus

    @property
    def description(self) -> str:
        return (
            "Real Python, like a notebook. Give Python source, not a shell command. Variables and imports last from "
            f"run to run, until it has been idle for {self.sleep_after:g} seconds (a first line of %reset clears "
            "them). The last expression is the value, matplotlib figures come back as images, and top-level await "
            "works. It has the container's packages, those from `pip install --user` included. Use it to explore data "
            "step by step. It is frozen between runs, so start servers on the container instead."
        )

    def start(self, context: Context) -> Session:
        from workstead.backends._container.session import Containers
        from workstead.backends._kernel.session import KernelSession

        return KernelSession(context._service(Containers), self._container()._settings())

    def _container(self) -> Container:
        return Container(id=self.id, **self._options())

    def _contents(self, home: Path) -> "Contents | None":
        return self._container()._contents(home)

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _OPTIONS}

    def _not_installed(self) -> str | None:
        return missing_bubblewrap()
