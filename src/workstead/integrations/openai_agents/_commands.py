"""Turn the SDK's argument lists into scripts that `auto` can route."""

import re
from collections.abc import Sequence

from workstead import Files, Workspace
from workstead.backends import Shell
from workstead.integrations._as_agent import script_of

_SHELLS = {f"{folder}{name}": name for name in ("sh", "bash") for folder in ("", "/bin/", "/usr/bin/")}
_PROFILES = {"sh": (".profile",), "bash": (".bash_profile", ".bash_login", ".profile")}

_QUOTED = r"""'[^']*+'|"(?:[^"\\]|\\.)*+"|\\."""
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<\s*(['"]?)(\w+)\1([^\n]*+\n).*?(?:(^\2$)|\Z)""", re.DOTALL | re.MULTILINE)
_ECHO = re.compile(rf"\becho\b((?:{_QUOTED}|[^;|&\n])*+)", re.DOTALL)
_ECHO_OPTION = re.compile(r"""\s+(?:-n\s+['"]?-[neE]|['"]?-(?!n\s)[neE])""")
# A here-string, or a here-document whose end was not found; `~` in an assignment; `?` on a wide character;
# `.*` matching `..`; and a wildcard as a redirection.
_SH_DIFFERS = re.compile(r"<<|[=:]~|\?|(?<![^\s/])\.\*|[<>]\s*+[^\s*<>]*+\*")


def script_for(ws: Workspace, command: Sequence[str], env: dict[str, str]) -> str:
    """`sh -lc SCRIPT` always needs the container, so the wrapper is dropped where that changes nothing."""
    if len(command) == 3 and command[0] in _SHELLS and command[1] in ("-c", "-lc"):
        shell, flags, script = _SHELLS[command[0]], command[1], command[2]
        isolates = {backend.id for backend in ws.runtime.backends if isinstance(backend, Shell)}
        if (
            ws.runtime.route(script, env=env).backend in isolates
            and (shell == "bash" or _means_the_same_to_sh(script))
            and not (flags == "-lc" and any(_has_profile(ws.fs, name) for name in _PROFILES[shell]))
        ):
            return script
    return script_of(command)


def _means_the_same_to_sh(script: str) -> bool:
    """Whether dash and bash agree on a script that is on the isolate's allow-list."""
    commands = _HERE_DOCUMENT.sub(lambda found: found[3] if found[4] else "<<", script)
    if any("\\" in words or _ECHO_OPTION.match(words) for words in _ECHO.findall(commands)):
        return False
    return not _SH_DIFFERS.search(re.sub(_QUOTED, "_", commands, flags=re.DOTALL))


def _has_profile(fs: Files, name: str) -> bool:
    return fs.exists(f"/home/agent/{name}", follow_symlinks=False)


def done_on_files(fs: Files, command: Sequence[str]) -> bool:
    """Do one of the commands that the SDK runs for its own file work. False leaves it, and its errors, to a shell."""
    try:
        match command:
            case ["chmod", mode, path] if re.fullmatch("0[0-7]{3}", mode) and path.startswith("/"):
                fs.chmod(path, int(mode, 8))
                return True
            case ["test", "-d" | "-f" | "-x" as test, path] if path.startswith("/"):
                found = fs.stat(path)
                return {"-d": found.is_dir, "-f": found.is_file, "-x": bool(found.mode & 0o100)}[test]
    except OSError:
        pass
    return False
