"""What `auto` does when the isolate is all there is."""

import pytest

import workstead
from workstead.backends import Shell


@pytest.fixture
def alone():
    with workstead.open("acme/alone", backends=[Shell()]) as workspace:
        yield workspace


@pytest.mark.parametrize(
    "source",
    [
        "ln a b",
        "/bin/ln a b",
        r"sed -i 's/a\|ab/X/' a",
        r"printf 'a\x00'",
        "echo {1..20000}",
        "rg -g '!dir' x",
        "grep -Pzo 'a\\nb' f",
        "ls | xargs -I{} ln {} b",
    ],
)
def test_a_form_known_to_be_wrong_is_refused_and_nothing_runs(alone, source):
    result = alone.run(f"echo a > a; {source}")
    assert (result.status, result.stdout, result.changes) == ("refused", "", [])
    assert result.exit_code != 0 and "Container()" in result.stderr
    assert alone.runtime.get(result.id).result().status == "refused"
    assert alone.run(source, backend="shell").status == "completed"


@pytest.mark.parametrize(
    "source",
    [
        "ln -sf a b",
        "x=1; echo ln a b '{1..20000}'",
        "echo {1..3}",
        r"printf '\x41'",
        "command -v ln",
        "ls --color=auto",
    ],
)
def test_any_other_unproved_form_runs_with_a_notice(alone, source):
    result = alone.run(source)
    assert result.exit_code == 0 and "may differ from bash's" in result.notices[0]


def test_a_proved_form_has_no_notice(alone):
    assert alone.run("touch a; ls -la").notices == []


def test_a_missing_program_points_to_the_container(alone):
    assert "The container backend would have it" in alone.run("python3 -V 2>&1 | head").notices[-1]
    assert "The container backend would have it" in alone.run("/usr/bin/python3 -V 2>/dev/null").notices[-1]


def test_data_that_would_be_stored_damaged_is_refused(alone):
    alone.fs.write_bytes("latin", b"caf\xe9 x\n")
    assert "may differ" in alone.run("cut -c1-4 latin").notices[0]
    assert (alone.run("cut -c1-4 latin > out").status, alone.fs.listdir()) == ("refused", ["latin"])


def test_no_script_outruns_its_timeout_in_the_host(alone):
    alone.fs.write_text("a/f", "x\n")
    assert alone.run(f"sed '/{'[' * 200_000}/p' a/f", timeout=60).exit_code in (1, 2, 4)
    assert alone.run("; ".join(f"cp -r a b; mv b a/{n}" for n in range(40)), timeout=1).exit_code != 0
