"""Every entry of the allow-list against real bash and GNU. Set WORKSTEAD_FUZZ=20 to try twenty times as much."""

import os
import random
import shlex
import time

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from router import forms
from workstead._runtime.router.table import PROGRAMS
from workstead.backends._shell import sieve
from workstead.backends._shell.programs import lines

EFFORT = int(os.environ.get("WORKSTEAD_FUZZ", "1"))
HELD_HERE = PROGRAMS.keys() - {"git"}  # tests/git/test_differential.py holds each of its options to real git
ENTRIES = [(name, option) for name in sorted(HELD_HERE) for option in forms.options_of(name) or [None]]
ENTRIES += [(name, None) for name in ("cat", "cp", "diff", "grep", "head", "ls", "mv", "sed", "sort", "tee", "wc")]


def seeded(examples):
    return settings(
        max_examples=examples * EFFORT,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def hold_to_bash(twins, commands, examples):
    @seeded(examples)
    @given(forms.trees, st.lists(commands, min_size=8, max_size=8))
    def check(tree, batch):
        twins.plant(*tree, same_times=True)
        for command in batch:
            twins.compare(command)
        twins.compare_files()

    check()
    assert twins.isolated >= twins.runs / 8


@pytest.mark.parametrize(("name", "option"), ENTRIES)
def test_an_entry_answers_as_gnu_does(twins, name, option):
    commands = forms.commands(name, option)
    hold_to_bash(twins, commands, examples=12 if option is None and name in ("find", "grep", "sed") else 3)


def test_shell_syntax_means_what_it_means_to_bash(twins):
    hold_to_bash(twins, forms.scripts, examples=30)


def test_wildcards_expand_as_in_bash(twins):
    hold_to_bash(twins, forms.wildcards, examples=15)


def test_find_runs_commands_as_gnu_does(twins):
    hold_to_bash(twins, forms.finds_that_execute, examples=10)


def test_sed_reads_the_text_of_a_i_and_c_as_gnu_does(twins):
    addresses = ["1", "2", "$", "2,3", "/a/", "/a/,/b/", "2,1", "2,99", "2!", "", "2,+1"]
    script = forms.concatenated(addresses, list("aic"), forms.SED_TEXT, ["", "", "\n", "\np", "\n$d"])
    commands = st.builds(
        lambda *words: shlex.join(["sed", *words]), forms.pick(["-e", "-ne", "-i"]), script, forms.file
    )
    hold_to_bash(twins, commands, examples=20)


def test_the_seds_that_need_no_engine_answer_as_gnu_does(twins):
    addresses = ["", "", "1", "2", "$", "2,3", "3,2", "2,$", "$,1", "$,+1", "2,+1", "99", "99,$", "2,99", "2 "]
    old, new = ["a", "a", "b", "ab", " ", "é", "a+", "(a)", "]", "a|b", "{"], ["", "X", "aa", "é", ".*", "$1", "["]
    substitution = st.builds(str.join, forms.pick("/|#,"), st.tuples(*map(forms.pick, ("s", old, new, ["", "g"]))))
    script = forms.concatenated(addresses, substitution | forms.pick("dp"))
    options = forms.pick(["-e", "-n", "-i", "-E", "-ni"])
    commands = st.builds(lambda *words: shlex.join(["sed", *words]), options, script, forms.file)
    hold_to_bash(twins, commands, examples=20)


def test_sed_in_place_moves_the_time_of_its_folder(ws):
    ws.fs.write_text("d/f", "a\n")
    ws.fs.utime("d", 1000)
    assert ws.run("sed -i s/a/b/ d/f").backend == "shell"
    assert ws.fs.stat("d").mtime > 1000


def test_a_search_that_takes_several_batches_reads_as_one(twins, monkeypatch):
    monkeypatch.setattr(sieve, "_MOST_FILES", 2)
    texts = [b"one\nkey 1\ntwo\n", b"key\n", b"none\n", b"key x\n", b"a\nb\nkey 2\n"]
    twins.plant({f"d/{number}": (text, 0o644) for number, text in enumerate(texts)})
    for options in ("-n", "-l", "-q", "-A1", "-h -B1", "-l -C1", "-m1"):
        for pattern in ("key", "'key [12]'", "'key [34]'"):
            assert twins.compare(f"grep -r {options} {pattern} d") == "shell"


def test_numbers_sort_as_gnu_sorts_them(twins):
    sorts = forms.pick(["-n", "-rn", "-nr"])
    hold_to_bash(twins, st.builds("sort {} <<E\n{}E".format, sorts, forms.counted_lines), examples=5)


@pytest.mark.parametrize("seed", range(4 * EFFORT))
def test_diff_aligns_ambiguous_files_as_gnu_does(twins, seed):
    chance = random.Random(seed)
    files = {}
    for number in range(20):
        common, rare = chance.choice([2, 3, 6, 30]), chance.choice([0, 0.3, 0.8])

        def lines(count, common=common, rare=rare):
            return [b"%d\n" % chance.randrange(10**6 if chance.random() < rare else common) for _ in range(count)]

        old = lines(chance.choice([3, 12, 40, 300]))
        new = list(old)
        for _ in range(chance.randint(1, 6)):
            start, reach = chance.randint(0, len(new)), chance.choice([2, 4, 80])
            new[start : start + chance.randrange(reach)] = lines(chance.randrange(reach))
        for name, content in (("old", old), ("new", new)):
            files[f"{name}{number}"] = (b"".join(content)[: chance.choice([None, None, None, -1])], 0o644)
    twins.plant(files, same_times=True)
    for option in ("", "-u", "-U1"):
        assert twins.compare("; ".join(f"diff {option} old{n} new{n}" for n in range(20))) == "shell"


def test_long_listings_show_sizes_and_times_as_gnu_does(twins):
    sizes = [0, 1, 1023, 1024, 1025, 4096, 4097, 10_137, 10_138, 10_240, 10_241, 1_047_552, 1_047_553, 1_048_577]
    setup = f"mkdir -p d/e d/f; ln -s d link; ln f1 hard; touch -h -d @{int(time.time()) - 9000} . * d/*; "
    setup += "touch -d 2001-02-03 f0 d; touch -d 2100-01-01 f1"
    twins.plant({f"f{size}": (b"x" * size, 0o755 - size % 2 * 0o111) for size in sizes}, setup)
    for command in ("ls -lh", "ls -ltr", "ls -lSF", "ls -la d", "ls -l f1 d link"):
        assert twins.compare(command) == "shell"


def test_every_entry_has_a_strategy():
    assert forms.OPERANDS.keys() == HELD_HERE
    valued = {(name, option) for name, program in PROGRAMS.items() for option in program.valued}
    assert valued == {key for key in forms.VALUES if key[1] != "-NUM"}


def test_head_and_tail_read_a_large_file_from_one_side(twins, monkeypatch):
    monkeypatch.setattr(lines, "_FIRST_WINDOW", 4)
    twins.plant({"ended": (b"abc\n\nde\n" * 9, 0o644), "unended": (b"a\nbcdefgh\n\n\nijkl" * 5, 0o644)})
    for command in ("head -n", "tail -n", "head -c", "tail -c"):
        script = "; ".join(f"{command} {count} ended unended" for count in (1, 2, 3, 4, 5, 16, 17, 99))
        assert twins.compare(script) == "shell"
