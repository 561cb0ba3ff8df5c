"""Turn an OCI layout into an image's folder."""

import ctypes
import json
import os
import platform
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

from workstead._errors import FormatError, InvalidArgumentError
from workstead._images.catalog import FACTS, LAYOUT, ROOT
from workstead._images.tools import ToolError, Tools, announce

DRAFT = "draft"  # on the workbench
DRAFT_IMAGE = f"{DRAFT}/{LAYOUT}:image"

# The kernel's names for what registries call otherwise
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386", "loongarch64": "loong64"}


def this_platform() -> str:
    return f"linux/{_ARCHITECTURES.get(platform.machine(), platform.machine())}"


def manifest_digest(draft: Path) -> str:
    return str(json.loads((draft / LAYOUT / "index.json").read_bytes())["manifests"][0]["digest"])


def unpack(tools: Tools, called: str) -> None:
    """Complete the draft, whose layout is there, and get all of it to the disk."""
    draft = tools.bench / DRAFT
    try:
        config = _blob(draft, _blob(draft, manifest_digest(draft))["config"]["digest"])
        _require_this_platform(config["os"], config["architecture"], called)
        pairs = (entry.partition("=") for entry in (config.get("config") or {}).get("Env") or ())
        env = {name: value for name, equals, value in pairs if name and equals}
    except InvalidArgumentError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise FormatError(f"{called} is not a container image: it has no valid configuration.") from None
    announce("Unpacking")
    try:
        # Rootless even for root: every file is then this user's, and a device becomes an empty file.
        tools.run("umoci", "--log=error", "raw", "unpack", "--rootless", "--image", DRAFT_IMAGE, f"{DRAFT}/{ROOT}")
    except ToolError as error:
        raise FormatError(f"{called} could not be unpacked. {error}") from None
    size = _make_plain(draft / ROOT) + sum(blob.stat().st_size for blob in draft.glob(f"{LAYOUT}/blobs/*/*"))
    (draft / FACTS).write_text(json.dumps({"env": env, "size": size}))
    _sync_file_system(draft)


def _blob(draft: Path, digest: str) -> Any:
    return json.loads((draft / LAYOUT / "blobs" / digest.replace(":", "/")).read_bytes())


def _require_this_platform(system: str, architecture: str, called: str) -> None:
    if f"{system}/{_ARCHITECTURES.get(architecture, architecture)}" != (here := this_platform()):
        raise InvalidArgumentError(
            f"{called} is for {system}/{architecture}, and this machine is {here}. Get an image for that."
        )


def _make_plain(root: Path) -> int:
    """Let anyone who is shown the tree read it, and let no file in it give a privilege. Returns the bytes it takes."""
    sizes, waiting = {}, [os.fspath(root)]
    while waiting:
        status = os.lstat(path := waiting.pop())
        sizes[status.st_ino] = status.st_blocks * 512
        if stat.S_ISDIR(status.st_mode):
            os.chmod(path, 0o755)
            waiting += [os.path.join(path, name) for name in os.listdir(path)]
        elif stat.S_ISREG(status.st_mode):
            os.chmod(path, 0o755 if status.st_mode & 0o111 else 0o644)
            with suppress(OSError):  # it has none
                os.removexattr(path, "security.capability")
        elif not stat.S_ISLNK(status.st_mode):
            os.unlink(path)  # even on a read-only mount, a FIFO would join the workspaces that share it
    return sum(sizes.values())


def _sync_file_system(folder: Path) -> None:
    # One call, where an fsync for each of an image's files would take minutes.
    fd = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(fd):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(fd)
