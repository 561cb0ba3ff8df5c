"""Pass chosen NVIDIA devices into a container, with their driver's libraries and programs."""

import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from workstead._errors import UnavailableError
from workstead.backends._container.gpus import cdi, driver
from workstead.backends._container.gpus.needs import Needs
from workstead.backends._container.system import OWN

# The system is read-only, so there may be no place for these at the paths that they have on the host.
_LIBRARIES = f"{OWN}/gpu/lib"
_PROGRAMS = f"{OWN}/gpu/bin"
_ELF_64 = b"\x7fELF\x02"
# Without these, the libraries take the kernel's modules for absent, and try to load them.
_MODULE_STATES = ("/sys/module/nvidia/initstate", "/sys/module/nvidia_uvm/initstate")


class Passthrough(NamedTuple):
    options: list[str]  # for bubblewrap, once it has made /dev
    variables: dict[str, str]

    def added_to(self, env: Mapping[str, str]) -> dict[str, str]:
        libraries = ":".join(filter(None, (_LIBRARIES, env.get("LD_LIBRARY_PATH"))))
        return {**self.variables, **env, "PATH": f"{env['PATH']}:{_PROGRAMS}", "LD_LIBRARY_PATH": libraries}


def passthrough(names: Sequence[str]) -> Passthrough:
    """By the host's CDI specification if it has one, and otherwise by what its driver says."""
    needs = cdi.needs_of(names) or driver.needs_of(names)
    return Passthrough(_devices(needs) + _files(needs), needs.variables)


def available() -> list[str]:
    return cdi.names() or driver.names()


def _devices(needs: Needs) -> list[str]:
    options = []
    for inside, on_host in needs.devices.items():
        if not (os.path.exists(on_host) and stat.S_ISCHR(os.stat(on_host).st_mode)):
            raise UnavailableError(
                f"The GPU's device {inside} is missing on this machine. "
                "Run `nvidia-smi` and `nvidia-modprobe -u -c 0` there once, which make the driver's devices."
            )
        options += ["--dev-bind", on_host, inside]
    return options + [word for path in _MODULE_STATES for word in ("--ro-bind-try", path, path)]


def _files(needs: Needs) -> list[str]:
    """Only libraries and programs. The rest is firmware, settings for graphics, and sockets of the host's services."""
    options, placed = [], set()
    for path in map(Path, needs.files):
        is_library = ".so." in f"{path.name}."
        if not (is_library or path.parent.name in ("bin", "sbin")):
            continue
        if not path.is_file():
            raise UnavailableError(f"The GPU driver's {path.name} is missing on this machine. {cdi.REGENERATE}")
        real = path.resolve()
        if real in placed or (is_library and not _is_64_bit(real)):
            continue
        placed.add(real)
        options += ["--ro-bind", str(real), f"{_LIBRARIES}/{real.name}" if is_library else f"{_PROGRAMS}/{path.name}"]
        for alias in _aliases(path, real) if is_library else ():
            options += ["--symlink", real.name, f"{_LIBRARIES}/{alias}"]
    return options


def _aliases(library: Path, real: Path) -> list[str]:
    """Programs ask for libcuda.so.1, not libcuda.so.580.1. The host has links for that beside each library."""
    stem = library.name.partition(".so")[0]
    beside = {path for folder in (library.parent, real.parent) for path in folder.glob(f"{stem}.so*")}
    return sorted({path.name for path in beside if path.resolve() == real} - {real.name})


def _is_64_bit(library: Path) -> bool:
    with library.open("rb") as file:
        return file.read(len(_ELF_64)) == _ELF_64
