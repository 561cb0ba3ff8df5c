"""`head`, `tail` and `nl`, which pick or number lines of any bytes."""

import io
import re
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Literal

from workstead._fs.volume import Spot
from workstead._runtime.job import UnforeseenError
from workstead.backends._shell.file_calls import LARGEST_FILE
from workstead.backends._shell.programs.call import Answer, ProgramCall

_Part = Callable[[bytes], bytes]
_Side = Literal["start", "end"] | None  # of the file, that the part lies at

_FIRST_WINDOW = 256 << 10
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
        return _parts(call, paths, lambda data: data[: int(options["-c"])], "start")
    return _parts(call, paths, lambda data: data[: end_of_line(data, int(options.get("-n", 10)))], "start")


def tail(call: ProgramCall) -> Answer:
    options, paths = call.options("c:n:")
    if "-c" in options:
        return _parts(call, paths, lambda data: data[-int(options["-c"]) :], "end")
    if (count := options.get("-n", "10")).startswith("+"):
        return _parts(call, paths, lambda data: data[end_of_line(data, int(count) - 1) :], None)
    return _parts(call, paths, lambda data: data[end_of_line(data, count_lines(data) - int(count)) :], "end")


def _parts(call: ProgramCall, paths: list[str], part_of: _Part, side: _Side) -> Answer:
    if not paths:
        return 0, part_of(call.read_input()), b""
    output, errors = bytearray(), b""
    for path in paths:
        try:
            part = _part_of_file(call, call.locate(path), part_of, side)
        except OSError as error:
            errors += call.complaint("cannot open '{}' for reading", path, error)
            continue
        if len(paths) > 1:
            output += b"\n" * bool(output) + f"==> {path} <==\n".encode()
        output += part
        call.check_output(len(output))
    return int(bool(errors)), bytes(output), errors


def _part_of_file(call: ProgramCall, spot: Spot, part_of: _Part, side: _Side) -> bytes:
    """Reads more and more of it from one side, until the part ends within what has been read."""
    size, window = spot.node.size, _FIRST_WINDOW
    while side and window < size and window <= LARGEST_FILE:
        call.check_alive()
        with io.BufferedReader(call.view.open(spot)) as file:
            file.seek(0 if side == "start" else size - window)
            if len(part := part_of(file.read(window))) < window:
                return part
        window *= 4
    return part_of(call.read(spot))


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
