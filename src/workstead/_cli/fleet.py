"""`workstead fleet`."""

import math
import os
from argparse import Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

from workstead._cli import serve
from workstead._cli.command import COMMANDS, JSON, Argument, argument, command, print_json, printable, say
from workstead._errors import InvalidArgumentError

if TYPE_CHECKING:
    from workstead._ray.status import Status

_USAGE = "Write: workstead fleet up [NODE...] [FLAGS], fleet status, fleet drain NODE..., or fleet down."
_AT_REST = {"up": ("serving", "drained"), "status": ("serving", "drained"), "drain": ("drained",)}


def _flags_of_serve() -> dict[str, Argument]:
    """With no defaults, so that only those given are passed on."""
    found = {}
    for flags, settings in COMMANDS[serve.serve.__name__].arguments:
        default = "each node's own" if flags[0] == "--host" else settings["default"]
        help = "up: " + settings["help"] % {"default": default}
        found[flags[0].removeprefix("--").replace("-", "_")] = flags, settings | {"default": None, "help": help}
    return {name: flag for name, flag in found.items() if name != "advertise"}  # that is each node's own address


PASSED_ON = _flags_of_serve()


@command(
    "fleet",
    "run a server on each node of a Ray cluster, over one bucket",
    argument(
        "action", metavar="ACTION", choices=(*_AT_REST, "down"), help="up [NODE...] | status | drain NODE... | down"
    ),
    argument("operands", metavar="NODE", nargs="*", default=[], help="an id or an address, as `status` shows them"),
    argument("--address", metavar="HOST:PORT", help="Ray's head (default: $RAY_ADDRESS, else this machine's cluster)"),
    argument("--timeout", metavar="S", type=float, default=120.0, help="seconds to wait for nodes (default: 120)"),
    JSON,
    *PASSED_ON.values(),
    is_local=True,
)
def fleet(options: Namespace) -> int:
    from workstead._ray.plan import Plan
    from workstead._ray.session import joined

    action, names = options.action, options.operands
    flags = {name: value for name in PASSED_ON if (value := getattr(options, name)) is not None}
    if action != "up" and bool(names) != (action == "drain"):
        raise InvalidArgumentError(_USAGE)
    if action != "up" and flags:
        raise InvalidArgumentError(f"--{min(flags).replace('_', '-')} is only for `workstead fleet up`.")
    if not 0 < options.timeout < math.inf:
        raise InvalidArgumentError(f"--timeout takes a positive number, not {options.timeout}.")
    plan = Plan.of(flags, options.home, os.environ) if action == "up" and (flags or options.home) else None
    with joined(options.address):
        from workstead._ray import control, status

        if action == "down":
            control.down(options.timeout)
            return 0
        if action == "up":
            found = control.up(plan, names, options.timeout, say)
        elif action == "drain":
            found = control.drain(names, options.timeout)
        else:
            control.current_plan()
            found = status.statuses()
    print_json([asdict(each) for each in found]) if options.json else _print_table(found)
    if not found and not names:
        say("No Ray node offers a CPU yet. Each that joins with one will get a server.")
    amiss = [each for each in found if each.state not in _AT_REST[action]]
    if action != "status":
        for each in amiss:
            say(control.complaint(each))
    if action == "up" and amiss:
        say("They keep trying. Run `workstead fleet up` again with the remedy, or `workstead fleet down`.")
    return 1 if amiss else 0


def _print_table(found: "list[Status]") -> None:
    rows = [["NODE", "ADDRESS", "STATE", "URL", "WORKSPACES", "RESTARTS", ""]]
    for each in found:
        cells = [each.id[:8], each.address, each.state, each.url, each.workspaces, each.restarts]
        reason = printable(each.reason or "") if each.state == "failed" else ""
        rows.append([*("-" if cell is None else str(cell) for cell in cells), reason])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
