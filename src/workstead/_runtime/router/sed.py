"""The forms of sed: `p`, `d`, `q` and `s`, under line numbers, `$`, patterns and ranges of them."""

from workstead._runtime.router.form import ASCII, FINAL_NEWLINE, TEXT, Call, UnprovedError, is_positive, shown
from workstead._runtime.router.paths import last_name
from workstead._runtime.router.regex import Regex

COMMANDS = ("d", "p", "q", "s")
_DELIMITERS = "/|#@,:!%"
_MOST_COMMANDS = 200  # the engine gives up on a line after 1,000 steps


def check_sed(call: Call) -> None:
    if "-e" not in call.flags:
        if not call.operands or not call.operands[0]:
            raise call.unproved("with no script")
        call.options.append(("-e", call.operands.pop(0)))
    elif "-E" in call.flags and call.options.index(("-E", "")) > [name for name, _ in call.options].index("-e"):
        raise call.unproved("-E after -e")  # GNU has compiled the script by then
    script = _Script("\n".join(call.values("-e")), extended="-E" in call.flags)
    files = call.operands
    needs = [TEXT, ASCII] if script.uses_classes else [TEXT]
    if "q" in script.commands or len(files) > 1:
        needs.append(FINAL_NEWLINE)
    call.read_files(*needs)
    if "-i" in call.flags:
        if not files or len(set(map(last_name, files))) < len(files) or "q" in script.commands:
            raise call.unproved("-i with q, with no file, or with two of one name")
        call.changes = True
    call.when_missing = "can't read {}"
    call.stops_when_missing = len(files) > 1


class _Script:
    def __init__(self, text: str, *, extended: bool) -> None:
        self._text = text
        self._extended = extended
        self._position = 0
        self._adds_newline = False
        self.commands: list[str] = []
        self.uses_classes = False
        while self._take_all(" ;\n") or self._peek():
            if self._peek():
                self._command()

    def _command(self) -> None:
        addresses = self._addresses()
        self._take_all(" ")
        if addresses and self._peek() == "!":
            self._take()
        command = self._take()
        if command not in COMMANDS or (command == "q" and addresses > 1) or len(self.commands) > _MOST_COMMANDS:
            raise self._unproved(f"the command {shown(command)}")
        if addresses > 1 and "d" in self.commands:  # the two differ on a range whose ends were skipped
            raise self._unproved("a range after d")
        self.commands.append(command)
        if command == "s":
            self._substitution()
        self._take_all(" ")
        if self._take() not in ("", ";", "\n"):
            raise self._unproved(f"more after the command {command}")

    def _addresses(self) -> int:
        if not self._address():
            return 0
        if self._peek() != ",":
            return 1
        self._take()
        relative = self._peek() == "+" and self._take()
        if not (self._number() if relative else self._address()):
            raise self._unproved("an unusual range")
        return 2

    def _address(self) -> bool:
        if self._peek() not in ("$", "/"):
            return self._number()
        if self._take() == "/":
            self._regex("/")
        return True

    def _number(self) -> bool:
        digits = self._take_all("0123456789")
        if digits and not is_positive(digits):
            raise self._unproved(f"the number {shown(digits)}")
        return bool(digits)

    def _substitution(self) -> None:
        delimiter = self._take()
        if not delimiter or delimiter not in _DELIMITERS:
            raise self._unproved("an unusual delimiter")
        pattern, regex = self._regex(delimiter)
        if regex.has_choices:
            raise self._unproved("a substitution with | or a repeated group")
        escapes = "\\&nt/" + delimiter + "123456789"[: regex.groups]
        replacement = iter(self._until(delimiter))
        for character in replacement:
            if character == "\\":
                if (escaped := next(replacement)) not in escapes:
                    raise self._unproved(f"\\{shown(escaped)} in a replacement")
                self._adds_newline |= escaped == "n"
        flags = self._take_all("gp")
        if len(set(flags)) < len(flags):
            raise self._unproved("a repeated flag")
        if "g" in flags and regex.may_be_empty and not pattern.startswith("^"):
            raise self._unproved("a global substitution that may match nothing")

    def _regex(self, delimiter: str) -> tuple[str, Regex]:
        pattern = self._until(delimiter)
        if delimiter != "/" and f"\\{delimiter}" in pattern:
            raise self._unproved("an escaped delimiter")
        if self._adds_newline:  # the engine's dot would not match it
            raise self._unproved("a pattern after a newline was added")
        regex = Regex(pattern, extended=self._extended)
        self.uses_classes |= regex.uses_classes
        return pattern, regex

    def _until(self, delimiter: str) -> str:
        start = self._position
        while (character := self._take()) != delimiter:
            if (self._take() if character == "\\" else character) in ("", "\n"):
                raise self._unproved("a part that does not end on its line")
        return self._text[start : self._position - 1]

    def _peek(self) -> str:
        return self._text[self._position : self._position + 1]

    def _take(self) -> str:
        character = self._peek()
        self._position += len(character)
        return character

    def _take_all(self, characters: str) -> str:
        start = self._position
        while (character := self._peek()) and character in characters:
            self._position += 1
        return self._text[start : self._position]

    def _unproved(self, what: str) -> UnprovedError:
        return UnprovedError(f"sed with {what} is not on the allow-list")
