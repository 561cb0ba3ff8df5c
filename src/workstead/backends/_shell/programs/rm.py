"""`rm`, for scripts that are not proved. The engine's `-f` hides every error, and not only a missing file."""

from workstead._fs import operations
from workstead.backends._shell.programs.call import Answer, ProgramCall, UncoveredError


def run(call: ProgramCall) -> Answer:
    options, operands = call.options("frR", ["force", "recursive"])
    if not {"-f", "--force"} & options.keys():
        raise UncoveredError("the engine reports its errors")
    recursive, errors = bool({"-r", "-R", "--recursive"} & options.keys()), b""
    for path in operands:
        call.check_alive()
        try:
            if not recursive and call.view.locate(path, follow=False).node.is_dir:
                raise IsADirectoryError(0, "Is a directory")
            operations.remove(call.view, path, recursive=recursive)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            errors += call.complaint("cannot remove '{}'", path, error)
    return int(bool(errors)), b"", errors
