"""Attach a FUSE connection to a folder, for no longer than this process lives."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from workstead._errors import UnavailableError

# Its input ends when we die, however we die. fusermount3's own auto_unmount races with the closing of the device.
_KEEPER = """
trap '' HUP INT TERM
read -r is_detached || "$1" -u -z -q -- "$2"
[ -z "$3" ] || rmdir -- "$2"
"""

_attached: set["Attachment"] = set()


class Attachment:
    """`device` carries the kernel's requests. Whoever reads them closes it, after `detach`."""

    def __init__(self, point: Path, *, is_temporary: bool, read_only: bool) -> None:
        self._fusermount = shutil.which("fusermount3") or "fusermount3"
        self.is_inherited = False
        self.device = -1
        ending, self._lifeline = os.pipe()
        try:
            self._keeper = subprocess.Popen(
                ["/bin/sh", "-c", _KEEPER, "workstead-unmount", self._fusermount, point, "remove" * is_temporary],
                stdin=ending,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": os.defpath},
                start_new_session=True,
            )
        except BaseException:
            os.close(self._lifeline)
            raise
        finally:
            os.close(ending)
        _attached.add(self)
        try:
            self.device = self._mount(point, read_only)
        except BaseException as error:
            self.detach(is_mounted=not isinstance(error, UnavailableError))
            raise

    def detach(self, *, is_mounted: bool = True) -> None:
        """Without `is_mounted`, whatever is at the folder now is someone else's."""
        _attached.discard(self)
        if not is_mounted:
            with suppress(BrokenPipeError):
                os.write(self._lifeline, b"\n")
        os.close(self._lifeline)
        self._keeper.wait()

    def _mount(self, point: Path, read_only: bool) -> int:
        options = f"{'ro' if read_only else 'rw'},nosuid,nodev,fsname=workstead,subtype=workstead"
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                mounting = subprocess.run(
                    [self._fusermount, "-o", options, "--", point],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    pass_fds=[theirs.fileno(), self._lifeline],  # if we die now, the keeper waits for it
                    cwd="/",
                    env={"PATH": os.defpath, "_FUSE_COMMFD": str(theirs.fileno())},
                    check=False,
                )
            _, received, _, _ = socket.recv_fds(ours, 1, 1)
        if not received:
            said = mounting.stderr.decode(errors="replace").replace(str(point), "<folder>").strip()[-300:]
            raise UnavailableError(
                f"FUSE could not be mounted ({said or 'fusermount3 gave no reason'}). fusermount3 must be setuid root "
                "or run by root, and Docker needs `--device /dev/fuse --cap-add SYS_ADMIN "
                "--security-opt apparmor=unconfined`."
            )
        os.set_inheritable(received[0], False)
        return received[0]


def _drop_inherited() -> None:
    # A forked child's copies would keep the mount in place, and its users waiting, after its server had gone.
    while _attached:
        attachment = _attached.pop()
        attachment.is_inherited = True
        for fd in (attachment.device, attachment._lifeline):
            with suppress(OSError):
                os.close(fd)


os.register_at_fork(after_in_child=_drop_inherited)
