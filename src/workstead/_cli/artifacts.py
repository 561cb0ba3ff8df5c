"""`workstead artifacts`."""

from argparse import Namespace
from dataclasses import asdict

from workstead._cli.command import JSON, argument, command, home_of, print_json, printable, say, working, workspace
from workstead._errors import InvalidArgumentError

# What each action takes besides an artifact.
_TAKES = {
    "clone": ("path", "branch"),
    "create": (),
    "delete": ("for_good",),
    "get": (),
    "list": ("deleted",),
    "pull": ("path",),
    "push": ("path", "branch", "message", "force", "no_history"),
    "restore": ("commit",),
}


@command(
    "artifacts",
    "keep folders as git repositories that outlive a project's workspaces",
    argument("action", metavar="ACTION", choices=list(_TAKES), help=", ".join(_TAKES)),
    argument("artifact", metavar="ARTIFACT", nargs="?", help="its name; with no workspace, project/name or a project"),
    argument("path", metavar="PATH", nargs="?", help="a folder of the workspace"),
    argument("-w", "--workspace", dest="name", metavar="NAME", help="act for this one; list and delete need none"),
    argument("-m", "--message", help="for push"),
    argument("-b", "--branch", help="for push and clone"),
    argument("--force", action="store_true", help="push even if that replaces commits"),
    argument("--no-history", action="store_true", help="push a repository's files alone"),
    argument("--commit", metavar="ID", help="restore what a forced push replaced"),
    argument("--deleted", action="store_true", help="list those that can be restored"),
    argument("--for-good", action="store_true", help="with no workspace: delete beyond restoring"),
    JSON,
)
def artifacts(options: Namespace) -> None:
    action = options.action
    for name in sorted({name for names in _TAKES.values() for name in names} - set(_TAKES[action])):
        if getattr(options, name) not in (None, False):
            shown = "PATH" if name == "path" else f"--{name.replace('_', '-')}"
            raise InvalidArgumentError(f"artifacts {action} takes no {shown}.")
    if action != "list" and options.artifact is None:
        raise InvalidArgumentError(f"Name the artifact to {action}.")
    if options.name is not None:
        if options.for_good or (action == "list" and options.artifact is not None):
            raise InvalidArgumentError("--for-good, and a project to list, go without --workspace.")
        _for_workspace(options)
    elif action == "list":
        names = home_of(options).artifacts(options.artifact, deleted=options.deleted)
        _show(names, names, options)
    elif action == "delete":
        home_of(options).delete_artifact(options.artifact, for_good=options.for_good)
    else:
        raise InvalidArgumentError(f"artifacts {action} acts for a workspace. Name one with --workspace.")


def _for_workspace(options: Namespace) -> None:
    from workstead._git.artifacts.api import omissions

    name, path = options.artifact, "." if options.path is None else options.path
    with workspace(options) as ws:
        match options.action:
            case "list":
                found = ws.artifacts.list(deleted=options.deleted)
                _show([*map(asdict, found)], [artifact.name for artifact in found], options)
            case "create":
                _show(asdict(ws.artifacts.create(name)), [], options)
            case "get":
                print_json(asdict(ws.artifacts.get(name)))
            case "delete":
                ws.artifacts.delete(name)
            case "restore":
                _show(asdict(ws.artifacts.restore(name, options.commit)), [], options)
            case "clone":
                with working("Cloning"):
                    directory = ws.artifacts.clone(name, options.path, branch=options.branch)
                _show(directory, [directory], options)
            case "pull":
                with working("Pulling"):
                    commit = ws.artifacts.pull(name, path)
                _show(commit, [commit], options)
            case "push":
                choices = {key: getattr(options, key) for key in ("message", "branch", "force")}
                with working("Pushing"):
                    pushed = ws.artifacts.push(name, path, history=not options.no_history, **choices)
                _show(asdict(pushed), [pushed.commit], options)
                if not pushed.changed:
                    say("Nothing had changed.")
                if sentence := omissions(pushed):
                    say(sentence)


def _show(value: object, lines: list[str], options: Namespace) -> None:
    if options.json:
        print_json(value)
    elif lines:
        print(*map(printable, lines), sep="\n")
