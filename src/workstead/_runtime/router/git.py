"""git: the forms are `_git.forms`'s, and what depends on the repository is settled by running it."""

from workstead._git.forms import NETWORK_COMMANDS, READING_COMMANDS, Arguments, UnsupportedError
from workstead._runtime.router.form import Call, UnprovedError


def check_git(call: Call) -> None:
    try:
        arguments = Arguments(call.operands)
    except UnsupportedError as why:
        raise UnprovedError(str(why).replace("is not supported", "is not on the allow-list")) from None
    if (command := arguments.command) == "init" or command in NETWORK_COMMANDS:
        raise call.unproved(command)
    call.walks = True
    call.changes = not (command in READING_COMMANDS or (command in ("branch", "remote") and not arguments.names))
