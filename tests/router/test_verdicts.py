"""What the router decides from a script's text."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workstead._runtime.router import inspect


@pytest.mark.parametrize(
    "source",
    [
        "grep -rn 'sum(' src",
        "grep -rn --include='*.py' -E 'def (a|b)' . 2>/dev/null | head -20",
        "cd /workspace/src && nl -ba a.py | sed -n '10,20p'",
        "cat <<'EOF' > a.py\nprint($x, `y`)\nEOF\ncat a.py",
        "# why\nsed -i 's/a\\(.*\\)/b\\1/g' \\\n  a.py || echo failed",
        "find . -maxdepth 2 -type f \\( -name '*.py' -o -name '*.md' \\) | sort",
        "",
    ],
)
def test_everyday_scripts_are_proved(source):
    assert inspect(source, {}).obstacle is None


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("python3 a.py", "python3 is not on the allow-list"),
        ("echo a && git rebase main", "git rebase is not"),
        ("ls -li", "ls -i is not"),
        ("sed -i 'y/a/b/' f", "the command y"),
        ("find . | xargs python3", "python3 is not"),
        ("find . -exec python3 {} +", "python3 is not"),
        ("timeout 5 env A=1 bash -c 'ls; python3'", "python3 is not"),
        ("echo ${a:-$(python3 -V)}", "runs python3"),
        ("env LC_ALL=C sort f", "LC_ALL"),
        ("find . -exec rm -r {} +", "anything but the files"),
        ("cat a | tee b | head -1", "middle of a pipeline"),
        ("cat a | tee a", "both read and write"),
        ("ls | xargs -n1 rm", "middle of a pipeline"),
        ("grep -r a . > found", "does not name"),
        ("sed -in p f", "sed -in is not"),
        ("sed 's/a\\|ab/x/' f", "a substitution with |"),
        ("sed 's/a/\\n/; s/.*/x/' f", "after a newline"),
        ("sed -e 's/a+/b/' -E f", "-E after -e"),
        ("grep '\\(a\\)\\1' f", "has \\1"),
        ("find . -delete", "-delete"),
        ("echo $HOME", "a variable"),
        ('echo "$(date)"', "a substitution"),
        ("cat [ab].py", "a wildcard"),
        ("echo x{},a}", "braces"),
        ("cat ~root/a", "~"),
        ("A=1; cat f", "sets a variable"),
        ("cat f &", "background"),
        ("echo 'a", "not closed"),
        ("echo a &&", "missing"),
        ("echo a;;", "missing"),
        ("echo 2\\\n>f", "continues a line"),
        ("cat <<E\n$x\nE", "expansions"),
        ("cat <<E\ntext", "not closed"),
        ("cat /tmp/a", "outside the durable trees"),
        ("cat a/../b", "dots"),
        ("cat f | sort > ./f", "both read and write"),
        ("ls | sort > listing", "while it lists"),
        ("rm f | cat f", "middle of a pipeline"),
        pytest.param("echo " + "a" * 70_000, "longer than 64 KiB", id="long"),
    ],
)
def test_the_rest_is_declined_with_a_reason(source, reason):
    assert reason in inspect(source, {}).obstacle


def test_a_here_document_may_be_of_any_length():
    body = "a line that ends in E\n" * 100_000
    assert inspect(f"cat <<E > f\n{body}E\necho done", {}).proof.pipelines[0][1][0].document == body


@pytest.mark.parametrize("name", ["PATH", "HOME", "LANG", "LC_ALL", "POSIXLY_CORRECT", "BASH_ENV", "GREP_COLORS"])
def test_a_variable_that_could_change_the_answer_is_an_obstacle(name):
    assert name in inspect("echo a", {name: "x"}).obstacle


def test_harmless_variables_are_not():
    env = {"LC_ALL": "C.UTF-8", "TZ": "Asia/Tokyo", "GIT_AUTHOR_NAME": "Dev", "API_URL": "https://example.com"}
    assert inspect("echo a", env).obstacle is None


@pytest.mark.parametrize(
    ("source", "reads"), [("cat", True), ("cat f; wc -l", True), ("cat f | wc -l", False), ("grep -r a", False)]
)
def test_it_knows_what_reads_the_input(source, reads):
    assert inspect(source, {}).reads_input is reads


@pytest.mark.parametrize(
    "source",
    [
        "echo a | shout",
        "awk 1 f | shout",
        "for f in *; do shout $f; done",
        'echo "$(shout a)"',
        "A=1 shout",
        "ls | xargs -n 1 shout",
        "bash -c 'shout a'",
        "cat <<E\n$x it's\nE\nshout",
    ],
)
def test_a_custom_command_is_found_even_in_a_declined_script(source):
    assert "shout" in inspect(source, {}, ["shout"]).programs


@pytest.mark.parametrize(
    "source", ["python3 shout", "python3 $x > shout", "python3 -c 'a; shout' $x", "python3 - $x <<E\nshout\nE"]
)
def test_a_mention_of_a_custom_command_is_not_a_use(source):
    assert "shout" not in inspect(source, {}, ["shout"]).programs


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(
    st.sampled_from(
        ["", "sed '", "grep -E '", "grep '", "find ", "cat <<", "head -", "xargs ", "find -exec ", "[ ", "tr ", "awk "]
    ),
    st.text("'\"\\\n <>|&;#$(){}[]^*-:,/=12Easp\r\udcff", max_size=12),
    st.sampled_from(["", "'"]),
)
def test_any_text_gets_a_proof_or_a_reason_of_one_line(start, middle, end):
    verdict = inspect(start + middle + end, {}, ["a"])
    assert verdict.proof is not None if verdict.obstacle is None else verdict.obstacle.isprintable()


def test_the_manual_has_the_table_as_it_is_now():
    script = Path(__file__).parents[2] / "scripts/list-allowed.py"
    done = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
