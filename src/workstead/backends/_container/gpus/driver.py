"""Ask NVIDIA's driver and the linker's cache what GPUs need, on a host with no CDI specification."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from workstead._errors import UnavailableError
from workstead.backends._container.gpus.needs import Needs, require_known

CARDS = "/proc/driver/nvidia/gpus"  # a folder for each, named by its PCI address
DEVICES = "/dev"
LINKER_CACHE = "/etc/ld.so.cache"
_LIBRARY = re.compile(r"^\s*(?:libcuda|libcudadebugger|libnvcuvid|libnvidia-[\w-]+)\.so\S* \(.*\) => (.+)$", re.M)


def names() -> list[str]:
    return list(_cards())


def needs_of(names: Sequence[str]) -> Needs:
    if not (cards := _cards()):
        raise UnavailableError(
            "This machine has no NVIDIA GPU with a driver loaded. Install the driver, or leave gpus out."
        )
    require_known(names, cards)
    nodes = [*(node for name in names for node in cards[name]), "nvidiactl", "nvidia-uvm"]
    nodes += ["nvidia-uvm-tools"] * os.path.exists(f"{DEVICES}/nvidia-uvm-tools")
    programs = filter(None, [shutil.which("nvidia-smi")])
    return Needs({f"/dev/{node}": f"{DEVICES}/{node}" for node in nodes}, [*_libraries(), *programs], {})


def _cards() -> dict[str, list[str]]:
    """Device files by index, by UUID, and for `all`. The index follows the PCI address, as nvidia-smi's does."""
    cards: dict[str, list[str]] = {}
    for index, path in enumerate(sorted(Path(CARDS).glob("*/information"))):
        fields = dict(re.findall(r"^([^:\n]+):\s*(.*)$", path.read_text(), re.M))
        node = f"nvidia{fields['Device Minor']}"
        cards[str(index)] = [node]
        if "?" not in (uuid := fields.get("GPU UUID", "?")):  # it has none until the card has first been used
            cards[uuid] = [node]
        cards.setdefault("all", []).append(node)
    return cards


def _libraries() -> list[str]:
    ldconfig = shutil.which("ldconfig", path=f"/sbin:/usr/sbin:{os.defpath}")
    listing = ldconfig and subprocess.run([ldconfig, "-p", "-C", LINKER_CACHE], capture_output=True).stdout
    libraries = [path for path in _LIBRARY.findall(os.fsdecode(listing or "")) if "/stubs/" not in path]
    if not any(os.path.basename(path).startswith("libcuda.so") for path in libraries):
        raise UnavailableError("The GPU driver's libcuda is not in this machine's linker cache. Run `sudo ldconfig`.")
    return libraries
