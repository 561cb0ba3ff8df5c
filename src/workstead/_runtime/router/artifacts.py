"""Only the shell isolate reaches artifacts. A script that uses one must not get half way there and push the rest."""

import re
from collections.abc import Collection

from workstead._git.forms import ARTIFACT_SCHEME, NETWORK_COMMANDS, Arguments, UnsupportedError
from workstead._runtime.router.faults import known_fault
from workstead._runtime.router.skim import likely_commands, likely_programs
from workstead._runtime.router.table import PROGRAMS

COMMAND = "artifacts"

# What the isolate has besides the allow-list. The doubtful ones run other programs, or are rare or unlike Linux's.
_UNPROVED = """
    : [[ ]] base32 base64 bc break bunzip2 bzip2 case cksum cmp column comm continue curl date declare done du egrep
    envsubst esac expand export expr fgrep fi file fmt fold for function gunzip gzip hostname id join jq let ln local
    mapfile md5sum mktemp od paste patch popd printenv pushd read readarray readlink readonly realpath return rev rg seq
    set sha1sum sha256sum sha512sum shift shopt shuf sleep split stat tac tar tree truncate type uname unset unzip wait
    which whoami xxd yes zip }
"""
_DOUBTFUL = """
    ! . alias arch assert b2sum basenc bg bind builtin busybox bzcat caller chgrp chown clear command compgen complete
    compopt coproc csv dd df dirs disown do dotenv elif else enable eval exec factor fc fg flock free gawk getconf
    getopts glob groups hash help hexdump history hostid iconv if in install jobs json kill less link locale log logname
    make man mawk mkfifo more nano nawk nice nohup nproc numfmt openssl parallel pgrep pkill pr ps retry select semver
    sh sha224sum sha384sum shasum source strings sudo sum sync template then time times tomlq trap tsort tty typeset
    ulimit umask unalias unexpand unlink until uptime users uuidgen verify vi watch while who yq {
"""
_DEPENDABLE = frozenset({COMMAND, *_UNPROVED.split(), *PROGRAMS})
ISOLATES_OWN = _DEPENDABLE.union(_DOUBTFUL.split())

_ACTION = re.compile(r"""['"]?(clone|create|delete|get|help|list|pull|push|restore|-h|--help)['"]?""")
_PROGRAM = re.compile(r"[A-Za-z][\w+-]*+[.\d]*+")
_FUNCTION = re.compile(r"(?<![\w-])(?:function[ \t]++([\w-]++)|([\w-]++)[ \t]*+\([ \t]*+\))")


def uses_artifacts(source: str) -> bool:
    """A stray word is not enough, since it would take a script from the container for nothing."""
    is_ours = COMMAND not in _functions(source)
    for program, *words in likely_commands(source):
        if is_ours and _unquoted(program) == COMMAND and words and _ACTION.fullmatch(words[0]):
            return True
        is_transfer = _unquoted(program) == "git" and not NETWORK_COMMANDS.isdisjoint(words)
        if is_transfer and any(_unquoted(word).startswith(ARTIFACT_SCHEME) for word in words):
            return True
    return False


def beyond_the_isolate(source: str, custom: Collection[str]) -> str | None:
    """Why the script needs the container too, if it seems to."""
    known = {*_DEPENDABLE, *custom, *_functions(source)}
    for words in likely_commands(source):
        program, *rest = map(_unquoted, words)
        if program not in known:
            return f"{program:.60} may need the container"
        if program == "git" and program not in custom:
            try:
                Arguments(rest)
            except UnsupportedError as why:
                return f"there {why}"
    fault = known_fault(source, custom)
    return fault and f"there {fault}"


def missing_program(source: str, custom: Collection[str]) -> str | None:
    """One that the script names and the isolate does not have at all. A script of the agent's does not count."""
    known = {*ISOLATES_OWN, *custom, *_functions(source)}
    return next((name for name in likely_programs(source) if name not in known and _PROGRAM.fullmatch(name)), None)


def _functions(source: str) -> list[str]:
    return ["".join(names) for names in _FUNCTION.findall(source)]


def _unquoted(word: str) -> str:
    return word.strip("'\"\\")
