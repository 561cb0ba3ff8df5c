"""`mount`."""

import os
import signal
from argparse import Namespace

from workstead._cli.command import NAME, argument, command, say, workspace

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@command(
    "mount",
    "show a workspace's files in a folder of this machine, until Ctrl-C",
    NAME,
    argument("folder", metavar="DIR", help="an empty folder"),
    argument("--read-only", action="store_true", help="refuse every change"),
    is_local=True,
)
def mount(options: Namespace) -> None:
    from workstead._fs.fuse.host_mount import mounted

    waiting, ending = os.pipe()

    def end(*_: object) -> None:
        os.write(ending, b"\0")

    for number in _ENDINGS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, end)
    os.set_blocking(ending, False)
    signal.set_wakeup_fd(ending)  # a signal may come to another thread
    with (
        workspace(options) as ws,
        mounted(ws._ledger, options.folder, read_only=options.read_only, tell=say, on_unmount=end),
    ):
        say(f"{ws.name} is mounted at {options.folder}. Press Ctrl-C to unmount it.")
        os.read(waiting, 1)
