"""The way in for a program written in Python, which takes its arguments raw and may change files."""

import pytest

from workstead._runtime.router import table
from workstead._runtime.router.form import Program
from workstead.backends._shell import programs


def stash(call):
    """Saves its input under its first argument, if it has one, and prints bytes that are not text."""
    if call.args and call.args[0] != "--show":
        call.view.write(call.view.locate(call.args[0]), [call.read_input()])
    call.notice("exact" if call.exact else "live")
    return 3, b"\xff" + " ".join(call.args).encode() + b"\nmore\n", b"said\n"


def check_stash(call):
    call.changes = call.reads_input = call.operands[:1] != ["--show"]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(table.PROGRAMS, "stash", Program(check_stash, None, ours=True))
    monkeypatch.setitem(programs.PROGRAMS, "stash", programs.Entry(f"{__name__}:stash", live=True))


@pytest.mark.parametrize(("start", "manner"), [("", "exact"), (": $?; ", "live")])
def test_it_is_piped_redirected_and_changes_files(ws, start, manner):
    source = "mkdir d; cd d; echo a | stash f -x HEAD~1 'b c' > out; stash --show | head -1; cat f"
    result = ws.run(start + source, backend="shell")
    assert (result.stdout_bytes, result.stderr, result.notices) == (b"\xff--show\na\n", "said\nsaid\n", [manner])
    assert ws.fs.read_bytes("d/out") == b"\xfff -x HEAD~1 b c\nmore\n"


def test_every_entry_of_ours_has_a_program():
    run_by_the_shell = {"bash", "cd", "env", "exit", "timeout", "xargs"}
    assert {name for name, entry in table.PROGRAMS.items() if entry.ours} - run_by_the_shell <= programs.PROGRAMS.keys()
