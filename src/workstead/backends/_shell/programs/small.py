"""Programs that do little but look at their arguments, in the forms that the router proves."""

import re

from workstead.backends._shell.programs.call import Answer, ProgramCall

_ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\t": "\t"}


def true(call: ProgramCall) -> Answer:
    return 0, b"", b""


def false(call: ProgramCall) -> Answer:
    return 1, b"", b""


def pwd(call: ProgramCall) -> Answer:
    return _line(call.cwd)


def echo(call: ProgramCall) -> Answer:
    option = call.args[0] if call.args and call.args[0] in ("-n", "-e") else ""
    text = " ".join(call.args[bool(option) :])
    if option == "-e":
        text = re.sub(r"\\[\\nt]", lambda escape: _ESCAPES[escape[0]], text)
    return (0, text.encode(), b"") if option == "-n" else _line(text)


def printf(call: ProgramCall) -> Answer:
    """The format is used again for as long as arguments are left."""
    form, *values = call.args
    pieces = re.split(r"(\\[\\nt]|%[%s])", form)
    rounds = -(-len(values) // pieces.count("%s")) if values and "%s" in pieces else 1
    call.check_output(rounds * len(form) * 16)  # each piece costs more than its text
    waiting, literals = iter(values), _ESCAPES | {"%%": "%"}
    text = "".join(next(waiting, "") if piece == "%s" else literals.get(piece, piece) for piece in pieces * rounds)
    return 0, text.encode(), b""


def basename(call: ProgramCall) -> Answer:
    path, suffix, *_ = *call.args, ""
    name = path.rstrip("/").rpartition("/")[2]
    return _line(name.removesuffix(suffix) or name or path[:1])


def dirname(call: ProgramCall) -> Answer:
    (path,) = call.args
    return _line(path.rstrip("/").rpartition("/")[0].rstrip("/") or ("/" if path.startswith("/") else "."))


def test(call: ProgramCall) -> Answer:
    *negation, question, path = call.args[:-1] if call.name == "[" else call.args
    try:
        node = call.locate(path).found
    except (FileNotFoundError, NotADirectoryError):
        node = None
    holds = node and {"-e": True, "-f": node.is_file, "-d": node.is_dir, "-s": node.is_dir or node.size}[question]
    return int(bool(holds) == bool(negation)), b"", b""


def _line(text: str) -> Answer:
    return 0, text.encode() + b"\n", b""
