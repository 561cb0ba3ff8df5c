"""Read a command's options as GNU's getopt does, and spell them out again in one plain way for the engine."""

from workstead._runtime.router.form import Call, Program, UnprovedError, is_count, shown


def read_call(name: str, program: Program, arguments: list[str]) -> Call:
    if not program.takes_options:
        return Call(name, [], arguments)
    options: list[tuple[str, str]] = []
    operands: list[str] = []
    rest = iter(arguments)

    def take(spelling: str, attached: str | None) -> None:
        option = program.aliases.get(spelling, spelling)
        if option in program.valued:
            value = next(rest, None) if attached is None else attached
            if not value or not program.valued[option](value):
                raise UnprovedError(f"{name} {option} {shown(value or '')} is not on the allow-list")
            options.append((option, value))
        elif option in program.flags and attached is None:
            options.append((option, ""))
        else:
            written = spelling + ("=" * spelling.startswith("--") + attached if attached else "")
            raise UnprovedError(f"{name} {shown(written)} is not on the allow-list")

    for argument in rest:
        if argument == "--":
            operands += rest
        elif argument.startswith("--"):
            spelling, equals, value = argument.partition("=")
            take(spelling, value if equals else None)
        elif len(argument) < 2 or argument[0] != "-":
            operands.append(argument)
        elif "-NUM" in program.aliases and is_count(argument[1:]) and len(arguments) <= 2 and not (options or operands):
            take("-NUM", argument[1:])
        else:
            for index, letter in enumerate(argument[1:], 2):
                # What follows sed's -i is a suffix for backups, not more options.
                if program.aliases.get(f"-{letter}", f"-{letter}") in program.valued or (name, letter) == ("sed", "i"):
                    take(f"-{letter}", argument[index:] or None)
                    break
                take(f"-{letter}", None)
    return Call(name, options, operands)


def spell(call: Call) -> list[str]:
    """Values are attached to their options, so that the engine cannot take one for an option."""
    options = (f"{name}={value}" if value and name[1] == "-" else name + value for name, value in call.options)
    return [call.program, *options, *call.operands]
