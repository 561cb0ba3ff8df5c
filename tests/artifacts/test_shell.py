import json

import pytest

import workstead
from artifacts.conftest import push_text, shell, subjects
from workstead._runtime.router.artifacts import ISOLATES_OWN
from workstead.backends import Container, Shell


def test_each_action(ws, home):
    result = ws.run("mkdir out && echo one > out/file && artifacts create site && cd out && artifacts push site -m one")
    assert (result.backend, result.exit_code, result.notices) == ("shell", 0, [])
    commit = json.loads(shell(ws, "artifacts get site"))["commit"]
    assert shell(ws, "artifacts list") == f"site\tmain\t{commit}\n"
    assert shell(ws, "artifacts push site out").startswith("Nothing to push")
    assert shell(ws, "artifacts clone site copy > /dev/null && cat copy/file") == "one\n"
    shell(ws, "artifacts delete site")
    assert [it["name"] for it in json.loads(shell(ws, "artifacts list --deleted --json"))] == ["site"]
    shell(ws, "artifacts restore site")
    assert subjects(home / "artifacts/acme/site") == ["one"]
    assert "usage:" in shell(ws, "artifacts --help") and "artifacts" in Shell().description


@pytest.mark.parametrize("words", ["", "frobnicate", "push", "push a b c", "push a --froce", "list a"])
def test_misuse_points_to_the_help(ws, words):
    result = ws.run(f"artifacts {words}")
    assert (result.backend, result.exit_code) == ("shell", 2) and "--help" in result.stderr


@pytest.mark.parametrize(
    "script",
    [
        'for n in 1; do artifacts push site out -m "at $(date)"; done',
        "save() { artifacts push site $1; }; n=$((1 + 2)); folders=(out more); save $(echo out) --force",
        "case a in a) artifacts push site out;; b) true;; esac",
    ],
)
def test_an_unproved_script_runs_in_the_isolate_with_a_notice(ws, site, script):
    ws.fs.write_text("out/file", "text")
    result = ws.run(script)
    assert (result.backend, result.exit_code) == ("shell", 0) and "may differ from bash" in result.notices[0]
    assert len(subjects(site)) == 1


@pytest.mark.parametrize(
    "first", ["python3 build.py 2>/dev/null", "make", "./build.sh", "bash build.sh", "$BUILD", "git stash", "ln a b"]
)
def test_a_script_that_also_needs_the_container_is_refused_whole(ws, site, first):
    result = ws.run(f"mkdir out; echo stale > out/file; {first}; artifacts push site out")
    assert result.status == "refused" and "separate commands" in result.stderr
    assert (ws.fs.listdir("."), ws.artifacts.get("site").commit) == ([], None)


def test_with_the_shell_named_a_missing_program_still_stops_the_push(ws, site):
    result = ws.run("mkdir out; echo stale > out/file; python3 build.py; artifacts push site out", backend="shell")
    assert "no artifact was changed" in result.stderr and ws.artifacts.get("site").commit is None
    ws.fs.write_text("publish.sh", "artifacts push site out\n")
    assert shell(ws, "bash publish.sh", "shell").startswith("Pushed")


@pytest.mark.parametrize(
    "script",
    ["mkdir artifacts && python3 -V", "d=(artifacts list); python3 -V", "python3 - <<E\n'''\nartifacts list\n'''\nE"],
)
def test_the_mere_word_does_not_keep_a_script_from_the_container(ws, script):
    result = ws.run(script)
    assert (result.backend, result.exit_code) == ("container", 0)


@pytest.mark.parametrize(
    "script",
    [
        "cp `ls` artifacts $dest; make",
        'ls &>/dev/null artifacts "$more"',
        "env -C artifacts $CC main.c",
        "folders=(\n  $(pwd)\n  artifacts $HOME\n); make",
        r'make && git commit -m "Speed up \`artifacts list\` and \$(artifacts get)"',
        "artifacts() { ls out; }; make; artifacts list",
    ],
)
def test_a_folder_a_message_or_a_function_of_that_name_goes_to_the_container(ws, script):
    assert ws.runtime.route(script).backend == "container"


def test_the_container_says_what_to_do(ws, site):
    push_text(ws, "one")
    ws.artifacts.clone("site")
    for script in ("artifacts list", "git -C site push", "git -C site pull", "git clone artifact://site b"):
        result = ws.run(script, backend="container")
        assert result.exit_code != 0 and "as a command of its own" in result.stderr


def test_a_custom_command_of_that_name_wins():
    with workstead.open("own", backends=[Shell(commands={"artifacts": lambda call: "mine"}), Container()]) as ws:
        assert shell(ws, "artifacts list") == "mine"


def test_the_router_knows_which_programs_the_isolate_has(ws):
    found = {name for name in shell(ws, "compgen -c", "shell").split() if "/" not in name}
    assert found - {"http", "wget"} == ISOLATES_OWN
