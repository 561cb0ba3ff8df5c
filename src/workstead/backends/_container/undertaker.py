"""A small shell beside each container, which clears it away if we are killed.

`--die-with-parent` is not enough: until bubblewrap has let its child go on, that child would wait for ever. And nothing
else would remove the control groups.
"""

import os
import subprocess
import weakref
from collections.abc import Iterable
from pathlib import Path

_SCRIPT = """
read -r group && { read -r _; kill -s KILL -- "-$group"; }
for folder; do
    tries=0
    until rmdir "$folder" || [ ! -d "$folder" ] || [ $((tries += 1)) -gt 600 ]; do sleep 0.05; done
done
"""
_on_duty: "weakref.WeakSet[Undertaker]" = weakref.WeakSet()


class Undertaker:
    """The container's first process writes its process group to `pipe`, and closes it. Then only we hold it open."""

    def __init__(self, cgroups: Iterable[Path]) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, "workstead-undertaker", *cgroups],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        assert self._process.stdin is not None
        self.pipe = self._process.stdin
        _on_duty.add(self)

    def dismiss(self) -> None:
        self._process.kill()
        self._process.wait()
        self.pipe.close()


def _drop_inherited() -> None:
    for undertaker in list(_on_duty):
        undertaker.pipe.close()


os.register_at_fork(after_in_child=_drop_inherited)
