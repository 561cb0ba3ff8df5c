"""The forms of grep."""

from workstead._runtime.router.form import ASCII, TEXT, Call
from workstead._runtime.router.regex import Regex

_CONTEXT = {"-A", "-B", "-C"}
_FILTERS = {"--include", "--exclude", "--exclude-dir"}
# No option on the left is proved together with one on the right.
_CLASHES = (
    ({"-E"}, {"-F"}),
    ({"-c"}, {"-l", "-q"}),
    ({"--include"}, {"--exclude"}),
    ({"-m", "-o"}, _CONTEXT),
    ({"-o"}, {"-v", "-w", "-x"}),
    ({"-w"}, {"-x"}),
)


def check_grep(call: Call) -> None:
    flags = call.flags
    for these, those in _CLASHES:
        if flags & these and flags & those:
            raise call.unproved(f"{min(flags & these)} with {min(flags & those)}")
    if "-e" not in flags:
        if not call.operands or not call.operands[0]:
            raise call.unproved("with no pattern")
        call.options.append(("-e", call.operands.pop(0)))
    call.read_files()
    if "-r" in flags:
        call.walks = call.reads_unnamed = True
        call.reads_input = False
    call.stops_early = bool(flags & {"-l", "-m", "-q", "-I"})
    if flags & _FILTERS:
        _check_filters(call)
    _check_patterns(call, call.values("-e"))
    call.when_missing = "{}"


def _check_filters(call: Call) -> None:
    """GNU applies them to the operands too, and the engine only to what it finds beneath them."""
    if "-r" not in call.flags or any("/" in value for name, value in call.options if name in _FILTERS):
        raise call.unproved("with a filter that has a slash or lacks -r")
    names = {".", *(name for path in call.paths for name in path.split("/"))}
    if any("*" in pattern or pattern in names for pattern in call.values("--exclude-dir")):
        raise call.unproved("--exclude-dir that may match an operand")
    call.needs_directories = True


def _check_patterns(call: Call, patterns: list[str]) -> None:
    flags = call.flags
    if any("\n" in pattern for pattern in patterns):
        raise call.unproved("with a newline in a pattern")
    if flags & {"-i", "-w"} and not all(pattern.isascii() for pattern in patterns):
        raise call.unproved("-i or -w with a pattern that is not ASCII")
    if "-i" in flags and any("[:upper:]" in pattern or "[:lower:]" in pattern for pattern in patterns):
        raise call.unproved("-i with a class of one case")
    regexes = [] if "-F" in flags else [Regex(pattern, extended="-E" in flags) for pattern in patterns]
    if flags & {"-o", "-w"} and any(regex.may_be_empty or regex.has_choices for regex in regexes):
        raise call.unproved("-o or -w with a pattern that has choices or may match nothing")
    if flags & {"-o", "-w"} and len(patterns) > 1:
        raise call.unproved("-o or -w with several patterns")
    needles: tuple[str, ...] | None = tuple(patterns)
    if regexes:
        known = all(regex.needles for regex in regexes)
        needles = tuple(needle for regex in regexes for needle in regex.needles or ()) if known else None
    by_class = flags & {"-i", "-w"} or any(regex.uses_classes for regex in regexes)
    # Binary files in which nothing can match do no harm, and most trees hold some.
    call.watch = ((TEXT, ASCII) if by_class else (TEXT,), None if "-v" in flags else needles, "-i" in flags)
