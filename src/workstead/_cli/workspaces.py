"""Commands on the home as a whole."""

from argparse import Namespace

from workstead._cli.command import JSON, NAME, argument, command, print_json
from workstead._home.home import Home


@command("list", "list workspaces", argument("project", metavar="PROJECT", nargs="?", help="default: all"), JSON)
def list_(options: Namespace) -> None:
    names = Home(options.home).list(options.project)
    if options.json:
        print_json(names)
    elif names:
        print(*names, sep="\n")


@command("delete", "delete a workspace, with its history, for good", NAME)
def delete(options: Namespace) -> None:
    Home(options.home).delete(options.name)
