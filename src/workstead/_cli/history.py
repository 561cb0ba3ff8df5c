"""Commands that look back and go back."""

import sys
import time
from argparse import Namespace
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from workstead._cli.command import JSON, NAME, argument, command, print_json, printable, say, workspace
from workstead._errors import InvalidArgumentError

if TYPE_CHECKING:
    from workstead._history import Step

_MARKS = {"added": "+", "modified": "~", "removed": "-"}
_POINT = "a snapshot's id or label, or a step's id"


@command(
    "log",
    "list a workspace's steps, newest first",
    NAME,
    argument("-n", "--limit", metavar="N", type=int, default=50, help="how many; 0 for all (default: 50)"),
    argument("--changes", action="store_true", help="with the paths that each changed"),
    JSON,
)
def log(options: Namespace) -> None:
    with workspace(options) as ws:
        steps = ws.history.steps(options.limit or None)[::-1]
        if options.json:
            print_json([_as_json(step) for step in steps])
            return
        for step in steps:
            outcome = step.status if step.status != "completed" else f"exit {step.exit_code}"
            first_line, _, more = step.target.strip().partition("\n")
            summary = first_line[:100] + (" ..." if more or len(first_line) > 100 else "")
            ran = f"  [{step.backend}, {outcome}]" if step.backend else ""
            print(printable(f"{step.id}  {_when(step.at)}  {step.op:<8} {summary}{ran}"))
            for notice in step.notices:
                print(printable(f"    ! {notice}"))
            for change in step.changes if options.changes else ():
                print(printable(f"    {_MARKS[change.kind]} {change.path}"))


@command(
    "diff",
    "show what changed between two points, or in one step",
    NAME,
    argument("since", metavar="SINCE", nargs="?", help=f"{_POINT} (default: show the last change)"),
    argument("until", metavar="UNTIL", nargs="?", help="default: now"),
    argument("--step", metavar="ID", help="show that step's own changes"),
    argument("--binary", action="store_true", help="with binary and large files, for git apply"),
)
def diff(options: Namespace) -> None:
    if options.since and options.step:
        raise InvalidArgumentError("Give either SINCE or --step.")
    with workspace(options) as ws:
        if options.since:
            text = ws.history.diff(options.since, options.until, binary=options.binary)
        else:
            text = ws.history.show(options.step, binary=options.binary)
    if sys.stdout.isatty():
        print("\n".join("\t".join(map(printable, line.split("\t"))) for line in text.split("\n")), end="")
    else:
        sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))


@command(
    "undo",
    "reverse one step, as a new step",
    NAME,
    argument("step", metavar="STEP", nargs="?", help="default: the newest that has not been undone"),
)
def undo(options: Namespace) -> None:
    with workspace(options) as ws:
        _report(ws.history.undo(options.step), "Undid")


@command(
    "restore", "put the files back as they were, as a new step", NAME, argument("point", metavar="POINT", help=_POINT)
)
def restore(options: Namespace) -> None:
    with workspace(options) as ws:
        _report(ws.history.restore(options.point), "Restored")


@command(
    "snapshot",
    "keep this point until it is deleted, and print its id",
    NAME,
    argument("label", metavar="LABEL", nargs="?"),
    argument("--at", metavar="STEP", help="keep the point just after that step instead"),
    argument("--list", action="store_true", help="list the snapshots instead"),
    argument("--delete", action="store_true", help="delete the snapshot LABEL instead"),
    JSON,
)
def snapshot(options: Namespace) -> None:
    if options.delete and (options.list or not options.label):
        raise InvalidArgumentError("--delete takes a snapshot's label or id, and no --list.")
    with workspace(options) as ws:
        if options.delete:
            ws.history.delete_snapshot(options.label)
        elif not options.list:
            (print_json if options.json else print)(ws.history.snapshot(options.label, at=options.at))
        elif options.json:
            print_json([vars(found) for found in ws.history.snapshots()])
        else:
            for found in ws.history.snapshots():
                print(f"{found.id}  {_when(found.at)}  {found.label or ''}".rstrip())


def _report(step: "Step", verb: str) -> None:
    print(step.id)
    for notice in step.notices:
        say(notice)
    say(f"{verb} {step.target}. Paths changed: {len(step.changes)}.")


def _as_json(step: "Step") -> dict[str, Any]:
    public = {field.name: getattr(step, field.name) for field in fields(step) if field.repr}
    return public | {"changes": [change._asdict() for change in step.changes]}


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
