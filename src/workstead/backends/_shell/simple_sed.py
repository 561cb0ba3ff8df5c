"""The commonest seds need no engine: one command, on lines chosen by number, with no regular expression."""

import io
import re

from workstead._runtime.router.form import Call
from workstead._worker.guard import is_utf8
from workstead.backends._shell.programs.lines import count_lines, end_of_line

_LARGEST = 8 << 20
_PLAIN = r"(?:(?!(?P=delimiter))[^\\\n{}])"
_SCRIPT = re.compile(
    r"(?:(?P<first>[0-9]+|\$)(?:,(?P<last>\+?[0-9]+|\$))?)? *"
    r"(?:(?P<command>[dp])|s(?P<delimiter>.)"
    rf"(?P<old>{_PLAIN.format('.*[^$')}+)(?P=delimiter)(?P<new>{_PLAIN.format('&')}*)(?P=delimiter)(?P<all>g?))"
)
_EXTENDED_OPERATORS = frozenset("(){}|+?")


def simple_sed(call: Call, data: bytes) -> bytes | None:
    """What a proved sed prints for one file. None leaves it to the engine."""
    if len(data) > _LARGEST or not (script := _SCRIPT.fullmatch("\n".join(call.values("-e")))):
        return None
    if (script["command"] == "p") != ("-n" in call.flags):
        return None
    start, end = _span(data, script["first"], script["last"])
    if script["command"]:
        return data[start:end] if script["command"] == "p" else data[:start] + data[end:]
    if "-E" in call.flags and not _EXTENDED_OPERATORS.isdisjoint(script["old"]):
        return None
    old, new, lines = script["old"].encode(), script["new"].encode(), data[start:end]
    if lines.count(old) * len(new) > _LARGEST or not (lines.isascii() or is_utf8(lines)):
        return None
    if script["all"]:
        return data[:start] + lines.replace(old, new) + data[end:]
    output = bytearray(data[:start])
    for line in io.BytesIO(lines):
        output += line.replace(old, new, 1)
    return bytes(output + data[end:])


def _span(data: bytes, first: str | None, last: str | None) -> tuple[int, int]:
    """A range whose end comes before its start is its first line alone."""
    if first is None:
        return 0, len(data)
    begins = count_lines(data) if first == "$" else int(first)
    start = end_of_line(data, begins - 1)
    if last == "$":
        return start, len(data)
    ends = begins if last is None else begins + int(last) if last.startswith("+") else max(begins, int(last))
    return start, end_of_line(data, ends)
