"""The forms of awk on which all its versions agree: comparisons of `NR`, and printing fields and plain strings."""

import re

from workstead._runtime.router.form import ASCII, NO_CR, PLAIN_SPACES, TEXT, Call

_COMPARISON = r"NR *(?:[<>=!]=|[<>]) *[1-9][0-9]{0,8}"
_CONDITION = rf"{_COMPARISON}(?: *(?:&&|\|\|) *{_COMPARISON})*"
_VALUE = r'(?:\$(?:0|[1-9][0-9]?|NF)(?![\w.])|N[RF](?![\w.])|"(?:[ !#-\[\]-~]|\\[nt])*")'
_ACTION = rf"\{{ *print(?: +{_VALUE}(?:(?: *, *| *(?=\")|(?<=\") *| +){_VALUE})*+)? *\}}"
_PROGRAM = rf" *(?:{_CONDITION}(?: *{_ACTION})?|{_ACTION}) *"


def check_awk(call: Call) -> None:
    words = list(call.operands)
    if words[:1] == ["-F"]:
        words[:2] = ["".join(words[:2])]
    if words and words[0].startswith("-") and not re.fullmatch(r"-F[,/:;=]", words.pop(0)):
        raise call.unproved("with options other than -F and a plain character")
    if not words or len(words[0]) > 500 or not re.fullmatch(_PROGRAM, words[0]):
        raise call.unproved("with anything but comparisons of NR and one print")
    if len(words) > 2 or "=" in "".join(words[1:]):
        raise call.unproved("with several files or an assignment")
    call.paths, call.reads_input = words[1:], len(words) == 1
    call.watch = ((TEXT, ASCII, NO_CR, PLAIN_SPACES), None, False)
