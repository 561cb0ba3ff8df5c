"""The allow-list. An entry, and each option in it, needs a strategy in tests/router/forms.py."""

from workstead._runtime.router import launchers, programs
from workstead._runtime.router.awk import check_awk
from workstead._runtime.router.find import check_find
from workstead._runtime.router.form import Program, is_count, is_glob, is_positive
from workstead._runtime.router.git import check_git
from workstead._runtime.router.grep import check_grep
from workstead._runtime.router.sed import check_sed
from workstead._runtime.router.tr import check_tr

_FILE_TEST = "One of `-d -e -f -s`, perhaps after `!`"

PROGRAMS = {
    "[": Program(programs.check_test, None, forms=_FILE_TEST, ours=True, builtin=True),
    "awk": Program(
        check_awk,
        None,
        forms="`-F` with one of `,/:;=`; comparisons of `NR`; `print` of fields, `NR`, `NF` and strings",
    ),
    "basename": Program(programs.check_name_part, None, forms="One name, and perhaps a suffix", ours=True),
    "bash": Program(launchers.check_bash, None, forms="`-c` with a script that is on this list", ours=True),
    "cat": Program(programs.check_reads, "-A -n", ours=True),
    "cd": Program(programs.check_cd, None, forms="One directory", ours=True, builtin=True),
    "chmod": Program(programs.check_chmod, None, forms="Modes such as `644`, `+x` and `go-w`", ours=True),
    "cp": Program(programs.check_source_and_target, "-r", aliases={"-R": "-r"}, ours=True),
    "cut": Program(
        programs.check_cut,
        valued={
            "-c": programs.is_list,
            "-f": programs.is_list,
            "-d": lambda text: len(text) == 1 and " " <= text <= "~",
        },
    ),
    "diff": Program(programs.check_diff, "-q -u", valued={"-U": is_count}, forms="two files", ours=True),
    "dirname": Program(programs.check_name_part, None, forms="One name", ours=True),
    "echo": Program(programs.check_echo, None, forms=r"`-n`; `-e` with `\n`, `\t` and `\\`", ours=True),
    "env": Program(launchers.check_env, None, forms="Variables, then a command that is on this list", ours=True),
    "exit": Program(programs.check_exit, None, forms="A number, or none", ours=True, builtin=True),
    "false": Program(programs.check_bare, None, ours=True),
    "find": Program(
        check_find,
        None,
        forms="`-maxdepth -mindepth -name -iname -path`, `-type` with `f` or `d`, joined by `! -not -a -o` and "
        "parentheses; a final `-exec` of a command that is on this list",
        ours=True,
    ),
    "git": Program(check_git, None, forms="The forms in [Git](git.md#commands), less `init` and remotes", ours=True),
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
    "head": Program(
        programs.check_head_or_tail, valued={"-n": is_positive, "-c": is_positive}, aliases={"-NUM": "-n"}, ours=True
    ),
    "ls": Program(programs.check_ls, "-1 -A -F -R -S -a -d -h -l -r -t", ours=True),
    "mkdir": Program(programs.check_changes, "-p"),
    "mv": Program(programs.check_source_and_target, "-f", ours=True),
    "nl": Program(
        programs.check_reads,
        valued={"-b": lambda style: style in ("a", "t")},
        forms="the styles `a` and `t`",
        ours=True,
    ),
    "printf": Program(programs.check_printf, None, forms=r"`%s`, `%%`, `\n`, `\t` and `\\`", ours=True, builtin=True),
    "pwd": Program(programs.check_bare, None, ours=True),
    "rm": Program(programs.check_rm, "-f -r", aliases={"-R": "-r"}),
    "rmdir": Program(programs.check_changes, ours=True),
    "sed": Program(
        check_sed,
        "-E -i -n",
        valued={"-e": bool},
        aliases={"-r": "-E"},
        forms="the commands `a c d i p q r`, `s` (flags `g`, `p`) and blocks, under numbers, `$`, patterns and ranges",
    ),
    "sort": Program(programs.check_sort_or_uniq, "-n -r -u"),
    "tail": Program(
        programs.check_head_or_tail,
        valued={"-n": lambda count: is_positive(count.removeprefix("+")), "-c": is_positive},
        aliases={"-NUM": "-n"},
        forms="`-n +NUM`",
        ours=True,
    ),
    "tee": Program(programs.check_tee, "-a", ours=True),
    "test": Program(programs.check_test, None, forms=_FILE_TEST, ours=True, builtin=True),
    "timeout": Program(launchers.check_timeout, None, forms="Seconds, then a command that is on this list", ours=True),
    "touch": Program(programs.check_changes, "-c", ours=True),
    "tr": Program(check_tr, None, forms="Two sets of ASCII characters and ranges, or `-d` and one", ours=True),
    "true": Program(programs.check_bare, None, ours=True),
    "uniq": Program(programs.check_sort_or_uniq, "-c"),
    "wc": Program(programs.check_wc, "-c -l -w", ours=True),
    "xargs": Program(launchers.check_xargs, None, forms="`-r`, `-n` or `-I{}`, and a command on this list", ours=True),
}
