"""The allow-list. An entry, and each option in it, needs a strategy in tests/router/forms.py."""

from workstead._runtime.router import programs
from workstead._runtime.router.find import check_find
from workstead._runtime.router.form import Program, is_count, is_glob, is_positive
from workstead._runtime.router.grep import check_grep
from workstead._runtime.router.sed import check_sed

PROGRAMS = {
    "cat": Program(programs.check_cat, "-n"),
    "cd": Program(programs.check_cd, None),
    "echo": Program(programs.check_echo, None),
    "false": Program(programs.check_bare, None),
    "find": Program(check_find, None),
    "grep": Program(
        check_grep,
        "-E -F -H -I -c -h -i -l -n -o -q -r -v -w -x",
        valued={
            "-e": bool,
            "-m": is_positive,
            "-A": is_count,
            "-B": is_count,
            "-C": is_count,
            "--include": is_glob,
            "--exclude": is_glob,
            "--exclude-dir": is_glob,
        },
    ),
    "head": Program(programs.check_head_or_tail, valued={"-n": is_positive, "-c": is_positive}, aliases={"-NUM": "-n"}),
    "ls": Program(programs.check_ls, "-1 -A -F -R -d"),
    "mkdir": Program(programs.check_mkdir, "-p"),
    "nl": Program(programs.check_nl, valued={"-b": lambda style: style in ("a", "t")}),
    "printf": Program(programs.check_printf, None),
    "pwd": Program(programs.check_bare, None),
    "rm": Program(programs.check_rm, "-f -r", aliases={"-R": "-r"}),
    "sed": Program(check_sed, "-E -i -n", valued={"-e": bool}, aliases={"-r": "-E"}),
    "sort": Program(programs.check_sort_or_uniq, "-r -u"),
    "tail": Program(
        programs.check_head_or_tail,
        valued={"-n": lambda count: is_positive(count.removeprefix("+")), "-c": is_positive},
        aliases={"-NUM": "-n"},
    ),
    "true": Program(programs.check_bare, None),
    "uniq": Program(programs.check_sort_or_uniq, "-c"),
    "wc": Program(programs.check_wc, "-c -l"),
}
