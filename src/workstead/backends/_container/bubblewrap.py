"""Start bubblewrap with every wall up and the supervisor inside, or say why that cannot be done."""

import os
import shutil
import stat
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from workstead._errors import UnavailableError
from workstead._fs.paths import USER_HOME, in_user_home, is_within
from workstead.backends._container.backend import missing_bubblewrap
from workstead.backends._container.descriptors import memory_file
from workstead.backends._container.system import hidden
from workstead.backends._container.walls import Harness, Walls

_ISOLATION = (
    *("--unshare-user", "--unshare-ipc", "--unshare-pid", "--unshare-net", "--unshare-uts", "--unshare-cgroup-try"),
    *("--new-session", "--die-with-parent", "--as-pid-1", "--clearenv", "--hostname", "workstead", "--chdir", "/"),
)


class Launch:
    """Within this block, a level of isolation adds its own `options`, and calls `start`."""

    def __init__(self, walls: Walls, harness: Harness) -> None:
        if problem := missing_bubblewrap():
            raise UnavailableError(problem)
        self._walls = walls
        self._harness = harness
        self._made: list[int] = []
        self.options: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for fd in self._made:
            os.close(fd)

    def descriptor_of(self, data: bytes) -> str:
        self._made.append(memory_file(data))
        return str(self._made[-1])

    def start(self, command: list[str], *passed: int, stdin: int = subprocess.DEVNULL) -> "subprocess.Popen[bytes]":
        """The calling thread must outlive the container: `--die-with-parent` follows the thread, not the process.

        bubblewrap gets both ends of the pipe `info`. If we died and left it no reader, SIGPIPE would end it half way,
        and its child would wait for it for ever.
        """
        walls, harness = self._walls, self._harness
        options = [*_ISOLATION, "--info-fd", str(harness.info), *walls.system.mounts]
        for path, data in walls.system.files.items():
            options += ["--perms", "0755" if "/bin/" in path else "0644", "--file", self.descriptor_of(data), path]
        for name, data in walls.secret_files:  # the root is in memory, so these reach no disk
            options += ["--perms", "0755", "--dir", "/secrets"]
            options += ["--perms", "0400", "--file", self.descriptor_of(data), f"/secrets/{name}"]
        options += [*_mounts(walls, harness.shared_memory), *self.options, "--remount-ro", "/dev", "--remount-ro", "/"]
        # Options go by descriptor, to keep the host's paths out of the process list.
        arguments = self.descriptor_of(os.fsencode("\0".join([*options, ""])))
        return subprocess.Popen(
            [*_preamble(harness.cgroups), shutil.which("bwrap") or "bwrap", "--args", arguments, *command],
            stdin=stdin,
            stdout=harness.undertaker,
            stderr=subprocess.PIPE,
            pass_fds=[*passed, harness.info, harness.info_read, *self._made],
            cwd="/",
            env={"PATH": os.defpath},
            start_new_session=True,
        )


def _mounts(walls: Walls, shared_memory: int) -> list[str]:
    bind = "--ro-bind" if walls.read_only else "--bind"
    options = ["--proc", "/proc", "--dev", "/dev", "--bind", str(walls.scratch), "/tmp"]
    options += ["--perms", "1777", "--size", str(shared_memory), "--tmpfs", "/dev/shm"]
    options += walls.gpu_options
    options += [bind, str(walls.directory / "workspace"), "/workspace"]
    options += [bind, str(walls.directory / "home/agent"), "/home/agent"]
    if walls.has_user_home:
        options += [bind, str(walls.directory / "workspace"), os.fsdecode(USER_HOME)]
    options += _inside_trees(walls, bind)
    for number, folder in enumerate(walls.toolchains, 1):
        if walls.has_user_home and is_within(os.fsencode(folder), USER_HOME):
            raise UnavailableError(f"The container's toolchain number {number} is in the way of /home/user. Move it.")
        if not os.path.isdir(folder):
            raise UnavailableError(f"The container's toolchain number {number} is not a folder on this machine.")
        options += ["--ro-bind", folder, folder]
        if walls.home.is_relative_to(real := os.path.realpath(folder)):
            options += hidden(os.path.join(folder, walls.home.relative_to(real)))
    return options


def bound_paths(walls: Walls) -> dict[Path, bool]:
    """What is bound within the durable trees, parents first, and whether it is read-only.

    Each folder above a mount is bound onto itself, so that it cannot be renamed from under the mount.
    """
    points = set(map(_path, walls.mounts.keys() - walls.hidden_in_mounts.keys()))
    protected = set(map(_path, walls.read_only_paths))
    tops = {*Path("/home/agent/x").parents, Path("/workspace")}
    above = {parent for point in points for parent in point.parents} - tops
    return {
        path: path in points or not protected.isdisjoint([path, *path.parents])
        for path in sorted({*above, *points, *protected})
    }


def _inside_trees(walls: Walls, bind: str) -> list[str]:
    options, top = [], walls.directory.resolve()
    masked = {_path(path): mode for path, mode in walls.hidden_in_mounts.items()}
    points = {_path(point): cache for point, cache in walls.mounts.items() if _path(point) not in masked}
    protected = set(map(_path, walls.read_only_paths))
    for path, is_fixed in bound_paths(walls).items():
        on_host = top / path.relative_to("/")
        if not (path in protected or on_host.is_dir()) or on_host.resolve() != on_host:
            raise UnavailableError(f"{path} is no longer what the workspace has there. Reopen the workspace.")
        for name in names_of(walls, path):
            options += ["--ro-bind" if is_fixed else bind, str(points.get(path, on_host)), name]
    for path, mode in masked.items():
        if any(map(path.is_relative_to, points)) and not stat.S_ISLNK(mode):
            for name in names_of(walls, path):
                options += hidden(name) if stat.S_ISDIR(mode) else ["--ro-bind", "/dev/null", name]
    return options


def names_of(walls: Walls, path: Path) -> list[str]:
    """Each place in the container at which a path of the durable trees is seen."""
    second = os.fsdecode(in_user_home(os.fsencode(path)))
    return [str(path), second] if walls.has_user_home and second != str(path) else [str(path)]


def _path(path: bytes) -> Path:
    return Path(os.fsdecode(path))


def _preamble(cgroups: Sequence[Path]) -> list[str]:
    """A shell that reports to the undertaker, joins the cgroups, and becomes the command that follows.

    Root owns the host's /dev/null and its kin, and needs no capability to `chmod` them from inside.
    bubblewrap cannot bind a device read-only and leave it usable, but it keeps that flag if it finds it set.
    """
    join = 'echo $$; while [ "$1" != -- ]; do echo 0 2>/dev/null >"$1"; shift; done; shift; '
    become, arguments = 'exec "$@" >/dev/null', ["sh", *map(str, cgroups), "--"]
    if os.stat("/dev/null").st_uid != os.geteuid():
        return ["/bin/sh", "-c", join + become, *arguments]
    unshare = shutil.which("unshare", path=os.defpath)
    if unshare is None:
        raise UnavailableError("As root, the container needs `unshare`. Install util-linux, or run as another user.")
    script = f"{join}mount -n -o remount,bind,ro /dev >&2 && {become}"
    return [unshare, "--user", "--map-root-user", "--mount", "sh", "-c", script, *arguments]


def explain_failure(stderr: str, walls: Walls) -> UnavailableError:
    said = stderr.replace(str(walls.home), "<home>").strip()[-500:] or "it gave no reason"
    if "Unknown option" in said:
        remedy = "Install bubblewrap 0.8 or newer."
    elif "Can't find source path <home>" in said and "Permission denied" in said:
        remedy = "The home belongs to another user. Run as its owner, or choose another with --home or $WORKSTEAD_HOME."
    elif _setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
        remedy = (
            "AppArmor restricts user namespaces here. Give bwrap a profile that allows `userns`, "
            "or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
        )
    elif "0" in (_setting("user/max_user_namespaces"), _setting("kernel/unprivileged_userns_clone")):
        remedy = (
            "User namespaces are turned off. Run `sudo sysctl user.max_user_namespaces=16384`, "
            "and on Debian also `sudo sysctl kernel.unprivileged_userns_clone=1`."
        )
    else:
        remedy = (
            "It needs user namespaces. Inside Docker, start with `--security-opt seccomp=unconfined "
            "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
        )
    return UnavailableError(f"The container could not be isolated, so nothing was run ({said}). {remedy}")


def _setting(name: str) -> str | None:
    try:
        return Path("/proc/sys", name).read_text().strip()
    except OSError:
        return None
