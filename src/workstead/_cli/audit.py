"""Commands that show what a workspace did and used. None of them counts as a use of it."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from workstead._audit.events import ALERT
from workstead._cli.command import JSON, NAME, argument, command, home_of, print_json, printable, say, working
from workstead._errors import Error, InvalidArgumentError, NotFoundError
from workstead._home.names import Name

if TYPE_CHECKING:
    from workstead._audit.api import Audit
    from workstead._audit.metering import Health, Usage
    from workstead._audit.record import AuditRecord

_USUAL_OPS = "read, write, delete, run and request"


@command(
    "audit",
    "list or check a workspace's audit log, even after it is deleted",
    NAME,
    argument("-n", "--limit", metavar="N", type=int, help="only the newest N"),
    argument("--op", metavar="OP", help=f"only that operation. The usual ones are {_USUAL_OPS}"),
    argument("--outcome", choices=("ok", "denied", "error")),
    argument("--run", metavar="ID", help="only that run's"),
    argument("--alerts", action="store_true", help="only alerts"),
    argument("-f", "--follow", action="store_true", help="then wait for more; with --json, one object a line"),
    argument("--verify", action="store_true", help="check the chain instead, and exit with 1 if it is broken"),
    argument("--hash", metavar="HASH", help="with --verify: a hash kept elsewhere, which the log must still hold"),
    JSON,
)
def audit(options: Namespace) -> int:
    if options.alerts and options.op:
        raise InvalidArgumentError("Give either --alerts or --op.")
    filters = {"op": ALERT if options.alerts else options.op, "outcome": options.outcome, "run": options.run}
    if options.verify and (options.follow or options.limit is not None or any(filters.values())):
        raise InvalidArgumentError("--verify checks the whole log, so it takes no filter and no --follow.")
    if options.hash is not None and not options.verify:
        raise InvalidArgumentError("--hash goes with --verify.")
    log = home_of(options).audit(options.name)
    if options.verify:
        return _verify(log, options)
    records = _selected(log, filters, options)
    if options.json and not options.follow:
        _print_array(records)
        return 0
    record = None
    for record in records:
        print(json.dumps(asdict(record)) if options.json else _line(record), flush=options.follow)
    if record is None and options.op:  # any word could be an operation, so a slip cannot be refused
        say(f"No record with the operation {options.op!r:.80} matches. The usual ones are {_USUAL_OPS}.")
    return 0


def _verify(log: "Audit", options: Namespace) -> int:
    with working("Verifying"):
        found = log.verify(options.hash)
    if options.json:
        print_json({"intact": bool(found), **asdict(found)})
    else:
        print(*map(printable, found.problems or [found.hash]), sep="\n")
    say(f"The log is intact. Records: {found.records:,}." if found else "The log has been changed or damaged.")
    return int(not found)


def _selected(log: "Audit", filters: dict[str, Any], options: Namespace) -> Iterator["AuditRecord"]:
    timeout = None if options.follow else 0
    if options.limit is None:
        yield from log.follow(after=0, timeout=timeout, **filters)
        return
    coming = log.follow(timeout=timeout, **filters)  # begun first, so that nothing falls between the two
    yield from (newest := log.records(limit=options.limit, **filters))
    if options.follow:
        yield from (record for record in coming if not newest or record.seq > newest[-1].seq)


def _print_array(records: Iterable["AuditRecord"]) -> None:
    """A record at a time, since a log may be larger than memory."""
    opening = "["
    for record in records:
        sys.stdout.write(f"{opening}\n  {json.dumps(asdict(record))}")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def _line(record: "AuditRecord") -> str:
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.at))
    who = f"{record.actor or '-'}  {record.run or '-':<19}"
    detail = f"  [{record.detail}]" if record.detail else ""
    return printable(f"{record.seq:>6}  {when}  {who}  {record.op:<7} {record.outcome:<6}  {record.target}{detail}")


@command(
    "usage",
    "show what a workspace has used, and its health",
    argument("name", metavar="NAME", nargs="?", help="default: a line for each workspace"),
    JSON,
)
def usage(options: Namespace) -> int:
    home = home_of(options)
    if options.name is not None:
        used, health = home.usage(options.name), home.health(options.name)
        if options.json:
            print_json(_as_json(str(Name.parse(options.name)), used, health))
        else:
            print(used, health, sep="\n\n")
        return 0
    found, exit_code = [], 0
    for name in home.list():
        try:
            found.append((name, home.usage(name), home.health(name)))
        except NotFoundError:
            continue
        except (OSError, Error) as error:
            say(f"Skipped {name}: {error}")
            exit_code = 1
    if options.json:
        print_json([_as_json(*each) for each in found])
    elif found:
        _print_table(found)
    return exit_code


def _as_json(name: str, used: "Usage", health: "Health") -> dict[str, Any]:
    return {"workspace": name, **asdict(used), "health": asdict(health)}


def _print_table(found: list[tuple[str, "Usage", "Health"]]) -> None:
    rows = [["WORKSPACE", "LIFETIME S", "CONTAINER S", "CPU S", "RUNS", "STORED BYTES", "EGRESS BYTES", "DENIALS"]]
    for name, used, health in found:
        seconds = (used.lifetime_seconds, used.container_seconds, used.cpu_seconds)
        counts = (sum(used.runs.values()), used.stored_bytes, used.egress_bytes, health.denials)
        rows.append([name, *(f"{each:,.1f}" for each in seconds), *(f"{each:,}" for each in counts)])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        print(name.ljust(first), *map(str.rjust, cells, widths), sep="  ")
