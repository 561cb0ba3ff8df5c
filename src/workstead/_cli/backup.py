"""`workstead backup`."""

from argparse import Namespace
from pathlib import Path

from workstead._cli.command import argument, command, say, working
from workstead._home.layout import Layout


@command(
    "backup",
    "copy the whole home, even while it is in use, into a new folder that is a home itself",
    argument("destination", metavar="FOLDER", type=Path),
    is_local=True,
)
def backup(options: Namespace) -> int:
    from workstead._home.backup import back_up

    with working("Copying"):
        missed = back_up(Layout(options.home), options.destination)
    for name, why in missed.items():
        say(f"The backup lacks {name}: {why}")
    return int(bool(missed))
