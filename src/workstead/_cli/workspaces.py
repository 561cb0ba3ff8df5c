"""Commands on the home as a whole."""

from argparse import Namespace
from contextlib import suppress
from dataclasses import asdict

from workstead._cli.command import JSON, NAME, argument, command, home_of, print_json, say, working, workspace
from workstead._errors import Error, InvalidArgumentError, NotFoundError
from workstead._home.home import DIRECTORY_BYTES, Home
from workstead._home.layout import Layout, already_exists
from workstead._home.names import Name
from workstead._home.pins import pins_in
from workstead._store.retention import KEEP_SECONDS, KEEP_STEPS
from workstead._workspace.opening import open


@command("list", "list workspaces", argument("project", metavar="PROJECT", nargs="?", help="default: all"), JSON)
def list_(options: Namespace) -> None:
    _print_lines(home_of(options).list(options.project), options)


@command("delete", "delete a workspace, with its history, for good", NAME)
def delete(options: Namespace) -> None:
    home_of(options).delete(options.name)


@command(
    "fork",
    "make a new workspace that starts as another is now, or from a template",
    argument("name", metavar="ORIGIN", help="a workspace; with --template, a template of NEW's project"),
    argument("new", metavar="NEW"),
    argument("--template", action="store_true", help="ORIGIN is a template"),
    argument("--at", metavar="POINT", help="start with ORIGIN's files at a step or a snapshot"),
)
def fork(options: Namespace) -> None:
    if options.template and options.at is not None:
        raise InvalidArgumentError("A template has no history, so --at does not go with --template.")
    if not options.template:
        with workspace(options) as ws, working("Forking"):
            ws.fork(options.new, at=options.at).close()
    elif options.client:
        with suppress(NotFoundError), options.client.open(options.new, create=False):
            raise already_exists(Name.parse(options.new))
        options.client.open(options.new, template=options.name).close()
    elif Layout(options.home).folder(new := Name.parse(options.new)).exists():
        raise already_exists(new)
    else:
        open(options.new, home=options.home, template=options.name).close()


@command(
    "template",
    "save a workspace as a template of its project",
    argument("name", metavar="NAME", nargs="?", help="the workspace"),
    argument("template", metavar="TEMPLATE", nargs="?"),
    argument("--list", action="store_true", help="list the templates, with their images, instead"),
    argument("--delete", metavar="PROJECT/TEMPLATE", help="delete one instead"),
    JSON,
)
def template(options: Namespace) -> None:
    if options.list:
        names = home_of(options).templates()
        if not (options.json or options.client):
            names = [_with_images(Layout(options.home), name) for name in names]
        _print_lines(names, options)
    elif options.delete:
        home_of(options).delete_template(options.delete)
    elif options.template:
        with workspace(options) as ws, working("Saving"):
            ws.save_template(options.template)
    else:
        raise InvalidArgumentError("Give a workspace and a name for the template, or --list, or --delete.")


@command(
    "archive",
    "write a workspace and its history as one compressed file",
    NAME,
    argument("destination", metavar="DESTINATION", help="a path, or an fsspec URL such as s3://bucket/key"),
)
def archive(options: Namespace) -> None:
    with working("Archiving"):
        home_of(options).archive(options.name, options.destination)


@command(
    "unarchive",
    "make a new workspace from an archive",
    NAME,
    argument("source", metavar="SOURCE", help="a path, or an fsspec URL"),
    is_local=True,
)
def unarchive(options: Namespace) -> None:
    with working("Unarchiving"):
        Home(options.home).unarchive(options.name, options.source)


@command("fsck", "check each rule of the format, and every chunk's hash", NAME, JSON)
def fsck(options: Namespace) -> int:
    with working("Checking"):
        problems = home_of(options).fsck(options.name)
    _print_lines(problems, options)
    say(f"Problems found: {len(problems)}. Restore a backup or an archive." if problems else "No problem found.")
    return int(bool(problems))


@command(
    "gc",
    "give back the space of old steps, expired workspaces and idle directories",
    argument("--keep-steps", metavar="N", type=int, default=KEEP_STEPS, help="default: %(default)s"),
    argument("--keep-seconds", metavar="S", type=float, default=KEEP_SECONDS, help="default: %(default)s"),
    argument("--directory-bytes", metavar="N", type=int, default=DIRECTORY_BYTES, help="default: 5 GiB"),
    JSON,
)
def gc(options: Namespace) -> None:
    with working("Collecting"):
        report = home_of(options).gc(
            keep_steps=options.keep_steps, keep_seconds=options.keep_seconds, directory_bytes=options.directory_bytes
        )
    if options.json:
        print_json(asdict(report))
        return
    print(f"Freed {report.bytes_freed / 1e6:,.1f} MB. Steps forgotten: {report.steps_forgotten:,}.")
    for name in report.workspaces_deleted:
        print(f"Deleted {name}, whose ttl had passed.")
    for digest in report.images_deleted:
        print(f"Deleted the image {digest}, which had no name and no user.")
    for name, why in report.skipped.items():
        say(f"Skipped {name}: {why}")


def _with_images(layout: Layout, template: str) -> str:
    from workstead._home.templates import Templates

    try:
        pins = pins_in(Templates(layout).load(Name.parse(template)).get("backends"))
    except (OSError, Error):
        return f"{template}  (cannot be read)"
    return "  ".join([template, *(f"{digest} ({name})" if name else digest for digest, name in pins.items())])


def _print_lines(lines: list[str], options: Namespace) -> None:
    if options.json:
        print_json(lines)
    elif lines:
        print(*lines, sep="\n")
