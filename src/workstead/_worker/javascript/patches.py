"""Two small changes to quickjs-rs's build of QuickJS, made to its bytes before they are compiled.

The build offers no way to hear of rejected promises, and a script whose failure goes unreported seems to have worked.
So its table of function pointers is exported and may grow, and a Python function can be QuickJS's rejection tracker.

Its parser notes a line only at calls, operators and some statements, so `return a.b.c` fails at the line of something
earlier. It is made to note one at every statement, and at every property that is read by name.
"""

import hashlib

_BUILD = "647ab11ae29cc6d39a6d17d3aa1e7a6a0b5fb9c44b4864475a18bc644f926050"
_TABLE, _EXPORTS, _CODE = 4, 7, 10  # kinds of section

# Functions are known by number, with imports first. These are named as in quickjs.c.
_IMPORTS = 13
_JS_PARSE_STATEMENT_OR_DECL, _JS_PARSE_POSTFIX_EXPR = 1406, 1455
_EMIT_SOURCE_LOC = bytes.fromhex("2000 108c0b")  # emit_source_loc(s)
_EMIT_GET_FIELD = bytes.fromhex("2000 41c000 109b88808000 2000 2000 280228")  # emit_op(s, OP_get_field), and a name


def patched(wasm: bytes) -> bytes:
    if hashlib.sha256(wasm).hexdigest() != _BUILD:
        raise RuntimeError("This is not the pinned build of quickjs-rs.")
    sections, position = [wasm[:8]], 8
    while position < len(wasm):
        kind = wasm[position]
        body, position = _read_sized(wasm, position + 1)
        if kind == _TABLE:  # one table of functions, with its least size and no greatest
            body = b"\x01\x70\x00" + _number(_read_number(body, 3)[0])
        elif kind == _EXPORTS:
            count, rest = _read_number(body, 0)
            body = _number(count + 1) + body[rest:] + b"\x05table\x01\x00"
        elif kind == _CODE:
            body = _noting_more_lines(body)
        sections += [bytes([kind]), _number(len(body)), body]
    return b"".join(sections)


def _noting_more_lines(section: bytes) -> bytes:
    count, position = _read_number(section, 0)
    pieces = [_number(count)]
    for function in range(_IMPORTS, _JS_PARSE_POSTFIX_EXPR + 1):
        code, position = _read_sized(section, position)
        if function == _JS_PARSE_STATEMENT_OR_DECL:
            start = 1 + 2 * code[0]  # past the declarations of its locals
            code = code[:start] + _EMIT_SOURCE_LOC + code[start:]
        elif function == _JS_PARSE_POSTFIX_EXPR:
            code = code.replace(_EMIT_GET_FIELD, _EMIT_SOURCE_LOC + _EMIT_GET_FIELD)
        pieces += [_number(len(code)), code]
    return b"".join([*pieces, section[position:]])


def _read_sized(data: bytes, position: int) -> tuple[bytes, int]:
    size, start = _read_number(data, position)
    return data[start : start + size], start + size


def _read_number(data: bytes, position: int) -> tuple[int, int]:
    """An unsigned LEB128 number, and where it ends."""
    if data[position] < 0x80:
        return data[position], position + 1
    high, end = _read_number(data, position + 1)
    return high << 7 | data[position] & 0x7F, end


def _number(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _number(value >> 7)
