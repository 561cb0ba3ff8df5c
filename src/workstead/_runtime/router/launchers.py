"""The forms of the programs that run other programs. What they run is held to the allow-list in its turn."""

import re

from workstead._runtime.router.environment import check_environment
from workstead._runtime.router.form import Call, is_positive, shown

ITEM = "{}"  # stands for a name that is not known until the command runs


def check_bash(call: Call) -> None:
    if len(call.operands) != 2 or call.operands[0] != "-c" or call.operands[1].startswith(("-", "+")):
        raise call.unproved("with anything but -c and a script")
    call.script = call.operands[1]


def check_env(call: Call) -> None:
    words = list(call.operands)
    while words and re.match(r"[A-Za-z_][A-Za-z0-9_]*=", words[0]):
        name, _, call.env[name] = words.pop(0).partition("=")
    check_environment(call.env)
    _launch(call, words)


def check_timeout(call: Call) -> None:
    if not call.operands or not is_positive(call.operands[0].removesuffix("s")):
        raise call.unproved("with options, or with anything but whole seconds")
    _launch(call, call.operands[1:])


def _launch(call: Call, words: list[str]) -> None:
    if not words or words[0].startswith("-"):
        raise call.unproved("with options or no command")
    call.launched, call.check_launched = words, _inherit


def _inherit(call: Call, inner: Call) -> None:
    for trait in ("paths", "writes", "reads_input", "reads_unnamed", "stops_early", "walks", "changes"):
        setattr(call, trait, getattr(inner, trait))


def check_xargs(call: Call) -> None:
    words = list(call.operands)
    while words and words[0].startswith("-"):
        option = words.pop(0)
        if option in ("-n", "-I") and words:
            option += words.pop(0)
        if not (option in ("-r", "-I" + ITEM) or (option.startswith("-n") and is_positive(option[2:]))):
            raise call.unproved(shown(option))
        call.options.append((option[:2], option[2:]))
    call.flags = {name for name, _ in call.options}
    if call.flags >= {"-n", "-I"}:
        raise call.unproved("-n with -I")
    call.operands = words or ["echo"]
    call.launched = call.operands if "-I" in call.flags else [*call.operands, ITEM]
    call.check_launched = inherit_for_items
    call.reads_input = True
    call.waits_for_input = not call.flags & {"-n", "-I"}


def inherit_for_items(call: Call, inner: Call) -> None:
    if inner.reads_input or inner.writes or inner.launched or inner.script is not None:
        raise call.unproved(f"running {inner.program} that way")
    call.reads_unnamed = True
    call.changes = inner.changes
