"""`cat`, `tee`, `tr` and `wc`, which pass on or count any bytes."""

import io
from functools import cache

from workstead._runtime.job import UnforeseenError
from workstead._runtime.router.tr import sets_of
from workstead.backends._shell.file_calls import open_output
from workstead.backends._shell.programs.call import Answer, ProgramCall, UncoveredError

_PLAIN_TEXT = bytes(range(0x20, 0x7F)) + b"\t\n\v\f\r"


def cat(call: ProgramCall) -> Answer:
    options, paths = call.options("An")
    pieces, size, errors = [] if paths else [call.read_input()], 0, b""
    for path in paths:
        try:
            pieces.append(call.read(call.locate(path)))
        except OSError as error:
            errors += call.complaint("{}", path, error)
        else:
            call.check_output(size := size + len(pieces[-1]))
    data = b"".join(pieces)
    if "-A" in options:
        call.check_output(len(data) * 4)
        data = data.decode("latin-1").translate(_visible_bytes()).encode()
    if "-n" in options:
        call.check_output(len(data) + 16 * data.count(b"\n"))
        output = bytearray()
        for numbered in enumerate(io.BytesIO(data), 1):
            output += b"%6d\t%s" % numbered
        data = bytes(output)
    return int(bool(errors)), data, errors


@cache
def _visible_bytes() -> list[str]:
    low = [f"^{chr(byte ^ 0x40)}" if byte < 0x20 or byte == 0x7F else chr(byte) for byte in range(0x80)]
    return [*low[:10], "$\n", *low[11:], *(f"M-{shown}" for shown in low)]


def tee(call: ProgramCall) -> Answer:
    options, paths = call.options("aip", ["append", "ignore-interrupts"])
    if any(path.startswith(("/dev/", "/proc/")) and path != "/dev/null" for path in paths):
        raise UncoveredError("tee writes to a device", reads_input=True)
    data, errors = call.read_input(), b""
    for path in paths:
        call.check_alive()
        if path != "/dev/null":
            try:
                spot = call.locate(path)
                if call.exact and spot.found is not None and spot.found.links > 1:
                    raise UnforeseenError("it writes to a file that has several names")
                spot = open_output(call.view, spot, append=bool({"-a", "--append"} & options.keys()))
                if data:
                    call.view.write(spot, [data], append=True)
            except OSError as error:
                errors += call.complaint("{}", path, error)
    return int(bool(errors)), data, errors


def tr(call: ProgramCall) -> Answer:
    old, new = sets_of(call.args)
    table = None if new is None else bytes.maketrans(old.encode(), new.encode())
    return 0, call.read_input().translate(table, b"" if table else old.encode()), b""


def wc(call: ProgramCall) -> Answer:
    options, paths = call.options("clw")
    columns = [flag for flag in ("-l", "-w", "-c") if flag in options or not options]
    rows: list[tuple[list[int], str]] = []
    size, errors = 0, b""
    for path in paths:
        try:
            data = call.read(call.locate(path))
        except OSError as error:
            errors += call.complaint("{}", path, error)
        else:
            size += len(data)
            rows.append(([_count(data, column) for column in columns], f" {path}"))
    if not paths:
        data = call.read_input()
        rows.append(([_count(data, column) for column in columns], ""))
    if len(paths) > 1:
        rows.append(([sum(counts[index] for counts, _ in rows) for index in range(len(columns))], " total"))
    width = 1 if len(columns) == 1 and len(paths) < 2 else len(str(size))
    lines = (" ".join(str(count).rjust(width) for count in counts) + f"{name}\n" for counts, name in rows)
    return int(bool(errors)), "".join(lines).encode(), errors


def _count(data: bytes, column: str) -> int:
    if column != "-w":
        return data.count(b"\n") if column == "-l" else len(data)
    if data.translate(None, _PLAIN_TEXT) or len(data) > 8 << 20:
        raise UnforeseenError("it counts the words of what is not plain ASCII, or is very long")
    return len(data.split())
