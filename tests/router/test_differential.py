"""Every entry of the allow-list against real bash and GNU. Set WORKSTEAD_FUZZ=20 to try twenty times as much."""

import os

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from router import forms

from workstead._runtime.router.table import PROGRAMS

EFFORT = int(os.environ.get("WORKSTEAD_FUZZ", "1"))
ENTRIES = [(name, option) for name in PROGRAMS for option in forms.options_of(name) or [None]]
ENTRIES += [(name, None) for name in ("cat", "grep", "head", "ls", "sed", "sort")]


def hold_to_bash(twins, commands, examples):
    @settings(
        max_examples=examples * EFFORT,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(forms.trees, st.lists(commands, min_size=8, max_size=8))
    def check(tree, batch):
        twins.plant(*tree)
        for command in batch:
            twins.compare(command)
        twins.compare_files()

    check()
    assert twins.isolated >= twins.runs / 5


@pytest.mark.parametrize(("name", "option"), ENTRIES)
def test_an_entry_answers_as_gnu_does(twins, name, option):
    commands = forms.commands(name, option)
    if name == "cd":
        commands = commands.map("{} && pwd && ls && ls ..".format) | commands.map("{}; pwd".format)
    hold_to_bash(twins, commands, examples=20 if option is None and name in ("find", "grep", "sed") else 4)


def test_shell_syntax_means_what_it_means_to_bash(twins):
    hold_to_bash(twins, forms.scripts, examples=30)


def test_every_entry_has_a_strategy():
    assert forms.OPERANDS.keys() == PROGRAMS.keys()
    valued = {(name, option) for name, program in PROGRAMS.items() for option in program.valued}
    assert valued == {key for key in forms.VALUES if key[1] != "-NUM"}
