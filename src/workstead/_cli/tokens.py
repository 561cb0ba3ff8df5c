"""`workstead token`."""

import time
from argparse import Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

from workstead._cli.command import JSON, argument, command, print_json, say
from workstead._errors import InvalidArgumentError
from workstead._home.layout import Layout

if TYPE_CHECKING:
    from workstead._wire.tokens import Token

_SETTINGS = ("name", "admin", "project", "workspace", "backends", "read_only", "ttl")
_LAST_DATE = 253402214400  # the end of the year 9999


@command(
    "token",
    "create, list or revoke the tokens that a server accepts",
    argument("action", metavar="ACTION", choices=("create", "list", "revoke"), help="create | list | revoke ID"),
    argument("operands", metavar="ID", nargs="*", default=[], help="revoke: as `list` shows it"),
    argument("--name", help="create: who the audit names"),
    argument("--admin", action="store_true", default=None, help="create: it may change rules, and delete"),
    argument("--project", help="create: it reaches only that project"),
    argument("--workspace", metavar="NAME", help="create: it reaches only that workspace"),
    argument("--backends", metavar="ID", nargs="+", action="extend", help="create: it runs only on those"),
    argument("--read-only", action="store_true", default=None, help="create: it changes nothing, and runs nothing"),
    argument("--ttl", metavar="S", type=float, help="create: seconds until it expires (default: it lasts)"),
    JSON,
)
def token(options: Namespace) -> None:
    from workstead._server.tokens import Tokens

    settings = {key: value for key in _SETTINGS if (value := getattr(options, key)) is not None}
    if settings and options.action != "create":
        raise InvalidArgumentError(f"--{min(settings).replace('_', '-')} is only for `workstead token create`.")
    if len(options.operands) != (options.action == "revoke"):
        raise InvalidArgumentError("Write: workstead token create [OPTIONS], token list, or token revoke ID.")
    tokens = options.client.tokens if options.client else Tokens(Layout(options.home).shelf)
    if options.action == "revoke":
        tokens.revoke(options.operands[0])
    elif options.action == "create":
        made = tokens.create(**settings)
        print_json(asdict(made)) if options.json else print(made.secret)
        say(f"The token is shown only this once. {'  '.join(_cells(made))}")
    elif options.json:
        print_json([asdict(each) for each in tokens.list()])
    else:
        rows = [_cells(each) for each in tokens.list()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())


def _cells(token: "Token") -> list[str]:
    until = token.expires and time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(min(token.expires, _LAST_DATE)))
    return [
        token.id,
        token.name,
        ("admin" if token.admin else "agent") + ", read-only" * token.read_only,
        f"{token.project or '*'}/{token.workspace or '*'}",
        "any backend" if token.backends is None else ",".join(token.backends) or "no backend",
        f"until {until}" if until else "never expires",
    ]
