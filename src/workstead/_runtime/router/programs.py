"""The checks for programs whose arguments have no grammar of their own."""

from workstead._runtime.router.form import NO_CR, TEXT, Call, shown
from workstead._runtime.router.paths import last_name


def check_bare(call: Call) -> None:
    if call.operands:
        raise call.unproved("with arguments")


def check_cat(call: Call) -> None:
    call.read_files()
    call.when_missing = "{}"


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


def check_ls(call: Call) -> None:
    if "-R" in call.flags and ("-d" in call.flags or any(path.endswith("/") for path in call.operands)):
        raise call.unproved("-R with -d or a final slash")
    if "-F" in call.flags and any(path.endswith("/") for path in call.operands) and "-d" in call.flags:
        raise call.unproved("-dF with a final slash")
    call.operands = call.paths = sorted(call.operands)  # GNU sorts them, and the engine does not
    call.options = list(dict.fromkeys(call.options))
    call.walks = True
    call.when_missing = "cannot access '{}'"
    call.stops_when_missing = len(call.paths) > 1


def check_mkdir(call: Call) -> None:
    _changes_operands(call)


def check_nl(call: Call) -> None:
    call.read_files(TEXT, NO_CR)


def check_printf(call: Call) -> None:
    if not call.operands or call.operands[0].startswith("-"):
        raise call.unproved("with options or no format")
    rest = _without_plain_escapes(call.operands[0])
    if "\\" in rest or "%" in rest.replace("%%", " ").replace("%s", " "):
        raise call.unproved(r"with anything but %s, %%, \n, \t and \\ in its format")
    if len(call.operands) > 1 and "%s" not in rest.replace("%%", " "):
        raise call.unproved("with arguments that its format does not use")


def check_rm(call: Call) -> None:
    _changes_operands(call)
    if any(last_name(path) in (".", "..") for path in call.paths):
        raise call.unproved("of . or ..")
    call.when_missing = "cannot remove '{}'"


def check_sort_or_uniq(call: Call) -> None:
    if len(call.operands) > 1:
        raise call.unproved("with several files")
    call.read_files(TEXT, NO_CR)


def check_wc(call: Call) -> None:
    if len(call.flags) != 1:
        raise call.unproved("without exactly one of -l and -c")
    call.read_files()


def _changes_operands(call: Call) -> None:
    if not call.operands:
        raise call.unproved("with no operand")
    call.paths = call.operands
    call.changes = True


def _without_plain_escapes(text: str) -> str:
    return text.replace("\\\\", " ").replace("\\n", " ").replace("\\t", " ")
