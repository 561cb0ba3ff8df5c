"""What the container sees of a system: the host's programs, and a small `/etc` of its own."""

import glob
import importlib.util
import marshal
import os
import shlex
import sys
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from workstead._egress import environment
from workstead._egress.trust import container_trust
from workstead._git.forms import SYSTEM_CONFIG

USER_ID = 1000
OWN = "/opt/workstead"
ENTRY = f"{OWN}/start_supervisor.py"

_UNCHECKED_BYTECODE = (1).to_bytes(4, "little")  # the flags of a .pyc that is not compared with its source: PEP 552
_TOP_FOLDERS = ("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# Applications are often deployed beneath these, with their settings.
_PRIVATE_IN_USR = ("/usr/src", "/usr/local/src", "/usr/local/etc", "/usr/local/var")
# What programs need from /etc, none of which says anything about this host or its users.
_PUBLIC_IN_ETC = (
    "alternatives",
    "crypto-policies",
    "fonts",
    "java-*",
    "ld.so.cache",
    "ld-musl-*.path",
    "matplotlibrc",
    "mime.types",
    "os-release",
    "pki/ca-trust/extracted",
    "pki/tls/certs",
    "protocols",
    "services",
    "ssl/certs",
    "ssl/openssl.cnf",
    "terminfo",
)
GENERATED = {
    "/etc/passwd": f"agent:x:{USER_ID}:{USER_ID}::/home/agent:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "/etc/group": f"agent:x:{USER_ID}:\nnogroup:x:65534:\n",
    "/etc/hostname": "workstead\n",
    "/etc/hosts": "127.0.0.1 localhost workstead\n::1 localhost\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "/etc/gitconfig": SYSTEM_CONFIG,
    # The system cannot be written, so `pip install --user` has nothing to break.
    "/etc/pip.conf": "[global]\nbreak-system-packages = true\ndisable-pip-version-check = true\n",
}
_NO_ARTIFACTS = (
    "The container cannot reach artifacts. Run `artifacts push NAME DIR`, `artifacts pull NAME DIR` or "
    "`artifacts clone NAME DIR` as a command of its own, on the auto or shell backend. See `artifacts --help` there."
)
SYSTEM_PYTHONS = ("/usr/bin/python3", "/usr/local/bin/python3")


class System(NamedTuple):
    mounts: list[str]  # arguments for bubblewrap
    files: dict[str, bytes]  # to make inside; those in a `bin` folder are programs
    python: list[str]  # a command that starts Python there


def host_system(home: Path) -> System:
    """`home` holds other workspaces, and is hidden wherever it is."""
    mounts = ["--ro-bind", "/usr", "/usr"]
    for folder in _TOP_FOLDERS:
        if os.path.islink(folder):
            mounts += ["--symlink", os.readlink(folder), folder]
        elif os.path.isdir(folder):
            mounts += ["--ro-bind", folder, folder]
    for path in filter(os.path.exists, _public_in_etc(os.stat("/etc").st_ctime_ns)):
        mounts += ["--ro-bind", path, path]
    for folder in [*_PRIVATE_IN_USR, *([str(home)] if home.is_relative_to("/usr") else [])]:
        if not os.path.islink(folder) and os.path.isdir(folder) and _has_entries(folder):
            mounts += hidden(folder)

    files = {path: text.encode() for path, text in GENERATED.items()} | own_files(home)
    python = next(([path] for path in SYSTEM_PYTHONS if _is_visible(path)), None)
    if python is None:
        python = [f"{OWN}/bin/python3"]
        mounts += ["--ro-bind", sys.base_prefix, f"{OWN}/python"]
        lent = f"{OWN}/python/bin/python{sys.version_info.major}.{sys.version_info.minor}"
        files[python[0]] = script(f'PYTHONHOME={OWN}/python LD_LIBRARY_PATH={OWN}/python/lib exec {lent} "$@"')
    # These come last on PATH, so they serve only where the system has nothing by the name.
    files[f"{OWN}/bin/python"] = script('exec python3 "$@"')
    pip = 'exec python3 -m pip "$@"'
    if not any(_is_visible(f"{folder}/pip3") for folder in ("/usr/bin", "/usr/local/bin")) and (own := _own_pip()):
        mounts += ["--ro-bind", own, f"{OWN}/lib/pip"]
        pip = f'exec python3 {OWN}/lib/pip/__pip-runner__.py "$@"'
    files[f"{OWN}/bin/pip"] = files[f"{OWN}/bin/pip3"] = script(pip)
    if git := next(filter(_is_visible, ("/usr/local/bin/git", "/usr/bin/git")), None):
        files[f"{OWN}/git/bin/git"] = git_script(git)
    return System(mounts, files, python)


@lru_cache(1)
def _public_in_etc(_changed_at: int) -> list[str]:
    """Listing the folder would be a tenth of the host's work for each start."""
    patterns = [f"/etc/{each}" for each in _PUBLIC_IN_ETC]
    return [path for pattern in patterns for path in (glob.glob(pattern) if "*" in pattern else [pattern])]


def own_files(home: Path, bundles: Iterable[Path] = ()) -> dict[str, bytes]:
    """What every container has in `OWN`, whatever its system."""
    files = dict(_supervisor())
    files[environment.BUNDLE], files[environment.AUTHORITY] = container_trust(home, bundles)
    files[environment.NODE_PRELOAD] = Path(__file__).with_name("fetch.cjs").read_bytes()
    files[f"{OWN}/bin/artifacts"] = script(f"echo 'artifacts: {_NO_ARTIFACTS}' >&2; exit 1")
    files[f"{OWN}/bin/git-remote-artifact"] = script(f"echo 'fatal: {_NO_ARTIFACTS}' >&2; exit 128")
    return files


def git_script(git: str) -> bytes:
    return Path(__file__).with_name("git.sh").read_bytes().replace(b"@GIT@", os.fsencode(shlex.quote(git)))


@cache
def _supervisor() -> dict[str, bytes]:
    """The modules here that run inside. They alone put off their annotations, for the sake of an old Python."""
    sources = {f"{OWN}/{path.name}": path.read_bytes() for path in Path(__file__).parent.glob("*.py")}
    files = {path: source for path, source in sources.items() if b"\nfrom __future__ import annotations" in source}
    # Compiling would be a tenth of every start. A Python of another version ignores this, and reads the source.
    for module in ("supervisor", "spawning"):
        path = f"{OWN}/{module}.py"
        header = importlib.util.MAGIC_NUMBER + _UNCHECKED_BYTECODE + importlib.util.source_hash(files[path])
        code = marshal.dumps(compile(files[path], path, "exec", dont_inherit=True, optimize=0))
        files[f"{OWN}/__pycache__/{module}.{sys.implementation.cache_tag}.pyc"] = header + code
    files[ENTRY] = f"import sys\nsys.path.insert(0, {OWN!r})\nimport supervisor\nsupervisor.main()\n".encode()
    return files


def hidden(folder: str) -> list[str]:
    return ["--tmpfs", folder, "--remount-ro", folder]


def _has_entries(folder: str) -> bool:
    try:
        return bool(os.listdir(folder))
    except PermissionError:
        return False


def _is_visible(program: str) -> bool:
    return os.access(program, os.X_OK) and os.path.realpath(program).startswith("/usr/")


def _own_pip() -> str | None:
    spec = importlib.util.find_spec("pip")
    return os.path.dirname(spec.origin) if spec and spec.origin else None


def script(line: str) -> bytes:
    return f"#!/bin/sh\n{line}\n".encode()
