"""`head`, `tail` and `nl`, which pick or number lines of any bytes."""

import io
import re
from collections import deque
from collections.abc import Callable
from itertools import islice

from workstead._runtime.job import UnforeseenError
from workstead.backends._shell.programs.call import Answer, ProgramCall

_SECTION_MARK = re.compile(rb"(?m)^(?:\\:){1,3}$")


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + (data[-1:] not in (b"", b"\n"))


def end_of_line(data: bytes, number: int) -> int:
    """The offset past that many lines, or past all if there are fewer."""
    deque(islice(lines := io.BytesIO(data), max(number, 0)), maxlen=0)
    return lines.tell()


def head(call: ProgramCall) -> Answer:
    options, paths = call.options("c:n:")
    if "-c" in options:
        return _parts(call, paths, lambda data: data[: int(options["-c"])])
    return _parts(call, paths, lambda data: data[: end_of_line(data, int(options.get("-n", 10)))])


def tail(call: ProgramCall) -> Answer:
    options, paths = call.options("c:n:")
    if "-c" in options:
        return _parts(call, paths, lambda data: data[-int(options["-c"]) :])
    if (count := options.get("-n", "10")).startswith("+"):
        return _parts(call, paths, lambda data: data[end_of_line(data, int(count) - 1) :])
    return _parts(call, paths, lambda data: data[end_of_line(data, count_lines(data) - int(count)) :])


def _parts(call: ProgramCall, paths: list[str], part_of: Callable[[bytes], bytes]) -> Answer:
    if not paths:
        return 0, part_of(call.read_input()), b""
    output, errors = bytearray(), b""
    for path in paths:
        try:
            data = call.read(call.locate(path))
        except OSError as error:
            errors += call.complaint("cannot open '{}' for reading", path, error)
            continue
        if len(paths) > 1:
            output += b"\n" * bool(output) + f"==> {path} <==\n".encode()
        output += part_of(data)
        call.check_output(len(output))
    return int(bool(errors)), bytes(output), errors


def nl(call: ProgramCall) -> Answer:
    options, paths = call.options("b:")
    data, errors = bytearray(), b""
    for path in paths or ["-"]:
        try:
            piece = call.read(call.locate(path)) if paths else call.read_input()
        except OSError as error:
            errors += call.complaint("{}", path, error)
            continue
        data += piece + b"\n" * (piece[-1:] not in (b"", b"\n"))
        call.check_output(len(data))
    if b"\\:" in data and _SECTION_MARK.search(data):
        raise UnforeseenError("a line marks a section")
    call.check_output(len(data) + 16 * data.count(b"\n"))
    output, number, numbers_all = bytearray(), 0, options.get("-b") == "a"
    for line in io.BytesIO(data):
        if numbers_all or line != b"\n":
            output += b"%6d\t%s" % (number := number + 1, line)
        else:
            output += b"       \n"
    return int(bool(errors)), bytes(output), errors
