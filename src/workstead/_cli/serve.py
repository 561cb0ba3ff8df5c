"""`workstead serve`."""

import math
from argparse import Namespace
from dataclasses import fields
from importlib.util import find_spec

from workstead._cli.command import Argument, argument, command, say
from workstead._cli.rules import size
from workstead._errors import InvalidArgumentError, UnavailableError
from workstead._server.settings import Settings

_TYPES = {"N": int, "P": int, "S": float, "SIZE": size}
_MAY_BE_ZERO = ("port", "preview_port", "peer_port", "drain", "hibernate_after", "keep_killed")
_OF_A_NODE = ("lease", "advertise", "peer_port", "find_timeout", "attach_timeout")
_NEEDED = ("fastapi", "uvicorn", "mcp", "msgpack", "obstore", "prometheus_client", "python_multipart", "websockets")


def _flags() -> list[Argument]:
    return [
        argument(
            f"--{each.name.replace('_', '-')}",
            metavar=each.metadata["metavar"],
            type=_TYPES.get(each.metadata["metavar"], str),
            default=each.default,
            help=each.metadata["help"] + " (default: %(default)s)" * (each.default is not None),
        )
        for each in fields(Settings)
    ]


@command("serve", "host workspaces over HTTP, for other processes and machines", *_flags(), is_local=True)
def serve(options: Namespace) -> None:
    given = {each.name: getattr(options, each.name) for each in fields(Settings)}
    for name, value in given.items():
        if isinstance(value, int | float) and not (0 < value < math.inf or (value == 0 and name in _MAY_BE_ZERO)):
            raise InvalidArgumentError(f"--{name.replace('_', '-')} takes a positive number, not {value}.")
    if options.isolation not in (None, "gvisor"):
        raise InvalidArgumentError(
            "--isolation takes gvisor. Without it, each workspace has the level that it was given."
        )
    if options.url is not None and not options.url.startswith(("http://", "https://")):
        raise InvalidArgumentError("--url is a whole URL, such as https://workstead.example.com.")
    if options.bucket is not None:
        if options.archive_to is not None:
            raise InvalidArgumentError("With --bucket, every workspace is in that already. Leave out --archive-to.")
        if options.lease < 1:
            raise InvalidArgumentError("--lease is 1 second at least, since it is renewed four times in that.")
    elif unused := next((name for name in _OF_A_NODE if given[name] != getattr(Settings, name)), None):
        raise InvalidArgumentError(f"--{unused.replace('_', '-')} does nothing without --bucket. Give that too.")
    elif options.archive_to is None and options.archive_after != Settings.archive_after:
        raise InvalidArgumentError("--archive-after does nothing without --archive-to. Give that too.")
    if not all(map(find_spec, _NEEDED)):
        raise UnavailableError("The server is an extra. Install it: `pip install 'workstead[server]'`.")
    from workstead._server.serving import serve

    serve(options.home, Settings(**given), say)
