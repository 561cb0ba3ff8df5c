"""`workstead image`."""

from argparse import Namespace
from dataclasses import asdict

from workstead._cli.command import JSON, argument, command, home_of, print_json, say, working
from workstead._cli.reach import only_local
from workstead._errors import Error, InvalidArgumentError
from workstead._home.home import Home
from workstead._home.layout import Layout
from workstead._home.names import Name
from workstead._workspace.repinning import use_image

# What follows each action, and the options that it takes
_FORMS = {
    "pull": (["SOURCE"], ["name", "plain_http"]),
    "build": (["NAME", "CONTEXT"], ["file", "build_arg"]),
    "list": ([], ["json"]),
    "delete": (["IMAGE"], []),
    "use": (["IMAGE", "WORKSPACE"], []),
}


@command(
    "image",
    "pull, build, list or delete images, or give one to a workspace",
    argument(
        "action",
        choices=list(_FORMS),
        metavar="ACTION",
        help=" | ".join(" ".join([action, *operands]) for action, (operands, _) in _FORMS.items())
        + ". A build is trusted: it runs as you, outside any sandbox",
    ),
    argument("operands", metavar="ARGUMENT", nargs="*", default=[]),
    argument("--name", help="pull: what to call it (default: SOURCE, or the file's name)"),
    argument("--plain-http", action="store_true", help="pull: allow a registry with no TLS, or none that verifies"),
    argument("-f", "--file", metavar="DOCKERFILE", help="build: default CONTEXT/Dockerfile"),
    argument("--build-arg", metavar="NAME=VALUE", action="append", help="build: a value for an ARG; may be repeated"),
    JSON,
)
def image(options: Namespace) -> int:
    _check_form(options)
    if options.client and options.action != "list":
        raise only_local(f"image {options.action}", options)
    try:
        _act(options)
    except Error as error:
        for line in str(error).splitlines():  # it may quote a tool
            say(line)
        return 1
    return 0


def _act(options: Namespace) -> None:
    home, operands = Home(options.home), options.operands
    if options.action == "pull":
        print(home.pull_image(operands[0], name=options.name, plain_http=options.plain_http))
    elif options.action == "build":
        args = dict(map(_build_argument, options.build_arg or ()))
        print(home.build_image(operands[0], operands[1], dockerfile=options.file, args=args))
    elif options.action == "delete":
        with working("Deleting"):
            home.delete_image(operands[0])
    elif options.action == "use":
        print(use_image(Layout(options.home), Name.parse(operands[1]), operands[0]))
    elif options.json:
        print_json([asdict(each) for each in home_of(options).images()])
    else:
        for each in home_of(options).images():
            print(f"{each.digest}  {each.size / 1e6:7,.0f} MB  {' '.join(each.names) or '(no name)'}")


def _check_form(options: Namespace) -> None:
    operands, allowed = _FORMS[options.action]
    if len(options.operands) != len(operands):
        raise InvalidArgumentError(f"Write: workstead image {' '.join([options.action, *operands])}")
    for action, (_, flags) in _FORMS.items():
        for flag in flags:
            if flag not in allowed and getattr(options, flag):
                raise InvalidArgumentError(f"--{flag.replace('_', '-')} is only for `workstead image {action}`.")


def _build_argument(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise InvalidArgumentError(f"--build-arg takes NAME=VALUE, not {text!r}.")
    return name, value
