"""The forms of sed: its everyday commands and blocks, under line numbers, `$`, patterns and ranges of them."""

from workstead._runtime.router.form import ASCII, FINAL_NEWLINE, TEXT, Call, UnprovedError, is_positive, shown
from workstead._runtime.router.paths import is_plain, last_name
from workstead._runtime.router.regex import Regex
from workstead._runtime.router.sed_text import read_text, restate

COMMANDS = ("a", "c", "d", "i", "p", "q", "r", "s", "{")
_DELIMITERS = "/|#@,:!%"
_MOST_COMMANDS = 200  # the engine gives up on a line after 1,000 steps


def check_sed(call: Call) -> None:
    if "-e" not in call.flags:
        if not call.operands or not call.operands[0]:
            raise call.unproved("with no script")
        call.options.append(("-e", call.operands.pop(0)))
    elif "-E" in call.flags and call.options.index(("-E", "")) > [name for name, _ in call.options].index("-e"):
        raise call.unproved("-E after -e")  # GNU has compiled the script by then
    scripts = call.values("-e")
    if any(text.endswith("\\") for text in scripts):
        raise call.unproved("with a script that ends in a backslash")
    script = _Script("\n".join(scripts), extended="-E" in call.flags)
    if not {"a", "c", "i"}.isdisjoint(script.commands):
        call.options = [*(option for option in call.options if option[0] != "-e"), ("-e", restate("\n".join(scripts)))]
    files = call.operands
    needs = [TEXT, ASCII] if script.uses_classes else [TEXT]
    if "q" in script.commands or script.included or len(files) > 1:
        needs.append(FINAL_NEWLINE)
    call.read_files(*needs)
    call.paths = [*files, *script.included]
    call.stops_early = "q" in script.commands
    if set(map(last_name, files)).intersection(map(last_name, script.included)):
        raise call.unproved("r of a file that it edits")
    if script.included and not files:
        raise call.unproved("r with no file to edit")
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
        self.included: list[str] = []
        self.uses_classes = False
        self._open_blocks = 0
        while self._take_all(" ;\n") or self._peek():
            if self._peek():
                self._command()
        if self._open_blocks:
            raise self._unproved("a block that is not closed")

    def _command(self) -> None:
        if self._open_blocks and self._peek() == "}":
            self._take()
            self._open_blocks -= 1
            self._end("}")
            return
        addresses = self._addresses()
        self._take_all(" ")
        negated = addresses and self._peek() == "!" and self._take()
        command = self._take()
        if command not in COMMANDS or (command == "q" and addresses > 1) or len(self.commands) > _MOST_COMMANDS:
            raise self._unproved(f"the command {shown(command)}")
        if addresses > 1 and (self._open_blocks or "c" in self.commands or "d" in self.commands):
            raise self._unproved("a range after c or d, or in a block")  # the two differ on one whose ends were skipped
        if command == "c" and negated:
            raise self._unproved("!c")
        self.commands.append(command)
        if command == "{":
            self._open_blocks += 1
            return
        if command == "s":
            self._substitution()
        elif command == "r":
            self._file_name()
        elif command in "aci":
            if not (text := read_text(self._text, self._position)):
                raise self._unproved(f"no text after {command}, or a rare escape in it")
            self._position = text[1]
        self._end(command)

    def _file_name(self) -> None:
        line = self._text[self._position :].partition("\n")[0]
        self._position += len(line)
        self.included.append(line.lstrip(" "))
        if not is_plain(self.included[-1]):
            raise self._unproved("r of an unusual name")

    def _end(self, command: str) -> None:
        self._take_all(" ")
        if not (self._open_blocks and self._peek() == "}") and self._take() not in ("", ";", "\n"):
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
        escapes = "\\&nt/\"'.()[]*" + delimiter + "123456789"[: regex.groups]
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
