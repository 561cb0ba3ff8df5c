"""`workstead compare`."""

import json
import re
import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from workstead._cli.command import JSON, NAME, argument, command, print_json, say, workspace
from workstead._errors import InvalidArgumentError


@command(
    "compare",
    "run a list of commands on the isolate, the container and auto, and compare them",
    NAME,
    argument("commands", metavar="FILE", help="one command a line, or a .json list of them; - is standard input"),
    argument("--cwd", metavar="PATH", help="default: /workspace"),
    argument("--timeout", metavar="S", type=float, default=600, help="for each command (default: 600)"),
    JSON,
    failure_code=2,
    is_local=True,
)
def compare(options: Namespace) -> int:
    from workstead._cli.compare import report
    from workstead._cli.compare.trial import trials

    commands, done = _commands_in(options.commands), []
    try:
        # Closed here, so that the forks go even if printing fails.
        with workspace(options) as ws, closing(trials(ws, commands, options.cwd, options.timeout or None)) as running:
            for trial in running:
                done.append(trial)
                if not options.json:
                    print(report.row(trial, heading=len(done) == 1), flush=True)
    finally:
        if done and options.json:
            print_json(report.as_json(done) | {"not_compared": commands[len(done) :]})
        elif done:
            print(report.summary(done))
        if 0 < len(done) < len(commands):
            say(f"Stopped after {len(done):,} of {len(commands):,} commands.")
    return int(any(trial.answers["auto"].verdict == "differs" for trial in done))


def _commands_in(file: str) -> list[str]:
    data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    try:
        text = data.decode("utf-8-sig")
        commands = json.loads(text) if file.lower().endswith(".json") else _lines_of(text)
    except UnicodeDecodeError:
        raise InvalidArgumentError(f"{file} is not UTF-8. Save it as that.") from None
    except ValueError as error:
        raise InvalidArgumentError(f"{file} is not JSON: {error}.") from None
    if not (commands and isinstance(commands, list) and all(isinstance(each, str) for each in commands)):
        raise InvalidArgumentError(f"{file} holds no commands. Give one a line, or a .json list of strings.")
    if any("\0" in each for each in commands):
        raise InvalidArgumentError(f"{file} has a NUL character, as UTF-16 does. Save it as UTF-8.")
    return commands


def _lines_of(text: str) -> list[str]:
    """As in a script, a backslash at the end of a line carries the command on to the next."""
    commands: list[str] = []
    goes_on = False
    for line in re.split(r"\r\n|\r|\n", text):
        if goes_on:
            commands[-1] += f"\n{line}"
        elif line.strip() and not line.lstrip().startswith("#"):
            commands.append(line)
        else:
            continue
        goes_on = (len(line) - len(line.rstrip("\\"))) % 2 == 1
    return commands
