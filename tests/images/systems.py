"""Images to run on, made from this machine's own Debian packages."""

import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

import workstead

CACHE = Path(__file__).resolve().parents[2] / ".cache"
USUAL_ENV = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}

_WANTED = "base-files bash dash coreutils diffutils findutils grep sed mawk libc-bin curl git python3"
_UNNEEDED = re.compile(r"/usr/(share/(doc|info|locale|man|zoneinfo)|lib/[^/]+/gconv|lib/git-core/git-\w+$)|__pycache__")
_FIELDS = "${db:Status-Status}\t${Package}\t${Version}\t${Pre-Depends},${Depends}\n"


class Link(str):
    """Among an image's files, a symbolic link to this target."""


def layer(files):
    """A tar of `files`: by path, each one's text or bytes, a `Link`, or a `Path` to copy."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            if isinstance(content, Link):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            elif isinstance(content, Path):
                content = content.read_bytes()
            elif isinstance(content, str):
                content = content.encode()
            entry.size, entry.mode = len(content), 0o755 if content.startswith((b"#!", b"\x7fELF")) else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def pull(home, name, layers, env=(), **config):
    """By way of an archive such as `docker save` writes."""
    description = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Env": [f"{key}={value}" for key, value in dict(env).items()], **config},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(each).hexdigest()}" for each in layers]},
    }
    members = {f"{number}.tar": each for number, each in enumerate(layers)}
    manifest = [{"Config": "config.json", "RepoTags": [], "Layers": list(members)}]
    archive = home.with_name(f"{name}.tar")
    archive.write_bytes(
        layer(members | {"config.json": json.dumps(description), "manifest.json": json.dumps(manifest)})
    )
    workstead.Home(home).pull_image(archive, name=name)
    archive.unlink()


def busybox_files(folder="/bin"):
    busybox = Path(shutil.which("busybox"))
    names = subprocess.check_output([busybox, "--list"], text=True).split()
    return {f"{folder}/{name}": Link(f"{folder}/busybox") for name in names} | {f"{folder}/busybox": busybox}


def debian_layer():
    packages = _with_dependencies(_WANTED.split())
    version = hashlib.sha256(repr((packages, _UNNEEDED.pattern)).encode()).hexdigest()[:12]
    if not (cached := CACHE / f"debian-{version}.tar").exists():
        files = {top: Link(os.readlink(top)) for top in ("/bin", "/sbin", "/lib", "/lib64") if os.path.islink(top)}
        listed = subprocess.check_output(["dpkg-query", "--listfiles", *packages], text=True).splitlines()
        for path in (Path(line).parent.resolve() / Path(line).name for line in listed if line.startswith("/")):
            if _UNNEEDED.search(str(path)):
                continue
            if path.is_symlink():
                files[str(path)] = Link(os.readlink(path))
            elif path.is_file() and os.access(path, os.R_OK):
                files[str(path)] = path
        # What the packages' own scripts would make
        files |= {"/usr/bin/awk": Link("/etc/alternatives/awk"), "/etc/alternatives/awk": Link("/usr/bin/mawk")}
        files["/etc/passwd"] = "root:x:0:0:root:/root:/bin/bash\nnode:x:1000:1000::/home/node:/bin/bash\n"
        CACHE.mkdir(exist_ok=True)
        (draft := cached.with_suffix(f".{os.getpid()}")).write_bytes(layer(files))
        draft.rename(cached)
    return cached.read_bytes()


def _with_dependencies(wanted):
    """Each one's version. Perl is most of git's weight, and none of its everyday commands."""
    lines = subprocess.check_output(["dpkg-query", "--show", "--showformat", _FIELDS], text=True).splitlines()
    rows = (line.split("\t") for line in lines)
    installed = {name: (version, needs) for status, name, version, needs in rows if status == "installed"}
    found = {}
    while wanted:
        if (name := wanted.pop()) in installed and name not in found and "perl" not in name:
            found[name], needs = installed[name]
            wanted += re.findall(r"(?:^|,)\s*([\w.+-]+)", needs)
    return dict(sorted(found.items()))


_catalogs = []


@pytest.fixture(autouse=True)
def images(home, tmp_path_factory):
    """Gives the home the images `debian`, `busybox` and `bare`, which are unpacked once for all tests."""
    if not _catalogs:
        shared = tmp_path_factory.mktemp("images") / "home"
        extras = {
            "/root/.cargo/bin/cargo": "#!/bin/sh\necho cargo\n",
            "/home/node/tool": "#!/bin/sh\necho tool\n",
            "/opt/app/version": "7\n",
            "/usr/local/bin/tee": "#!/bin/sh\necho another tee\n",
            **dict.fromkeys(("/workspace/theirs", "/home/agent/theirs", "/tmp/theirs"), "covered"),
        }
        env = USUAL_ENV | {"FLAVOUR": "debian", "HOME": "/root", "https_proxy": "http://proxy.example.com"}
        env["PATH"] = f"/root/.cargo/bin:/workspace/node_modules/.bin:{env['PATH']}"
        start = {"WorkingDir": "/opt/app", "User": "node", "Entrypoint": ["/bin/false"]}
        pull(shared, "debian", [debian_layer(), layer(extras)], env, **start)
        pull(shared, "busybox", [layer(busybox_files())], {"FLAVOUR": "busybox"})
        pull(shared, "bare", [layer({"/marker": "bare\n"})])
        _catalogs.append(shared / "images")
    home.mkdir(0o700, exist_ok=True)
    (home / "images").symlink_to(_catalogs[0])
