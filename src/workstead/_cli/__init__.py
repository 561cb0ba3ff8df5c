"""The `workstead` command. Data goes to stdout, and everything else to stderr."""

import argparse
import os
import sys
from collections.abc import Sequence

from workstead import __version__
from workstead._cli import (
    artifacts,
    audit,
    backup,
    compare,
    doctor,
    execute,
    files,
    fleet,
    history,
    images,
    mcp,
    mount,
    rules,
    serve,
    shell,
    tokens,
    workspaces,
)
from workstead._cli.command import COMMANDS, say
from workstead._cli.failures import explained
from workstead._cli.reach import client_for
from workstead._errors import Error

# Importing one registers its commands.
_MODULES = (
    execute,
    shell,
    files,
    history,
    artifacts,
    rules,
    audit,
    workspaces,
    backup,
    images,
    mcp,
    serve,
    fleet,
    tokens,
    mount,
    compare,
    doctor,
)


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if sys.stdout is None:  # started with it closed
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    parser = _parser(argv)
    if list(argv) in ([], ["help"]):
        parser.print_help(sys.stdout if argv else sys.stderr)
        return 0 if argv else 2
    options, extra = parser.parse_known_args(argv)
    if "operands" in options:  # argparse takes no more of them once an option has come between
        options.operands = [*options.operands, *(word for word in extra if not word.startswith("-"))]
        extra = [word for word in extra if word.startswith("-")]
    if extra:
        hint = ". Put the whole command in quotes" if "exec" in argv[:3] else ""
        parser.error(f"unrecognized arguments: {' '.join(extra)}{hint}")
    try:
        with client_for(options) as options.client:
            exit_code: int = options.command.function(options) or 0
        sys.stdout.flush()
        return exit_code
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would complain
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        say(explained(error, options))
    except Error as error:
        say(str(error))
    failure_code: int = options.command.failure_code
    return failure_code


def _parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="workstead", description="A computer for every AI agent.")
    parser.add_argument("--version", action="version", version=f"workstead {__version__}")
    home = "where workspaces live (default: $WORKSTEAD_HOME, else the platform's data folder)"
    server = "act on that server instead, with the token in $WORKSTEAD_TOKEN (default: $WORKSTEAD_SERVER)"
    parser.add_argument("--home", help=home)
    parser.add_argument("--server", metavar="URL", help=server)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    # Building every command's parser would cost more than a small run does.
    names = [argv[0]] if argv and argv[0] in COMMANDS else sorted(COMMANDS)
    for name in names:
        command = COMMANDS[name]
        subparser = subparsers.add_parser(name, help=command.summary, description=command.summary)
        for flags, settings in command.arguments:
            subparser.add_argument(*flags, **settings)
        subparser.add_argument("--home", default=argparse.SUPPRESS, help=home)
        offered = argparse.SUPPRESS if command.is_local else server  # still taken, to be refused with a reason
        subparser.add_argument("--server", metavar="URL", default=argparse.SUPPRESS, help=offered)
        subparser.set_defaults(command=command)
    return parser
