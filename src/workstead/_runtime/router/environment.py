"""The variables that change what bash, the C library or a program on the allow-list does."""

from collections.abc import Mapping

from workstead._runtime.request import ENVIRONMENT
from workstead._runtime.router.form import UnprovedError, shown

_BASH = "CDPATH ENV EUID EXECIGNORE GLOBIGNORE HOME IFS OLDPWD PATH PPID PWD SHELLOPTS SHLVL SSH_CLIENT SSH2_CLIENT UID"
_ARITHMETIC = "HISTCMD OPTIND RANDOM SECONDS SRANDOM"  # bash evaluates what is assigned to these
_LIBRARY = "CHARSETALIASDIR GCONV_PATH LANG LANGUAGE LOCPATH NLSPATH OUTPUT_CHARSET TMPDIR"
_PROGRAMS = "BLOCKSIZE BLOCK_SIZE COLS COLUMNS FIND_BLOCK_SIZE QUOTING_STYLE TABSIZE TIME_STYLE"
_NAMES = frozenset(f"{_BASH} {_ARITHMETIC} {_LIBRARY} {_PROGRAMS}".split())
_PREFIXES = ("BASH", "GLIBC_", "GREP_", "LC_", "LD_", "LS_", "MALLOC_", "OMP_", "POSIX", "_")


def check_environment(env: Mapping[str, str]) -> None:
    for name, value in env.items():
        usual = ENVIRONMENT["LANG"] if name.startswith("LC_") else ENVIRONMENT.get(name)
        if value != usual and (name in _NAMES or name.startswith(_PREFIXES)):
            raise UnprovedError(f"the variable {shown(name)} could change its answer")
