"""Lend a program of the host to an image, with its own loader and libraries, so that it needs none of the image's."""

import importlib.util
import os
import re
import shlex
import shutil
import struct
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from workstead._errors import UnavailableError
from workstead.backends._container.spawning import LENT, lent_command
from workstead.backends._container.system import hidden

LOCALES = f"{LENT}/locale"

# The modules in C that the supervisor loads, where they are not part of the interpreter.
_EXTENSIONS = ("_ctypes", "_socket", "_struct", "array", "fcntl", "math", "resource", "select", "termios")
_HOST_LOCALES = ("/usr/lib/locale/C.utf8", "/usr/lib/locale/C.UTF-8")
_PT_INTERP = 3
# A `#!` line takes one argument, and the script's own path follows it. So this script's path is a search path.
_LOADER_SCRIPT = f"{LENT}/bash/lib:/bin/load"


class Loan(NamedTuple):
    mounts: list[str]
    files: dict[str, bytes]
    command: list[str]


@cache
def python() -> Loan:
    """This very Python, for the supervisor alone."""
    top = f"{LENT}/python"
    specs = filter(None, map(importlib.util.find_spec, _EXTENSIONS))
    extensions = [spec.origin for spec in specs if spec.has_location and spec.origin]
    mounts, libraries = _program("python", sys.executable, extensions)
    standard = os.path.dirname(os.__file__)
    shown = f"{top}/{sys.platlibdir}/{os.path.basename(standard)}"
    mounts += ["--ro-bind", standard, shown]
    for name in ("site-packages", sysconfig.get_config_var("LIBPL") or "."):
        folder = os.path.join(standard, name)
        if os.path.dirname(folder) == standard and os.path.isdir(folder) and not os.path.islink(folder):
            mounts += hidden(f"{shown}/{os.path.basename(folder)}")
    # Loaded by path, since a search path built into the program would find the image's first.
    loader = [f"{top}/ld.so", "--library-path", f"{top}/lib", "--preload", " ".join(libraries)]
    return Loan(mounts, {}, [*loader, f"{top}/bin/python"])


@cache
def bash() -> Loan:
    mounts, _ = _program("bash", _installed("bash"))
    if locale := next(filter(os.path.isdir, _HOST_LOCALES), None):
        mounts += ["--ro-bind", locale, f"{LOCALES}/C.utf8"]
    return Loan(mounts, {_LOADER_SCRIPT: f"#!{LENT}/bash/ld.so --library-path\n".encode()}, lent_command("bash"))


@cache
def env() -> Loan:
    return Loan(_program("env", _installed("env"))[0], {}, lent_command("env"))


def shell_script(name: str) -> bytes:
    """A program that starts the lent bash under this name, and needs no other shell to do it."""
    return f'#!{_LOADER_SCRIPT} {LENT}/bash/bin/bash\nexec {shlex.join(lent_command("bash", name))} "$@"\n'.encode()


def _installed(name: str) -> str:
    if path := shutil.which(name, path=os.defpath):
        return path
    raise UnavailableError(f"The image has no {name}, and this machine has none to lend it. Install it on either.")


def _program(name: str, path: str, extensions: Sequence[str] = ()) -> tuple[list[str], list[str]]:
    """Its mounts, and where its libraries then are."""
    top, path = f"{LENT}/{name}", os.path.realpath(path)
    if (loader := _loader_of(path)) is None:
        raise UnavailableError(f"An image needs this machine's {name} to be a dynamically linked 64-bit program.")
    preload = ["--preload", " ".join(f"./{os.path.basename(each)}" for each in extensions)] if extensions else []
    listed = subprocess.run(
        [loader, *preload, "--list", path],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        cwd=os.path.dirname(extensions[0]) if extensions else "/",  # a list of paths cannot hold a space
        env={"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")},
    )
    if listed.returncode:
        raise UnavailableError(f"This machine's {name} cannot be lent to an image: its libraries were not all found.")
    lines = re.findall(r"^\s*(?:(\S+) => )?(/.*) \(0x", os.fsdecode(listed.stdout), re.MULTILINE)
    found = {os.path.basename(asked or file): file for asked, file in lines}
    libraries = {f"{top}/lib/{soname}": file for soname, file in found.items() if not os.path.samefile(file, loader)}
    shown = {f"{top}/ld.so": loader, f"{top}/bin/{name}": path, **libraries}
    mounts = [word for inside, file in shown.items() for word in ("--ro-bind", os.path.realpath(file), inside)]
    return mounts, list(libraries)


def _loader_of(program: str) -> str | None:
    with open(program, "rb") as file:
        header = file.read(64)
        if not header.startswith(b"\x7fELF\x02"):
            return None
        table, size, count = struct.unpack_from("=Q14xHH", header, 32)
        for index in range(count):
            kind, offset, length = struct.unpack("=I4xQ16xQ", os.pread(file.fileno(), 40, table + index * size))
            if kind == _PT_INTERP:
                return os.fsdecode(os.pread(file.fileno(), length, offset).rstrip(b"\0"))
    return None
