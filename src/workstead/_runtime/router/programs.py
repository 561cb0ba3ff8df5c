"""The checks for programs whose arguments have no grammar of their own."""

import re

from workstead._runtime.router.form import ASCII, NO_CR, TEXT, WHOLE_NUMBERS, Call, is_count, is_positive, shown
from workstead._runtime.router.paths import last_name


def check_bare(call: Call) -> None:
    if call.operands:
        raise call.unproved("with arguments")


def check_reads(call: Call) -> None:
    call.read_files()


def check_cd(call: Call) -> None:
    if len(call.operands) != 1:
        raise call.unproved("without exactly one directory")
    call.paths = call.operands
    call.changes = True


def check_echo(call: Call) -> None:
    words = call.operands
    option = words[0] if words and words[0] in ("-n", "-e") else ""
    text = words[bool(option) :]
    if text and text[0].startswith("-") and text[0].lstrip("-")[:1].isalpha():
        raise call.unproved(shown(text[0]))
    if "--help" in words or "--version" in words:
        raise call.unproved("with --help or --version")
    if option == "-e" and any("\\" in _without_plain_escapes(word) for word in text):
        raise call.unproved(r"-e with an escape other than \n, \t and \\")


def check_head_or_tail(call: Call) -> None:
    if len(call.options) > 1:
        raise call.unproved("with several counts")
    call.read_files()
    call.stops_early = call.program == "head"


def check_ls(call: Call) -> None:
    call.paths = call.operands
    call.walks = True


def check_printf(call: Call) -> None:
    if not call.operands or call.operands[0].startswith("-"):
        raise call.unproved("with options or no format")
    rest = _without_plain_escapes(call.operands[0])
    if "\\" in rest or "%" in rest.replace("%%", " ").replace("%s", " "):
        raise call.unproved(r"with anything but %s, %%, \n, \t and \\ in its format")
    if len(call.operands) > 1 and "%s" not in rest.replace("%%", " "):
        raise call.unproved("with arguments that its format does not use")


def check_rm(call: Call) -> None:
    check_changes(call)
    if any(last_name(path) in (".", "..") for path in call.paths):
        raise call.unproved("of . or ..")
    call.when_missing = "cannot remove '{}'"


def check_sort_or_uniq(call: Call) -> None:
    if len(call.operands) > 1:
        raise call.unproved("with several files")
    if call.flags >= {"-n", "-u"}:
        raise call.unproved("-n with -u")
    call.read_files(TEXT, NO_CR, *[WHOLE_NUMBERS] * ("-n" in call.flags))


def check_wc(call: Call) -> None:
    if len(call.flags) != 1 and not call.operands:  # the columns' width depends on what kind of file the input is
        raise call.unproved("with several counts of its input")
    call.read_files()


def check_changes(call: Call) -> None:
    if not call.operands:
        raise call.unproved("with no operand")
    call.paths = call.operands
    call.changes = True


def check_source_and_target(call: Call) -> None:
    check_changes(call)
    if len(call.paths) < 2 or any(last_name(path) in (".", "..") for path in call.paths[:-1]):
        raise call.unproved("of . or .., or with no target")


def check_chmod(call: Call) -> None:
    if len(call.operands) < 2 or not re.fullmatch(r"0?[0-7]{3}|(?:[ugoa]*\+|[ugoa]+-)[rwx]+", call.operands[0]):
        raise call.unproved("with options or an unusual mode")
    call.paths = call.operands[1:]
    call.changes = True


def check_diff(call: Call) -> None:
    if len(call.operands) != 2 or len(call.options) > 1:
        raise call.unproved("with several options, or without exactly two files")
    call.paths = call.operands


def check_tee(call: Call) -> None:
    call.paths = call.writes = call.operands
    call.reads_input = True


def check_name_part(call: Call) -> None:
    most = 2 if call.program == "basename" else 1
    if not 0 < len(call.operands) <= most or any(word.startswith("-") for word in call.operands):
        raise call.unproved("with options or several names")


def check_exit(call: Call) -> None:
    if len(call.operands) > 1 or not all(map(is_count, call.operands)):
        raise call.unproved("with anything but a number")


def check_test(call: Call) -> None:
    words = list(call.operands)
    is_closed = call.program == "test" or (words and words.pop() == "]")
    if not is_closed or words[:-1] not in ([*negation, f"-{letter}"] for negation in ([], ["!"]) for letter in "defs"):
        raise call.unproved("with anything but one test of a file")
    call.paths = words[-1:]


def check_cut(call: Call) -> None:
    names = sorted(name for name, _ in call.options)
    if names not in (["-c"], ["-f"], ["-d", "-f"]) or len(call.operands) > 1:
        raise call.unproved("with several files, or without one list")
    call.read_files(TEXT, NO_CR, *[ASCII] * ("-c" in names))


def is_list(text: str) -> bool:
    """Positions and ranges of them, for cut."""
    for part in text.split(","):
        low, _, high = part.partition("-")
        if not is_positive(low) or (high and not (is_positive(high) and int(low) <= int(high))):
            return False
    return True


def _without_plain_escapes(text: str) -> str:
    return text.replace("\\\\", " ").replace("\\n", " ").replace("\\t", " ")
